//! Refuses a secret in what a run is given. A run folder stores its suite and its command line as
//! they are, so that it can be judged again, and reports print them.

use anyhow::bail;
use serde_json::Value;

use super::{Secrets, parts};
use crate::store::Selection;
use crate::suite::SuiteFile;

/// A shorter secret, such as `postgres`, may be in a name or in the suite's text by chance.
const NEVER_BY_CHANCE: usize = 12;
const REMEDY: &str = "give jobs the secret through `env` alone";

pub fn refuse_in_inputs(file: &SuiteFile, selection: &Selection) -> anyhow::Result<()> {
    let jobs = file.every_job();
    let declared = Secrets::from_env(std::iter::empty(), jobs.iter().map(|job| &job.work))?;
    let choices = serde_json::to_value(selection)?;
    for (name, secret) in &declared.values {
        let is_in = |text: &str| parts(secret).any(|part| text.contains(part));
        let is_distinct = secret.trim().len() >= NEVER_BY_CHANCE;
        let stored = format!("contains the secret {name}, and is stored in the run folder");
        let problem = if let Some((var, _)) = file.values.vars.iter().find(|(_, it)| is_in(it)) {
            file.error(&["vars", var], format!("this variable {stored}; {REMEDY}")).to_string()
        } else if selection.arguments.iter().any(|word| is_in(word)) {
            format!("a word after -- {stored}; {REMEDY}")
        } else if selection.env.values().any(|value| is_in(value))
            || jobs
                .iter()
                .flat_map(|job| job.work.secrets())
                .any(|(own, from)| from == name && selection.env.contains_key(own))
        {
            format!("an --env {stored}; {REMEDY}")
        } else if is_distinct && has_text(&choices, &is_in) {
            format!("the command line {stored}; {REMEDY}")
        } else if is_distinct && let Some(at) = file.text.find(secret.trim()) {
            let line = file.text[..at].matches('\n').count() + 1;
            format!("{}:{line}: the suite {stored}; {REMEDY}", file.path.display())
        } else {
            continue;
        };
        bail!(declared.redact(&problem));
    }
    Ok(())
}

fn has_text(value: &Value, test: &impl Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => test(text),
        Value::Array(items) => items.iter().any(|item| has_text(item, test)),
        Value::Object(fields) => fields.values().any(|field| has_text(field, test)),
        _ => false,
    }
}
