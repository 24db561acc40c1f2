//! Checks that each tag given to `--tag` or `--skip-tag` exists. `store::Tags` does the selecting.

use std::collections::BTreeSet;

use anyhow::bail;

use crate::store::Tags;
use crate::suite::Job;
use crate::text;

/// Refuses a tag that no job has, as a typo would be.
pub fn check_tags(tags: &Tags, jobs: &[Job]) -> anyhow::Result<()> {
    let known: BTreeSet<_> = jobs.iter().flat_map(|job| &job.tags).collect();
    if let Some(tag) = tags.wanted.iter().chain(&tags.skipped).find(|tag| !known.contains(tag)) {
        bail!(
            "no job has the tag `{tag}`; {}",
            text::suggest(tag, known.iter().map(|it| it.as_str()))
        );
    }
    Ok(())
}
