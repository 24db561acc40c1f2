//! Which shards belong to one run, and what is missing from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::rejudge::{Rejudging, inherit, rejudge};
use crate::report::terminal::Style;
use crate::store::{Note, NoteKind, Run, Selection, Shard, Stored};
use crate::text;

/// Joins shards into the run that they are parts of.
pub fn merge(roots: &[PathBuf], out: &Path, style: Style) -> anyhow::Result<Run> {
    let roots: Vec<_> = roots.iter().map(PathBuf::as_path).collect();
    rejudge(&roots, Some(out), style, "shards", || {
        join(roots.iter().map(|root| Stored::open(root)).collect::<anyhow::Result<_>>()?)
    })
}

fn shard_of(stored: &Stored) -> Shard {
    stored.run.selection.shard.unwrap_or(Shard { index: 1, count: 1 })
}

/// The selection of the whole run that this is a part of.
fn whole_selection(stored: &Stored) -> Selection {
    Selection { shard: None, ..stored.run.selection.clone() }
}

/// What makes `stored` a part of another run than `first`.
fn difference(stored: &Stored, first: &Stored) -> Option<&'static str> {
    let (own, other) = (&stored.run, &first.run);
    let differences = [
        (own.suite_digest != other.suite_digest, "suite"),
        (own.evidence != other.evidence, "kind of evidence"),
        (shard_of(stored).count != shard_of(first).count, "number of shards"),
        (whole_selection(stored) != whole_selection(first), "selection of jobs or images"),
        (own.source_digest != other.source_digest && own.source_digest.is_some(), "source"),
    ];
    differences.into_iter().find_map(|(differs, what)| differs.then_some(what))
}

fn join(shards: Vec<Stored>) -> anyhow::Result<Rejudging> {
    // A shard that died early has no digests, so it is not the one to measure the others by.
    let lacks =
        |stored: &&Stored| (stored.run.source_digest.is_none(), stored.run.suite_digest.is_none());
    let first = shards.iter().min_by_key(lacks).context("name the shards' run folders")?;
    let (file, mut run) =
        (first.suite()?, Run { selection: whole_selection(first), ..inherit(first) });
    let strangers: Vec<_> = (shards.iter())
        .map(|stored| {
            let what = difference(stored, first)?;
            Some(format!(
                "{} has another {what} than {}, so it is left out",
                stored.root.display(),
                first.root.display()
            ))
        })
        .collect();
    let belonging = shards.into_iter().zip(&strangers).filter(|(_, problem)| problem.is_none());
    let mut parts: Vec<_> = belonging.map(|(stored, _)| stored).collect();
    parts.sort_by_key(|stored| shard_of(stored).index);

    let mut problems: Vec<_> = strangers.into_iter().flatten().collect();
    let merged = count_shards(&parts, &mut problems);
    for stored in &parts {
        run.sysroot = run.sysroot.or(stored.run.sysroot.clone());
        run.replay |= stored.run.replay;
    }
    run.notes_by_kind.push(Note::new(NoteKind::Merged, merged));
    run.notes_by_kind.extend(differing_images(&parts));
    Ok(Rejudging { run, file, parts, problems })
}

/// Adds a problem for each shard that is missing or repeated, and says how many there are.
fn count_shards(parts: &[Stored], problems: &mut Vec<String>) -> String {
    let (count, mut seen) =
        (parts.first().map_or(1, |first| shard_of(first).count), HashMap::new());
    for stored in parts {
        if let Some(earlier) = seen.insert(shard_of(stored).index, &stored.root) {
            let (shard, earlier, later) =
                (shard_of(stored), earlier.display(), stored.root.display());
            problems.push(format!("shard {shard} is repeated, in {earlier} and {later}"));
        }
    }
    let missing = text::list(
        (1..=count).filter(|index| !seen.contains_key(index)).map(|index| Shard { index, count }),
    );
    problems.extend(
        (!missing.is_empty())
            .then(|| format!("missing shard(s): {missing}; run them, and merge again")),
    );
    format!("merged from {} of {count} shard(s)", seen.len())
}

fn differing_images(parts: &[Stored]) -> impl Iterator<Item = Note> {
    let mut images: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (entry, record, _) in parts.iter().flat_map(Stored::jobs) {
        images
            .entry(entry.id.target())
            .or_default()
            .extend(record.image.as_ref().map(|image| &image.id));
    }
    let differing = images.into_iter().filter(|(_, ids)| ids.len() > 1);
    differing.map(|(target, ids)| {
        Note::warning(format!(
            "the shards ran {target} on differing image ids: {}",
            text::list(ids)
        ))
    })
}
