//! Reads a job's `matrix` and `exclude`, and lists the combinations of values. `expand` makes one
//! job from each.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::names::is_in_name;
use super::tree::{Node, Value};
use super::typed::Problem;
use super::{Glob, Map};
use crate::text;

/// The most jobs that a suite's matrices may give one target.
pub const MAX_JOBS: usize = 10_000;

/// A list of values, or `{ glob: GLOB }` for the matching paths of the source.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Axis {
    Listed(#[schemars(extend("items" = { "type": ["string", "number", "boolean"] }))] Vec<String>),
    Found(Found),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Found {
    /// Each file or folder of the source that matches is one value.
    glob: Glob,
}

/// Finds what globs match: in what an earlier run stored, or else in the source.
pub struct Globs<'a> {
    pub stored: &'a BTreeMap<String, Vec<String>>,
    pub list_source: &'a dyn Fn() -> Result<Vec<PathBuf>, String>,
    pub listed: Option<Vec<PathBuf>>,
    pub matches: BTreeMap<String, Vec<String>>,
}

impl Globs<'_> {
    fn find(&mut self, glob: &Glob) -> Result<Vec<String>, String> {
        let pattern = glob.to_string();
        let found = match self.stored.get(&pattern) {
            Some(stored) => stored.clone(),
            None => {
                let paths = match &mut self.listed {
                    Some(paths) => paths,
                    unlisted => unlisted.insert((self.list_source)()?),
                };
                let matching = paths.iter().filter(|path| glob.matches(path));
                matching.map(|path| path.to_string_lossy().into_owned()).collect()
            }
        };
        if found.is_empty() {
            return Err(format!(
                "`{pattern}` matches nothing that jobs get; it starts at the top of the source, \
                 and ignored files count only under `include`"
            ));
        }
        self.matches.insert(pattern, found.clone());
        Ok(found)
    }
}

pub struct Matrix(Vec<(String, Vec<String>)>);

impl Matrix {
    pub fn read(matrix: &Node, globs: &mut Globs) -> Result<Self, Problem> {
        let keys = matrix.entries().filter(|keys| !keys.is_empty());
        let keys = keys.ok_or_else(|| {
            Problem::at(matrix, "write keys and their values, as in { dtype: [fp16, bf16] }")
        })?;
        let mut axes = Vec::new();
        for (key, node) in keys {
            let axis = match node.value {
                Value::Map(_) => Axis::Found(node.read()?),
                _ => Axis::Listed(node.read()?),
            };
            let values = match axis {
                Axis::Found(Found { glob }) => globs.find(&glob),
                Axis::Listed(values) if values.is_empty() => {
                    Err("this gives no job; list a value".into())
                }
                Axis::Listed(values) => Ok(values),
            };
            axes.push((key.clone(), values.map_err(|why| Problem::at(node, why))?));
        }
        Ok(Self(axes))
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|(key, _)| key)
    }

    pub fn size(&self) -> usize {
        self.0.iter().fold(1, |size, (_, values)| size.saturating_mul(values.len()))
    }

    /// The combinations that an `exclude` leaves.
    pub fn without(&self, exclude: Option<&Node>) -> Result<Vec<Vec<(&str, &str)>>, Problem> {
        let all: Vec<_> = (0..self.size()).map(|number| self.combination(number)).collect();
        let Some(exclude) = exclude else { return Ok(all) };
        let Value::List(entries) = &exclude.value else {
            return Err(Problem::at(exclude, "write a list, as in [{ dtype: fp8, n: 1 }]"));
        };
        let mut left = all.clone();
        for entry in entries {
            let values: Map<String> = entry.read().map_err(|problem| problem.or_at(exclude))?;
            if let Some(key) = values.keys().find(|key| self.keys().all(|own| own != *key)) {
                let hint = text::suggest(key, self.keys().map(String::as_str));
                return Err(Problem::at(exclude, format!("the matrix has no key `{key}`; {hint}")));
            }
            let matches = |combination: &Vec<(&str, &str)>| {
                values.iter().all(|(key, value)| combination.contains(&(key, value)))
            };
            if !all.iter().any(matches) {
                return Err(Problem::at(
                    exclude,
                    "this matches no job of the matrix; fix its values, or remove it",
                ));
            }
            left.retain(|combination| !matches(combination));
        }
        if left.is_empty() {
            return Err(Problem::at(exclude, "this leaves the matrix no job; exclude less"));
        }
        Ok(left)
    }

    /// Each key with one of its values. The last key changes fastest.
    fn combination(&self, mut number: usize) -> Vec<(&str, &str)> {
        let mut chosen = Vec::new();
        for (key, values) in self.0.iter().rev() {
            chosen.push((key.as_str(), values[number % values.len()].as_str()));
            number /= values.len();
        }
        chosen.reverse();
        chosen
    }
}

/// Such as `ops+fp16+op_tests_gemm.py`.
pub fn job_name(declared: &str, combination: &[(&str, &str)]) -> String {
    let mut name = declared.to_owned();
    for (_, value) in combination {
        name.push('+');
        name += &value.replace(|c| !is_in_name(c), "_");
    }
    name
}
