//! Judges stored evidence again, for `replay` and `merge`. It plans from the stored suite, has
//! `results` judge each job's folder, and writes new reports through the `ledger`.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::ledger::Ledger;
use super::results::JobResults;
use crate::id::{CheckKind, JobId};
use crate::outcome::{CheckResult, Fault, exit};
use crate::plan::{Plan, Planned, served_by_target};
use crate::report::terminal::{Style, Terminal};
use crate::source::copy_tree;
use crate::store::{
    JobEntry, JobFolder, Note, NoteKind, Record, Run, RunFolder, SCHEMA, Stored, keep_apart,
};
use crate::suite::{Job, SuiteFile};

/// Stored evidence, and how it is to be judged.
pub(super) struct Rejudging {
    /// What the new run inherits.
    pub run: Run,
    pub file: SuiteFile,
    pub parts: Vec<Stored>,
    /// What is wrong with the parts as a whole.
    pub problems: Vec<String>,
}

/// What one stored run has of one job. Several shards may each have run the same job.
struct StoredJob<'a> {
    stored: &'a Stored,
    entry: &'a JobEntry,
    record: &'a Record,
    folder: JobFolder,
}

/// Judges a run again, by its own suite or another. Reports are written only if there is an `out`.
pub fn replay(
    root: &Path,
    other: Option<&Path>,
    out: Option<&Path>,
    style: Style,
) -> anyhow::Result<Run> {
    rejudge(&[root], out, style, CheckKind::Suite, || {
        let stored = Stored::open(root)?;
        let mut run = Run { replay: true, ..inherit(&stored) };
        let file = match other {
            Some(path) => other_suite(path, &stored, &mut run)?,
            None => stored.suite()?,
        };
        Ok(Rejudging { run, file, parts: vec![stored], problems: Vec::new() })
    })
}

fn other_suite(path: &Path, stored: &Stored, run: &mut Run) -> anyhow::Result<SuiteFile> {
    let file = SuiteFile::load(path, &run.selection.values(), crate::source::paths)?;
    crate::secrets::refuse_in_inputs(&file, &run.selection)?;
    run.selection = std::mem::take(&mut run.selection).with_values(file.values.clone());
    let note = format!("judged by {}, not by the suite that it ran with", file.path.display());
    run.notes_by_kind.push(Note::new(NoteKind::Planning, note));
    run.selection.images.retain(|target, _| file.targets_called(target).next().is_some());
    // Another suite would be split into other shards.
    if run.selection.is_part() {
        run.selection.shard = None;
        run.selection.only_arch = None;
        run.selection.jobs =
            Some(stored.run.checks.iter().map(|check| check.job().clone()).collect());
    }
    Ok(file)
}

pub(super) fn inherit(stored: &Stored) -> Run {
    let run = &stored.run;
    Run {
        notes_by_kind: run
            .notes_by_kind
            .iter()
            .filter(|note| note.is_of_the_evidence())
            .cloned()
            .collect(),
        evidence: run.evidence,
        sysroot: run.sysroot.clone(),
        emulated: run.emulated.clone(),
        selection: run.selection.clone(),
        source_digest: run.source_digest.clone(),
        executables_digest: run.executables_digest.clone(),
        ran: Some(run.occasion()),
        git: run.git.clone(),
        suite_folder: run.suite_folder.clone(),
        ..Run::default()
    }
}

/// `out` is claimed before `read` can fail, so that no earlier green report is left there. If it
/// does fail, `check` is the check on the run that says so.
pub(super) fn rejudge(
    roots: &[&Path],
    out: Option<&Path>,
    style: Style,
    check: CheckKind,
    read: impl FnOnce() -> anyhow::Result<Rejudging>,
) -> anyhow::Result<Run> {
    if let Some(out) = out {
        for root in roots {
            keep_apart(root, out)?;
        }
    }
    let folder = out.map(RunFolder::claim).transpose()?;
    let shown = out.or(roots.first().copied()).unwrap_or(Path::new("."));
    let planned = read().and_then(|rejudging| {
        let Rejudging { file, run, .. } = &rejudging;
        let plan = Plan::new(file, &run.selection, run.evidence)?;
        Ok((plan, rejudging))
    });
    let (plan, rejudging) = match planned {
        Ok(planned) => planned,
        Err(error) => {
            let ledger = Ledger::new(Run::default(), folder, shown, Terminal::default());
            ledger.refuse(check, Fault::unproved(format!("not judged: {error:#}")), exit::INPUT);
            return Err(error);
        }
    };
    let mut ledger = Ledger::new(rejudging.run.clone(), folder, shown, Terminal::new(style));
    rejudging.enter_plan(&plan, &mut ledger);
    ledger.open()?;
    if let Err(fault) = rejudging.enter_results(&plan, out, &mut ledger) {
        ledger.fail(CheckKind::Reports, fault, None);
    }
    let (run, printing) = ledger.close();
    printing.wait();
    Ok(run)
}

