//! Does the work of `probegate merge`. It decides which shards belong to one run and which are
//! missing, and then has `rejudge` judge their evidence together.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::rejudge::{Rejudging, inherit, rejudge};
use super::same_run;
use crate::id::CheckKind;
use crate::plan::{Parts, Plan};
use crate::report::terminal::Style;
use crate::store::{Note, NoteKind, Run, Selection, Shard, Split, Stored};
use crate::suite::SuiteFile;
use crate::text;

/// Joins shards into the run that they are parts of.
pub fn merge(roots: &[PathBuf], out: &Path, style: Style) -> anyhow::Result<Run> {
    let roots: Vec<_> = roots.iter().map(PathBuf::as_path).collect();
    rejudge(&roots, Some(out), style, CheckKind::Shards, || {
        let shards = roots.iter().map(|root| Stored::open(root));
        join(shards.collect::<anyhow::Result<_>>()?)
    })
}

fn shard_of(stored: &Stored) -> Shard {
    stored.run.selection.shard.unwrap_or(Shard { index: 1, count: 1 })
}

/// The selection of the whole run that this is a part of.
fn whole_selection(stored: &Stored) -> Selection {
    Selection {
        shard: None,
        split: Split::default(),
        only_arch: None,
        ..stored.run.selection.clone()
    }
}

/// As [`whole_selection`], less what may differ from one runner to the next.
fn common_selection(stored: &Stored, file: &SuiteFile) -> Selection {
    let mut selection =
        Selection { no_cache: false, runtime: Default::default(), ..whole_selection(stored) };
    selection.vars.retain(|name, _| file.decisive_vars.contains(name));
    selection.set.clear();
    selection
}

fn arch_of(stored: &Stored) -> Option<&str> {
    stored.run.selection.only_arch.as_deref()
}

/// How the run that this is a part of was split between machines.
fn parts_of(stored: &Stored, file: &SuiteFile) -> anyhow::Result<Parts> {
    let selection = Selection { shard: None, only_arch: None, ..stored.run.selection.clone() };
    Ok(Plan::new(file, &selection, stored.run.evidence)?.parts)
}

/// Whether two shards would have put some job in different shards.
fn is_split_otherwise(stored: &Stored, other: &Stored, file: &SuiteFile) -> bool {
    let ours = &stored.run.selection;
    let theirs = &other.run.selection;
    if ours.split == theirs.split && ours.runtime == theirs.runtime {
        return false;
    }
    let shards_of = |it: &Stored| Some(parts_of(it, file).ok()?.shards(shard_of(it).count));
    shards_of(stored) != shards_of(other)
}

/// What makes `stored` a part of another run than `first`.
fn difference(stored: &Stored, first: &Stored, file: &SuiteFile) -> Option<&'static str> {
    let ours = common_selection(stored, file);
    let theirs = common_selection(first, file);
    let own = &stored.run;
    let other = &first.run;
    let is_same_arch = arch_of(stored) == arch_of(first);
    if own.suite_digest != other.suite_digest {
        Some("suite")
    } else if own.evidence != other.evidence {
        Some("kind of evidence")
    } else if is_same_arch && shard_of(stored).count != shard_of(first).count {
        Some("number of shards")
    } else if ours.vars != theirs.vars {
        Some("value of a variable")
    } else if ours != theirs {
        Some("selection of jobs or images")
    } else if own.source_digest != other.source_digest && own.source_digest.is_some() {
        Some("source")
    } else {
        None
    }
}

fn join(shards: Vec<Stored>) -> anyhow::Result<Rejudging> {
    // A shard that died early has no digests, so it is not the one to measure the others by.
    let lacks =
        |stored: &&Stored| (stored.run.source_digest.is_none(), stored.run.suite_digest.is_none());
    let first = shards.iter().min_by_key(lacks).context("name the shards' run folders")?;
    let file = first.suite()?;
    let mut run = Run { selection: whole_selection(first), ..inherit(first) };
    let reasons: Vec<_> =
        shards.iter().map(|stored| why_left_out(stored, &shards, first, &file)).collect();
    let mut parts = Vec::new();
    let mut problems = Vec::new();
    for (stored, reason) in shards.into_iter().zip(reasons) {
        match reason {
            Some(problem) => problems.push(problem),
            None => parts.push(stored),
        }
    }
    parts.sort_by_key(|stored| shard_of(stored).index);

    let merged = count_parts(&parts, &file, &mut problems)?;
    for stored in &parts {
        run.sysroot = run.sysroot.or(stored.run.sysroot.clone());
        run.replay |= stored.run.replay;
        run.emulated.extend(stored.run.emulated.clone());
        if stored.run.selection.runtime != run.selection.runtime {
            run.selection.runtime = Default::default();
        }
        run.selection.no_cache &= stored.run.selection.no_cache;
    }
    run.notes_by_kind.push(Note::new(NoteKind::Merged, merged));
    problems.extend(same_run::problems(&parts));
    run.notes_by_kind.extend(same_run::warnings(&parts).map(|it| Note::warning(&it)));
    run.ran = parts.iter().map(|it| it.run.occasion()).min_by_key(|it| it.started.clone());
    Ok(Rejudging { run, file, parts, problems })
}

