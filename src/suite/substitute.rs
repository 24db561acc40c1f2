//! Replaces `${{ NAME }}` in a suite's values, for `expand`. Text that was put in is not searched
//! again, so a variable cannot refer to another.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use super::tree::{Node, Type, Value};
use super::typed::Problem;
use crate::text;

pub const OPEN: &str = "${{";
const CLOSE: &str = "}}";
const LITERAL: &str = " (for the text itself, write ${{ '${{' }})";
/// What matrices, architectures and variables may add to a suite.
const MAX_ADDED_BYTES: usize = 64 << 20;

/// The state that the whole suite shares while it is expanded.
pub struct Variables {
    pub values: BTreeMap<String, String>,
    /// The variables that are used outside a mount, and so can change what a job does.
    pub decisive: RefCell<BTreeSet<String>>,
    /// The keys of a matrix that have been looked up, since this was last emptied.
    pub used_matrix_keys: RefCell<BTreeSet<String>>,
    added_bytes: Cell<usize>,
}

impl Variables {
    pub fn new(values: BTreeMap<String, String>) -> Self {
        Self {
            values,
            decisive: RefCell::default(),
            used_matrix_keys: RefCell::default(),
            added_bytes: Cell::new(0),
        }
    }

    pub fn scope<'a>(&'a self, arch: Option<&'a str>) -> Scope<'a> {
        Scope { variables: self, arch, matrix: &[] }
    }

    /// Counts `bytes` towards the limit on how much expansion may add.
    pub fn charge(&self, bytes: usize) -> Result<(), String> {
        self.added_bytes.set(self.added_bytes.get().saturating_add(bytes));
        if self.added_bytes.get() > MAX_ADDED_BYTES {
            return Err("the suite grows past the limit of 64 MiB here; split it".into());
        }
        Ok(())
    }
}

/// The names that one part of a suite can use.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub variables: &'a Variables,
    pub arch: Option<&'a str>,
    pub matrix: &'a [(&'a str, &'a str)],
}

impl Scope<'_> {
    /// A copy of `node` with every name replaced.
    pub fn applied_to(&self, node: &Node) -> Result<Node, Problem> {
        let mut copy = node.clone();
        self.apply(&mut copy)?;
        Ok(copy)
    }

    pub fn apply(&self, node: &mut Node) -> Result<(), Problem> {
        self.apply_within(node, false)
    }

    fn apply_within(&self, node: &mut Node, in_mount: bool) -> Result<(), Problem> {
        let applied = match &mut node.value {
            Value::Scalar(text, kind @ Type::Text) if text.contains(OPEN) => {
                let replaced = self.replace(text, in_mount);
                *text = replaced.map_err(|message| Problem { at: node.at, message })?;
                *kind = Type::Substituted;
                Ok(())
            }
            Value::Scalar(..) => Ok(()),
            Value::List(items) => {
                items.iter_mut().try_for_each(|item| self.apply_within(item, in_mount))
            }
            Value::Map(map) => map.iter_mut().try_for_each(|(key, value)| {
                self.apply_within(value, key == "mounts" && matches!(value.value, Value::List(_)))
            }),
        };
        applied.map_err(|problem| problem.or_at(node))
    }

    fn replace(&self, mut rest: &str, in_mount: bool) -> Result<String, String> {
        let mut replaced = String::new();
        while let Some((before, after)) = rest.split_once(OPEN) {
            let (name, after) =
                after.split_once(CLOSE).ok_or("this ${{ is never closed; add }}")?;
            let value = self.look_up(name.trim(), in_mount)?;
            self.variables.charge(value.len())?;
            replaced.extend([before, value]);
            rest = after;
        }
        Ok(replaced + rest)
    }

    fn look_up(&self, name: &str, in_mount: bool) -> Result<&str, String> {
        let found = match name.split_once('.') {
            Some(("vars", name)) => {
                if !in_mount {
                    self.variables.decisive.borrow_mut().insert(name.to_owned());
                }
                self.variables.values.get(name).map(String::as_str)
            }
            Some(("matrix", name)) => {
                self.variables.used_matrix_keys.borrow_mut().insert(name.to_owned());
                self.matrix.iter().find(|(key, _)| *key == name).map(|(_, value)| *value)
            }
            Some(("gpu", "arch")) => self.arch,
            // This is how a suite writes a literal `${{`.
            _ if name == "'${{'" => Some(OPEN),
            _ => None,
        };
        found.ok_or_else(|| {
            let vars = self.variables.values.keys().map(|name| format!("vars.{name}"));
            let matrix = self.matrix.iter().map(|(key, _)| format!("matrix.{key}"));
            let mut known: Vec<_> = vars.chain(matrix).collect();
            if self.arch.is_some() {
                known.push("gpu.arch".into());
            }
            let hint = text::suggest(name, known.iter().map(String::as_str));
            format!("there is no `{name}` here; {hint}{LITERAL}")
        })
    }
}
