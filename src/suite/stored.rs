//! Writes and reads the suite of a run folder.
//!
//! A run stores its suite expanded, so a later change to variables or matrices cannot alter what it
//! meant. What earlier releases stored goes through [`upgrade`], and nothing else knows their ways.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::expand::{self, Expanded, JOB_SECTIONS, Variant, arch_key, children, is_list};
use super::model::Lineage;
use super::tree::{Node, Type, Value};
use super::typed::Problem;
use super::validate::{self, Rules};
use super::{NO_SOURCE, SuiteError, SuiteFile, Values, load};

/// `expanded-suite.json`.
#[derive(Serialize, Deserialize)]
struct StoredSuite {
    variants: Vec<StoredVariant>,
    targets: IndexMap<String, Lineage>,
    decisive_vars: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct StoredVariant {
    tree: Node,
    declared: BTreeMap<String, String>,
}

impl SuiteFile {
    /// The JSON that a run folder stores beside the suite's text.
    pub fn expanded(&self) -> serde_json::Result<String> {
        let variants = self.variants.iter().map(|variant| StoredVariant {
            tree: variant.tree.clone(),
            declared: variant.declared.clone().into_iter().collect(),
        });
        let targets = self.targets.iter().map(|(name, it)| (name.clone(), it.lineage.clone()));
        serde_json::to_string(&StoredSuite {
            variants: variants.collect(),
            targets: targets.collect(),
            decisive_vars: self.decisive_vars.clone(),
        })
    }

    /// A run's suite. With no `expanded`, its text is expanded again.
    pub fn stored(
        path: &Path,
        text: String,
        expanded: Option<&str>,
        values: &Values,
    ) -> Result<Self, SuiteError> {
        let expanded = match expanded {
            Some(json) => read(json, values),
            None => {
                let tree = upgrade(load::tree(path, &text)?);
                expand::expand(tree, &load::folder_of(path), values, NO_SOURCE)
            }
        };
        let expanded = expanded.map_err(|it| SuiteError::new(path, &text, it.at, &it.message))?;
        let file = Self::of(path, text, expanded);
        let problems = validate::problems(&file, Rules::Stored);
        file.unless(problems)
    }
}

fn read(json: &str, values: &Values) -> Result<Expanded, Problem> {
    let damaged = |why: &dyn std::fmt::Display| Problem {
        at: None,
        message: format!("its expansion is damaged ({why}); fetch the run folder again"),
    };
    let StoredSuite { variants, targets, decisive_vars } =
        serde_json::from_str(json).map_err(|error| damaged(&error))?;
    let variant = |StoredVariant { tree, declared }| {
        let declared = declared.into_iter().collect();
        Ok(Variant { suite: tree.read()?, tree, declared, unused_keys: Default::default() })
    };
    let variants = variants.into_iter().map(variant).collect::<Result<Vec<_>, Problem>>()?;
    let is_there = |(name, lineage): (&String, &Lineage)| {
        variants.get(lineage.variant).is_some_and(|it| it.suite.targets.contains_key(name))
    };
    if targets.is_empty() || !targets.iter().all(is_there) {
        return Err(damaged(&"a target is missing"));
    }
    Ok(Expanded { variants, targets, values: values.clone(), decisive_vars })
}

/// Makes a suite of schema 1 or 2 mean today what it meant when it ran.
fn upgrade(mut root: Node) -> Node {
    // `${{` was plain text in a suite that had nothing to substitute.
    if !has_values_to_substitute(&root) {
        keep_as_written(&mut root);
    }
    // `any` was another spelling of `all`.
    let probes = root.get_mut("probes").and_then(Node::entries_mut);
    for probe in probes.into_iter().flat_map(IndexMap::values_mut) {
        if let Some(Node { value: Value::Scalar(word, _), .. }) = probe.get_mut("threads")
            && word.eq_ignore_ascii_case("any")
        {
            *word = "all".into();
        }
    }
    root
}

fn has_values_to_substitute(root: &Node) -> bool {
    let mut jobs = JOB_SECTIONS.iter().flat_map(|section| children(root, section));
    let owners = children(root, "targets").map(|(_, target)| target).chain([root]);
    root.get("vars").is_some()
        || jobs.any(|(_, job)| job.get("matrix").is_some())
        || owners.filter_map(arch_key).any(is_list)
}

fn keep_as_written(node: &mut Node) {
    match &mut node.value {
        Value::Scalar(_, kind @ Type::Text) => *kind = Type::Substituted,
        Value::Scalar(..) => {}
        Value::List(items) => items.iter_mut().for_each(keep_as_written),
        Value::Map(map) => map.values_mut().for_each(keep_as_written),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Threads;

    #[test]
    fn only_a_stored_suite_may_say_threads_any() {
        let text = "version: 1
gpu: { arch: gfx942 }
targets: { t: { host: true } }
probes: { p: { run: [x], region: r, Threads: Any } }";
        let (path, values) = (Path::new("suite.yaml"), Values::default());
        let stored = SuiteFile::stored(path, text.into(), None, &values).unwrap();
        assert_eq!(stored.suite().probes["p"].threads, Threads::All);
        let refusal = SuiteFile::parse(path, text.into(), &values, NO_SOURCE).unwrap_err();
        assert!(refusal.to_string().contains("here it can be all, own"), "{refusal}");
    }
}
