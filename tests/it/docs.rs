//! The docs' suites load, and their links lead somewhere. `manual` runs their examples.

use regex::Regex;

use crate::support::{Project, repo, sh};

struct Page {
    name: String,
    text: String,
}

fn pages() -> Vec<Page> {
    let names = sh(&repo(""), "find README.md docs -name '*.md'");
    let read =
        |name: &str| Page { name: name.into(), text: std::fs::read_to_string(repo(name)).unwrap() };
    names.lines().map(read).collect()
}

/// The anchors that GitHub gives a page's headings.
fn anchors(text: &str) -> Vec<String> {
    let headings = text.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let mut words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        words
    };
    headings.map(anchor).collect()
}

#[test]
fn every_suite_in_the_docs_loads() {
    let mut loaded = 0;
    for page in pages() {
        // A block with a title is a file of an example, which `manual` runs.
        let blocks = page.text.split("```yaml\n").skip(1).filter_map(|it| it.split("```").next());
        for suite in blocks.filter(|block| block.lines().any(|line| line == "version: 1")) {
            let project = Project::new();
            project.write("probegate.yaml", suite);
            project.probegate("plan").exits(0);
            loaded += 1;
        }
    }
    assert!(loaded > 0);
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = std::fs::read_to_string(repo("README.md")).unwrap();
    for Page { name, .. } in pages() {
        let is_listed = readme.contains(&format!("]({name})"));
        assert!(is_listed || name == "README.md", "README.md does not list {name}");
    }
}

#[test]
fn the_manual_has_at_most_21000_words() {
    let words: usize = pages().iter().map(|page| page.text.split_whitespace().count()).sum();
    assert!(words <= 21_000, "the manual has {words} words");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\((?<file>[^):#]*)(#(?<anchor>[^)]*))?\)").unwrap();
    let text = std::fs::read_to_string(repo("CHANGELOG.md")).unwrap();
    for page in pages().into_iter().chain([Page { name: "CHANGELOG.md".into(), text }]) {
        for found in link.captures_iter(&page.text) {
            let mut path = repo(&page.name);
            if !found["file"].is_empty() {
                path.set_file_name(&found["file"]);
            }
            assert!(path.exists(), "{}: {}", page.name, &found[0]);
            if let Some(anchor) = found.name("anchor") {
                let headings = anchors(&std::fs::read_to_string(path).unwrap());
                assert!(headings.contains(&anchor.as_str().into()), "{}: {}", page.name, &found[0]);
            }
        }
    }
}
