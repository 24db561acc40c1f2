//! Finds all the keys of a suite that cannot be read. Reading stops at the first, so that one is
//! dropped from the tree and the rest is read again. What fails only for want of a dropped key is
//! not reported.

use std::collections::HashSet;

use super::error::MAX_SHOWN;
use super::expand::{Expanded, JOB_SECTIONS};
use super::tree::{Node, Value};
use super::typed::Problem;
use super::validate;

/// The keys that lead to a node.
type KeyPath = Vec<String>;

/// A job's or a target's path has this many keys.
const OWNER: usize = 2;

#[derive(Default)]
pub struct Dropped {
    pub problems: Vec<Problem>,
    paths: Vec<KeyPath>,
    /// The positions within each job or target that has lost a key.
    in_damaged_owner: HashSet<usize>,
}

impl Dropped {
    /// The suite without the keys that `load` refuses, or `None` if too little of it is left.
    pub fn until_it_loads(
        mut tree: Node,
        load: impl Fn(Node) -> Result<Expanded, Problem>,
    ) -> (Option<Expanded>, Self) {
        let mut dropped = Self::default();
        while dropped.problems.len() <= MAX_SHOWN {
            let problem = match load(tree.clone()) {
                Ok(expanded) => return (Some(expanded), dropped),
                Err(problem) => problem,
            };
            // An alias puts one written key in several places.
            let paths = problem.at.map_or(Vec::new(), |at| paths_to(&tree, at));
            let lacks_a_dropped_key = match &paths[..] {
                [] => !dropped.paths.is_empty(),
                _ => paths.iter().any(|path| dropped.paths.iter().any(|it| it.starts_with(path))),
            };
            if !lacks_a_dropped_key {
                dropped.problems.push(problem);
            }
            if paths.is_empty() || paths.iter().any(|path| is_needed_by_others(path)) {
                break;
            }
            paths.into_iter().for_each(|path| dropped.drop(&mut tree, path));
        }
        (None, dropped)
    }

    fn drop(&mut self, tree: &mut Node, mut path: KeyPath) {
        // The rest of a job is written in terms of its matrix.
        if is_in_job(&path) && path.get(OWNER).is_some_and(|it| it.eq_ignore_ascii_case("matrix")) {
            path.truncate(OWNER);
        }
        if let Some(owner) = path.get(..OWNER).and_then(|keys| node_at(tree, keys)) {
            add_positions(owner, &mut self.in_damaged_owner);
        }
        if let Some((key, above)) = path.split_last()
            && let Some(parent) = node_at(tree, above)
        {
            parent.remove(key);
        }
        self.paths.push(path);
    }

    /// Whether a problem with what is left may be there only because a key was dropped.
    pub fn may_have_caused(&self, problem: &Problem) -> bool {
        let may_have_lost_arch = self.paths.iter().any(|path| !is_in_job(path));
        problem.at.is_some_and(|at| self.in_damaged_owner.contains(&at))
            || (may_have_lost_arch && validate::asks_for_an_arch(problem))
    }
}

fn is_in_job(path: &[String]) -> bool {
    JOB_SECTIONS.iter().any(|section| section.eq_ignore_ascii_case(&path[0]))
}

/// Jobs refer to variables, to targets and to their architectures.
fn is_needed_by_others(path: &[String]) -> bool {
    let is = |key: &String, name| key.eq_ignore_ascii_case(name);
    is(&path[0], "vars")
        || (is(&path[0], "targets") && path.len() <= OWNER)
        || (!is_in_job(path) && path.last().is_some_and(|key| is(key, "arch")))
}

fn node_at<'a>(tree: &'a mut Node, path: &[String]) -> Option<&'a mut Node> {
    path.iter().try_fold(tree, |node, key| node.get_mut(key))
}

fn add_positions(node: &Node, all: &mut HashSet<usize>) {
    all.extend(node.at);
    match &node.value {
        Value::Scalar(..) => {}
        Value::List(items) => items.iter().for_each(|item| add_positions(item, all)),
        Value::Map(map) => map.values().for_each(|value| add_positions(value, all)),
    }
}

/// The keys that are written at this position. A list's item counts as the key that holds the list.
fn paths_to(node: &Node, at: usize) -> Vec<KeyPath> {
    let mut paths = Vec::new();
    for (key, value) in node.entries().into_iter().flatten() {
        let mut within = HashSet::new();
        if value.entries().is_none() {
            add_positions(value, &mut within);
        }
        if value.at == Some(at) || within.contains(&at) {
            paths.push(vec![key.clone()]);
        } else {
            let beneath = paths_to(value, at).into_iter();
            paths.extend(beneath.map(|rest| [vec![key.clone()], rest].concat()));
        }
    }
    paths
}