/// Why a shard cannot be merged with `first`, if it cannot.
fn why_left_out(
    stored: &Stored,
    all: &[Stored],
    first: &Stored,
    file: &SuiteFile,
) -> Option<String> {
    match difference(stored, first, file) {
        Some(what) => Some(format!(
            "{} has another {what} than {}, so it is left out",
            stored.root.display(),
            first.root.display()
        )),
        None => split_problem(stored, all, first, file),
    }
}

/// Compares a shard's split with that of the first shard which has the same `--arch`.
fn split_problem(
    stored: &Stored,
    all: &[Stored],
    first: &Stored,
    file: &SuiteFile,
) -> Option<String> {
    let is_sibling = |other: &&Stored| {
        arch_of(other) == arch_of(stored) && difference(other, first, file).is_none()
    };
    let sibling = [first].into_iter().chain(all).find(is_sibling)?;
    if !is_split_otherwise(stored, sibling, file) {
        return None;
    }
    Some(format!(
        "{} split the jobs in another way than {}, so it is left out; give every shard the same --timings and the same release of probegate",
        stored.root.display(),
        sibling.root.display()
    ))
}

/// Adds a problem for each part that is missing or repeated, and says how many there are.
fn count_parts(
    stored: &[Stored],
    file: &SuiteFile,
    problems: &mut Vec<String>,
) -> anyhow::Result<String> {
    let whole = parts_of(stored.first().context("no shard belongs to the run")?, file)?;
    let mut by_arch: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for part in stored {
        by_arch.entry(arch_of(part)).or_default().push(part);
    }
    let missing = text::list(whole.archs().filter(|arch| !by_arch.contains_key(&Some(arch))));
    if !missing.is_empty() && !by_arch.contains_key(&None) {
        problems.push(format!(
            "missing architectures: {missing}; run each with --arch, and merge again"
        ));
    }
    let mut counts = Vec::new();
    for (arch, own) in by_arch {
        counts.push(count_shards(&own, arch, &parts_of(own[0], file)?, problems));
    }
    Ok(format!("merged from {}", text::list(counts)))
}

/// As [`count_parts`], for those that were run with one `--arch`, or with none.
fn count_shards(
    parts: &[&Stored],
    arch: Option<&str>,
    whole: &Parts,
    problems: &mut Vec<String>,
) -> String {
    let count = parts.first().map_or(1, |first| shard_of(first).count);
    let mut seen = HashMap::new();
    let of_arch = arch.map(|arch| format!(" of {arch}")).unwrap_or_default();
    for stored in parts {
        if let Some(earlier) = seen.insert(shard_of(stored).index, &stored.root) {
            let shard = shard_of(stored);
            let earlier = earlier.display();
            let later = stored.root.display();
            problems.push(format!("shard {shard}{of_arch} is repeated, in {earlier} and {later}"));
        }
    }
    let shards = whole.shards(count);
    let is_due = |shard: &Shard| {
        arch.is_none() || shards[shard.index - 1].iter().any(|&job| whole.arch_of(job) == arch)
    };
    let unseen = (1..=count).filter(|index| !seen.contains_key(index));
    let missing: Vec<_> = unseen.map(|index| Shard { index, count }).filter(is_due).collect();
    if !missing.is_empty() {
        problems.push(format!(
            "missing shards{of_arch}: {}; run them, and merge again",
            text::list(&missing)
        ));
    }
    format!("{} of {}{of_arch}", seen.len(), text::count(seen.len() + missing.len(), "shard"))
}
