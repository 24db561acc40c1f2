//! `replay` and `merge`, which both judge stored evidence again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::Context;

use super::Stored;
use super::folder::RunFolder;
use super::ledger::{Judged, Ledger};
use crate::evidence::copy_tree;
use crate::outcome::{Fault, RUN_JOB};
use crate::plan::{Plan, Selection, Shard};
use crate::report::terminal::Terminal;
use crate::report::{Report, Run};
use crate::suite::SuiteFile;
use crate::text;

/// Judges a run again, by its own suite or another. Reports are written only if there is an `out`.
pub fn replay(
    stored: &Stored,
    other: Option<SuiteFile>,
    out: Option<&Path>,
) -> anyhow::Result<Report> {
    let mut run = Run { replay: true, ..inherit(stored) };
    if let Some(file) = &other {
        run.notes
            .push(format!("judged by {}, not by the suite that it ran with", file.path.display()));
        run.selection.images.retain(|target, _| file.suite.targets.contains_key(target));
        // Another suite would be split into other shards.
        if run.selection.shard.take().is_some() {
            run.selection.jobs =
                Some(stored.run.checks.iter().map(|check| check.job().to_owned()).collect());
        }
    }
    let file = other.map_or_else(|| stored.suite(), Ok)?;
    rejudge(run, &file, &[stored], &[], out)
}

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

fn inherit(stored: &Stored) -> Run {
    let run = &stored.run;
    Run {
        evidence: run.evidence,
        sysroot: run.sysroot.clone(),
        selection: run.selection.clone(),
        source_digest: run.source_digest.clone(),
        suite_folder: run.suite_folder.clone(),
        ..Run::default()
    }
}

fn rejudge(
    run: Run,
    file: &SuiteFile,
    parts: &[&Stored],
    problems: &[String],
    out: Option<&Path>,
) -> anyhow::Result<Report> {
    let plan = Plan::new(file, &run.selection, run.evidence)?;
    let shown = out.or(parts.first().map(|stored| &*stored.root)).unwrap_or(Path::new("."));
    let folder = out.map(|out| {
        parts
            .iter()
            .try_for_each(|stored| stored.keep_apart_from(out))
            .and_then(|()| RunFolder::claim(out))
    });
    let mut ledger = Ledger::new(run, folder.transpose()?, shown, Terminal::new(false));

    let earlier = || parts.iter().flat_map(|stored| &stored.run.checks);
    let planned_before: BTreeSet<_> = earlier().map(|check| check.job()).collect();
    ledger.plan(file, &plan, |job| match planned_before.contains(&*job.id()) {
        true => "the run ended before this job did".into(),
        false => {
            "there is no evidence of this job; the run did not plan it, or its shard is missing"
                .into()
        }
    });
    // The plan says afresh whether anything is selected. All else that befell the run stands.
    for check in earlier().filter(|check| check.job() == RUN_JOB && check.name() != "selection") {
        check.verdict.fault().into_iter().for_each(|fault| ledger.fail(check.name(), fault, None));
    }
    problems.iter().for_each(|problem| ledger.fail("shards", Fault::unproved(problem), None));
    ledger.open(file)?;

    let mut evidence: HashMap<_, Vec<_>> = HashMap::new();
    parts
        .iter()
        .flat_map(|stored| stored.jobs())
        .for_each(|found| evidence.entry(&found.0.id).or_default().push(found));
    for (index, planned) in
        plan.jobs.iter().enumerate().filter(|(_, planned)| planned.job.skip.is_none())
    {
        let (id, mut worst) = (planned.job.id(), None::<Judged>);
        for (copy, (entry, record, from)) in
            evidence.remove(&id).unwrap_or_default().into_iter().enumerate()
        {
            let name = if copy == 0 { id.clone() } else { format!("{id}@{}", copy + 1) };
            if let Some(out) = out {
                copy_tree(&from.0, &out.join(&name)).map_err(|error| {
                    Fault::runner(format!("cannot copy {name} to {}: {error}", out.display()))
                })?;
            }
            let judged = Judged::new(&planned.job, record, &from, name, entry.digest.clone());
            worst = Some(match worst {
                Some(earlier) => worse(earlier, judged),
                None => judged,
            });
        }
        worst.into_iter().for_each(|judged| ledger.enter(index, judged));
    }
    Ok(ledger.close())
}

/// Joins two runs of one job. Of each check the worse result stands, and its evidence comes first.
fn worse(mut a: Judged, mut b: Judged) -> Judged {
    let badness = |check: &crate::outcome::CheckResult| (check.verdict.cause, check.verdict.status);
    if b.checks.iter().map(badness).max() > a.checks.iter().map(badness).max() {
        std::mem::swap(&mut a, &mut b);
    }
    let mut places: HashMap<_, _> =
        a.checks.iter().enumerate().map(|(at, check)| (check.id.clone(), at)).collect();
    for check in b.checks {
        match places.remove(&check.id) {
            Some(at) if badness(&check) > badness(&a.checks[at]) => a.checks[at] = check,
            Some(_) => {}
            None => a.checks.push(check),
        }
    }
    a.entries.append(&mut b.entries);
    a
}
