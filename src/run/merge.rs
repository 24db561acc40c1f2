//! Which shards belong to one run, and what is missing from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::Context;

use super::Stored;
use super::rejudge::{inherit, rejudge};
use crate::plan::{Selection, Shard};
use crate::report::Report;
use crate::text;

/// Joins shards into the run that they are parts of.
pub fn merge(shards: &[Stored], out: &Path) -> anyhow::Result<Report> {
    shards.iter().try_for_each(|shard| shard.keep_apart_from(out))?;
    let shard_of =
        |stored: &Stored| stored.run.selection.shard.unwrap_or(Shard { index: 1, count: 1 });
    // A shard that died early has no digests, so it is not the one to measure the others by.
    let first = shards.iter().find(|stored| stored.run.source_digest.is_some());
    let first =
        first.or(shards.iter().find(|stored| stored.run.suite_digest.is_some())).or(shards.first());
    let first = first.context("name the shards' run folders")?;
    let (count, mut run) = (shard_of(first).count, inherit(first));
    run.selection.shard = None;

    let (mut parts, mut problems, mut seen) = (Vec::new(), Vec::new(), HashMap::new());
    for stored in shards {
        let (own, name) = (&stored.run, stored.root.display());
        let differences = [
            (own.suite_digest != first.run.suite_digest, "suite"),
            (own.evidence != run.evidence, "kind of evidence"),
            (shard_of(stored).count != count, "number of shards"),
            (
                Selection { shard: None, ..own.selection.clone() } != run.selection,
                "selection of jobs or images",
            ),
            (own.source_digest != run.source_digest && own.source_digest.is_some(), "source"),
        ];
        if let Some((_, what)) = differences.iter().find(|difference| difference.0) {
            problems.push(format!(
                "{name} has another {what} than {}, so it is left out",
                first.root.display()
            ));
            continue;
        }
        if let Some(earlier) = seen.insert(shard_of(stored).index, &stored.root) {
            problems.push(format!(
                "shard {} is repeated, in {} and {name}",
                shard_of(stored),
                earlier.display()
            ));
        }
        run.sysroot = run.sysroot.or(own.sysroot.clone());
        run.replay |= own.replay;
        parts.push(stored);
    }
    let missing = text::list(
        (1..=count)
            .filter(|index| !seen.contains_key(index))
            .map(|index| format!("{index}/{count}")),
    );
    problems.extend(
        (!missing.is_empty())
            .then(|| format!("missing shard(s): {missing}; run them, and merge again")),
    );
    parts.sort_by_key(|stored| shard_of(stored).index);

    let mut images: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (entry, record, _) in parts.iter().flat_map(|stored| stored.jobs()) {
        images
            .entry(entry.id.split('/').next())
            .or_default()
            .extend(record.image.as_ref().map(|image| &image.id));
    }
    run.notes.push(format!("merged from {} of {count} shard(s)", seen.len()));
    run.notes.extend(images.into_iter().filter(|(_, ids)| ids.len() > 1).map(|(target, ids)| {
        format!(
            "warning: the shards ran {} on differing image ids: {}",
            target.unwrap_or_default(),
            text::list(ids)
        )
    }));
    rejudge(run, &first.suite()?, &parts, &problems, Some(out))
}
