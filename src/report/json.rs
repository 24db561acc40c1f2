//! `run.json`, which carries a digest of itself, so that an edit is noticed.

use anyhow::{Context, bail};
use serde_json::Value;

use super::{Run, SCHEMA};
use crate::evidence::digest;

/// Of the content, not the bytes, so that a tool may reformat the file.
fn digest_of(mut content: Value) -> String {
    content.sort_all_objects();
    digest::of(content.to_string())
}

pub fn render(run: &Run) -> serde_json::Result<String> {
    let mut content = serde_json::to_value(run)?;
    content["digest"] = digest_of(content.clone()).into();
    Ok(serde_json::to_string_pretty(&content)? + "\n")
}

pub fn parse(text: &str) -> anyhow::Result<Run> {
    const DAMAGED: &str = "it was cut or edited after the run; fetch the run folder again";
    let mut content: Value = serde_json::from_str(text).context(DAMAGED)?;
    if let Some(schema) = content["schema"].as_u64().filter(|&schema| schema > SCHEMA.into()) {
        bail!(
            "it has schema {schema}, which is newer than this release's {SCHEMA}; upgrade probegate"
        );
    }
    let claimed = content.as_object_mut().and_then(|fields| fields.remove("digest"));
    if claimed != Some(digest_of(content.clone()).into()) {
        bail!(DAMAGED);
    }
    serde_json::from_value(content).context(DAMAGED)
}
