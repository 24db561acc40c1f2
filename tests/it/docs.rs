//! The docs show what the product takes.

use crate::support::{Project, repo};

/// Each page's name and text.
fn pages() -> Vec<(String, String)> {
    let names = crate::support::sh(&repo(""), "ls README.md docs/*.md");
    names
        .lines()
        .map(|name| (name.to_owned(), std::fs::read_to_string(repo(name)).unwrap()))
        .collect()
}

#[test]
fn every_suite_in_the_docs_loads() {
    let mut loaded = 0;
    for (_, text) in pages() {
        let blocks = text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        for suite in blocks.filter(|block| {
            block.contains("targets:") || block.contains("probes:") || block.contains("gates:")
        }) {
            let project = Project::new();
            project.write("probegate.yaml", suite);
            project.probegate("plan").exits(0);
            loaded += 1;
        }
    }
    assert!(loaded >= 4, "{loaded}");
}

#[test]
fn every_link_leads_to_a_file() {
    let link = regex::Regex::new(r"\]\(([^):#]+)(#[^)]*)?\)").unwrap();
    for (name, text) in pages() {
        link.captures_iter(&text).for_each(|found| {
            assert!(repo(&name).with_file_name(&found[1]).exists(), "{name}: {}", &found[1])
        });
    }
}