impl Rejudging {
    fn enter_plan(&self, plan: &Plan, ledger: &mut Ledger) {
        let earlier = || self.parts.iter().flat_map(|stored| &stored.run.checks);
        let planned_before: BTreeSet<_> = earlier().map(CheckResult::job).collect();
        ledger.plan(&self.file, plan, |job| match planned_before.contains(&job.id) {
            true => "the run ended before this job did".into(),
            false => {
                "there is no evidence of this job, since the run did not plan it or its shard is missing"
                    .into()
            }
        });
        for run in self.parts.iter().map(|stored| &stored.run).filter(|run| run.schema < SCHEMA) {
            let note = format!(
                "an earlier release judged {} as exit {}; today's rules may differ, as CHANGELOG.md says",
                run.selection.shard.map_or("this run".into(), |shard| format!("shard {shard}")),
                run.exit_code
            );
            ledger.note(Note::new(NoteKind::Planning, note));
        }
        // The new plan decides whether anything is selected. Every other failure of the run is kept.
        for check in earlier() {
            if check.job().is_whole_run()
                && check.kind() != CheckKind::Selection
                && let Some(fault) = check.verdict.fault()
            {
                ledger.fail(check.kind(), fault, None);
            }
        }
        for problem in &self.problems {
            ledger.fail(CheckKind::Shards, Fault::unproved(problem), None);
        }
        if let Some(key) = self.parts.first().and_then(|stored| self.source_difference(stored)) {
            let why = format!(
                "its jobs were given other files than this suite's `{key}` gives; run it again"
            );
            ledger.fail(CheckKind::Source, Fault::undecidable(why), None);
        }
    }

    /// The key by which the suite gives jobs other files than the stored run's did.
    fn source_difference(&self, stored: &Stored) -> Option<&'static str> {
        let is_other_suite = stored.run.suite_digest.as_deref() != Some(&self.file.digest);
        let is_live = stored.run.evidence == crate::store::Provenance::Live;
        if !is_other_suite || !is_live {
            return None;
        }
        let own = stored.suite().ok()?;
        own.suite().source_difference(self.file.suite())
    }

    fn enter_results(
        &self,
        plan: &Plan,
        out: Option<&Path>,
        ledger: &mut Ledger,
    ) -> Result<(), Fault> {
        let by_id: HashMap<_, _> =
            plan.jobs.iter().map(|planned| (&planned.job.id, planned)).collect();
        let mut evidence: HashMap<_, Vec<_>> = HashMap::new();
        for stored in &self.parts {
            for (entry, record, folder) in stored.jobs() {
                evidence.entry(&entry.id).or_default().push(StoredJob {
                    stored,
                    entry,
                    record,
                    folder,
                });
            }
        }
        for (index, planned) in plan.jobs.iter().enumerate().filter(|(_, planned)| planned.runs()) {
            let id = &planned.job.id;
            let mut worst = None::<JobResults>;
            let copies = evidence.remove(id).unwrap_or_default();
            let is_shared = copies.len() > 1;
            for (copy, StoredJob { stored, entry, record, folder: from }) in
                copies.into_iter().enumerate()
            {
                let name = if copy == 0 { id.to_string() } else { format!("{id}@{}", copy + 1) };
                if let Some(out) = out {
                    copy_tree(&from.0, &out.join(&name))
                        .map_err(|error| Fault::unwritable(&out.join(&name), error))?;
                }
                let served = entry.served.clone().unwrap_or_else(|| jobs_of(stored, id, &by_id));
                let selection = &stored.run.selection;
                let is_of_part = id.is_setup()
                    && (is_shared || selection.is_part())
                    && !selection.sets_up_for_all_shards;
                let own_setup = if is_of_part {
                    setup_of_part(plan, id.target(), &by_id, &served)
                } else {
                    None
                };
                let mut results = JobResults::judge(
                    own_setup.as_ref().unwrap_or(&planned.job),
                    record,
                    &from,
                    name,
                    entry.digest.clone(),
                );
                results.entries[0].served = own_setup.map(|_| served);
                worst = Some(match worst {
                    Some(earlier) => worse(earlier, results),
                    None => results,
                });
            }
            if let Some(results) = worst {
                ledger.enter(index, with_every_check(planned, results));
            }
        }
        Ok(())
    }
}

/// The jobs of a stored run that need the target of this `setup` job, as their own or their baseline's.
fn jobs_of(stored: &Stored, setup: &JobId, by_id: &HashMap<&JobId, &Planned>) -> Vec<JobId> {
    let needs_it = |job: &&JobId| {
        let baseline = by_id.get(job).and_then(|planned| planned.baseline());
        job.target() == setup.target()
            || baseline.is_some_and(|other| other.id.target() == setup.target())
    };
    if !setup.is_setup() {
        return Vec::new();
    }
    let jobs = stored.run.checks.iter().map(CheckResult::job).filter(|job| !job.is_setup());
    let served: BTreeSet<_> = jobs.filter(needs_it).cloned().collect();
    served.into_iter().collect()
}

/// A shard's `setup` answers only for what its own jobs needed.
fn setup_of_part(
    plan: &Plan,
    target: &str,
    by_id: &HashMap<&JobId, &Planned>,
    served: &[JobId],
) -> Option<Job> {
    let served = served_by_target(served.iter().filter_map(|id| by_id.get(id).copied()));
    plan.setup_for(served.get(target)?)
}

/// Puts the results in the plan's order. A planned check that no part decided is an error.
fn with_every_check(planned: &Planned, mut results: JobResults) -> JobResults {
    if planned.job.id.is_setup() {
        let mut decided: HashMap<_, _> =
            results.checks.drain(..).map(|check| (check.id.clone(), check)).collect();
        let all = planned.pending("the shard that needed it is missing").into_iter();
        results.checks =
            all.map(|pending| decided.remove(&pending.id).unwrap_or(pending)).collect();
    }
    results
}

/// Joins two runs of one job. Of each check the worse result stands, and its evidence comes first.
fn worse(mut a: JobResults, mut b: JobResults) -> JobResults {
    let badness = |check: &CheckResult| (check.verdict.cause, check.verdict.status);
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
