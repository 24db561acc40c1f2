//! Writes and reads `run.json`, which carries a digest of itself, so that an edit is noticed.
//!
//! The digest is of the content with its keys sorted, not of the bytes, so that a tool may
//! reformat the file.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Context, bail};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::digest::Digester;
use super::{Run, refuse_newer, upgrade};
use crate::outcome::CheckResult;

const CHECKS: &str = "checks";
const DIGEST: &str = "digest";

/// `fields` is all of the run but its checks, which are taken one at a time to save memory. The
/// bytes that are digested are those of the whole as compact JSON.
fn digest_of(
    fields: &mut Value,
    checks: impl Iterator<Item = serde_json::Result<Value>>,
) -> io::Result<String> {
    fields.sort_all_objects();
    let fields = fields.as_object().into_iter().flatten();
    let (before, after): (Vec<_>, Vec<_>) = fields.partition(|(key, _)| key.as_str() < CHECKS);
    let mut out = io::BufWriter::new(Digester::default());
    write!(out, "{{")?;
    for (key, value) in before {
        write!(out, "{}:{value},", Value::from(key.as_str()))?;
    }
    write!(out, "\"{CHECKS}\":[")?;
    for (index, check) in checks.enumerate() {
        let mut check = check?;
        check.sort_all_objects();
        write!(out, "{}{check}", if index == 0 { "" } else { "," })?;
    }
    write!(out, "]")?;
    for (key, value) in after {
        write!(out, ",{}:{value}", Value::from(key.as_str()))?;
    }
    write!(out, "}}")?;
    Ok(out.into_inner().map_err(io::IntoInnerError::into_error)?.finish())
}

/// All of the file.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Whole<'a> {
    #[serde(flatten)]
    run: &'a Run,
    /// Every check, and every test of a gate.
    checks: &'a [&'a CheckResult],
    #[cfg_attr(test, schemars(skip))]
    digest: String,
}

pub fn write(run: &Run, checks: &[&CheckResult], out: &mut dyn Write) -> io::Result<()> {
    let digest =
        digest_of(&mut serde_json::to_value(run)?, checks.iter().map(serde_json::to_value))?;
    serde_json::to_writer_pretty(&mut *out, &Whole { run, checks, digest })?;
    writeln!(out)
}

pub fn parse(text: &str) -> anyhow::Result<Run> {
    const DAMAGED: &str = "it was cut or edited after the run; fetch the run folder again";
    let mut raw: BTreeMap<String, &RawValue> = serde_json::from_str(text).context(DAMAGED)?;
    let checks = raw.remove(CHECKS);
    let claimed = raw.remove(DIGEST);
    let fields = raw.into_iter().map(|(key, raw)| Ok((key, serde_json::from_str(raw.get())?)));
    let mut fields = Value::Object(fields.collect::<serde_json::Result<_>>().context(DAMAGED)?);
    refuse_newer(&fields)?;

    let checks: Vec<&RawValue> =
        serde_json::from_str(checks.context(DAMAGED)?.get()).context(DAMAGED)?;
    let mut run: Run = serde::Deserialize::deserialize(&fields).context(DAMAGED)?;
    let read = checks.iter().map(|raw| {
        let check: Value = serde_json::from_str(raw.get())?;
        run.checks.push(serde::Deserialize::deserialize(&check)?);
        Ok(check)
    });
    let digest = digest_of(&mut fields, read).context(DAMAGED)?;
    if claimed.map(RawValue::get) != Some(&format!("\"{digest}\"")) {
        bail!(DAMAGED);
    }
    upgrade::run(&mut run, &fields);
    Ok(run)
}
