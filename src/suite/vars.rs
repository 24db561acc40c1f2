//! Gives each of a suite's `vars` its value, from `--set`, the environment or the file. `expand`
//! calls it, and `substitute` puts the values in.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::names::is_word;
use super::shapes::any_scalar;
use super::tree::{Node, Value};
use super::typed::Problem;

/// A run folder keeps these, so that its suite can be read again with no checkout.
#[derive(Clone, Debug, Default)]
pub struct Values {
    /// From `--set`.
    pub set: BTreeMap<String, String>,
    /// Each variable's final value. When a stored suite is loaded, these replace the environment.
    pub vars: BTreeMap<String, String>,
    /// The paths that each glob of a matrix matched.
    pub matches: BTreeMap<String, Vec<String>>,
}

/// A value, or `{ from_env: NAME, default: VALUE }`. It is stored and never redacted, so it cannot
/// be a secret.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Var {
    Text(#[schemars(schema_with = "any_scalar")] String),
    FromEnv(VarFromEnv),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VarFromEnv {
    /// The runner's variable that has the value.
    from_env: String,
    /// For when the variable is not set, or is empty.
    #[schemars(extend("type" = ["string", "number", "boolean"]))]
    default: Option<String>,
}

impl Var {
    fn read(node: &Node) -> Result<Self, Problem> {
        match node.value {
            Value::Map(_) => node.read().map(Self::FromEnv),
            _ => node.read().map(Self::Text),
        }
    }

    fn value(self, name: &str, given: &Values) -> Result<String, String> {
        if let Some(value) = given.set.get(name) {
            return Ok(value.clone());
        }
        let VarFromEnv { from_env, default } = match self {
            Self::Text(text) => return Ok(text),
            Self::FromEnv(source) => source,
        };
        if let Some(stored) = given.vars.get(name) {
            return Ok(stored.clone());
        }
        let exported = std::env::var(&from_env).ok().filter(|value| !value.is_empty());
        exported.or(default).ok_or_else(|| {
            format!("{from_env} is not set; export it, add a `default`, or pass --set {name}=VALUE")
        })
    }
}

pub fn resolve(vars: &Node, given: &Values) -> Result<BTreeMap<String, String>, Problem> {
    let Value::Map(declared) = &vars.value else {
        return Err(Problem::at(vars, "write names and values here, as in { NIGHTLY: 7.13.0 }"));
    };
    let mut values = BTreeMap::new();
    for (name, node) in declared {
        if !is_word(&name.replace('-', "_")) {
            return Err(Problem::at(node, "a variable's name has only letters, digits, - and _"));
        }
        let value = Var::read(node)?.value(name, given).map_err(|why| Problem::at(node, why))?;
        values.insert(name.clone(), value);
    }
    Ok(values)
}
