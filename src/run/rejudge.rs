//! Judges stored evidence again, for `replay` and `merge`.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::Stored;
use super::folder::RunFolder;
use super::ledger::{Judged, Ledger};
use crate::evidence::copy_tree;
use crate::outcome::{Fault, RUN_JOB};
use crate::plan::Plan;
use crate::report::terminal::Terminal;
use crate::report::{Report, Run};
use crate::suite::SuiteFile;

/// Judges a run again, by its own suite or another. Reports are written only if there is an `out`.
pub fn replay(
    stored: &Stored,
    other: Option<SuiteFile>,
    out: Option<&Path>,
) -> anyhow::Result<Report> {
    out.map(|out| stored.keep_apart_from(out)).transpose()?;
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

/// How the notes begin that hold of the evidence itself, whoever judges it.
const LASTING: [&str; 4] = ["source: ", "warning: ", "differs: ", "merged from "];

pub(super) fn inherit(stored: &Stored) -> Run {
    let run = &stored.run;
    let lasts = |note: &&String| LASTING.iter().any(|start| note.starts_with(start));
    Run {
        notes: run.notes.iter().filter(lasts).cloned().collect(),
        evidence: run.evidence,
        sysroot: run.sysroot.clone(),
        selection: run.selection.clone(),
        source_digest: run.source_digest.clone(),
        suite_folder: run.suite_folder.clone(),
        ..Run::default()
    }
}

pub(super) fn rejudge(
    run: Run,
    file: &SuiteFile,
    parts: &[&Stored],
    problems: &[String],
    out: Option<&Path>,
) -> anyhow::Result<Report> {
    let plan = Plan::new(file, &run.selection, run.evidence)?;
    let shown = out.or(parts.first().map(|stored| &*stored.root)).unwrap_or(Path::new("."));
    let folder = out.map(RunFolder::claim).transpose()?;
    let mut ledger = Ledger::new(run, folder, shown, Terminal::new(false));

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
