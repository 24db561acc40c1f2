//! Keeps a run's results so far, and has `report` write every format from them.
//!
//! Every planned check starts as an error, so a run that dies is red. `reporter` and `rejudge` then
//! replace those errors with real results.

use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use super::results::JobResults;
use super::runner::seconds;
use crate::check::suite_key;
use crate::id::{CheckKind, JobId};
use crate::outcome::{Cause, CheckResult, Fault, Status, exit, worst_cause};
use crate::plan::{ALL_SKIPPED, Plan};
use crate::report::printer::Printing;
use crate::report::terminal::Terminal;
use crate::report::{JobView, Report, RunCommand, html, junit, markdown, notes, repro_line};
use crate::store::{
    EXPANDED_SUITE, JUNIT, Note, NoteKind, RUN, Run, RunFolder, SCHEMA, SUITE, digest, run_json,
};
use crate::suite::{Job, SuiteFile};

struct Slot {
    results: JobResults,
    /// Its real results have come in, in place of "not run".
    is_done: bool,
}

pub struct Ledger {
    /// All but the checks.
    pub run: Run,
    file: Option<SuiteFile>,
    /// One for each planned job, in order.
    slots: Vec<Slot>,
    /// Checks on the run as a whole.
    own: JobResults,
    /// In place of the exit code that the checks give.
    forced: Option<u8>,
    /// The run folder as `repro` lines name it.
    shown: PathBuf,
    folder: Option<RunFolder>,
    /// How the run was started, for its `rerun:` lines.
    pub command: Option<RunCommand>,
    pub terminal: Terminal,
    began: Instant,
}

fn view<'a>(results: &'a JobResults, run: &Run) -> Option<JobView<'a>> {
    let JobResults { checks, entries, detail } = results;
    let id = checks.first()?.job();
    let emulated = run.emulated.contains(id.target());
    Some(JobView { id, checks, entry: entries.first(), detail: detail.as_deref(), emulated })
}

impl Ledger {
    pub fn new(run: Run, folder: Option<RunFolder>, shown: &Path, terminal: Terminal) -> Self {
        let started = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let run = Run {
            schema: SCHEMA,
            probegate: env!("CARGO_PKG_VERSION").into(),
            name: "probegate".into(),
            started,
            partial: run.selection.partial().is_some(),
            ..run
        };
        Self {
            run,
            file: None,
            slots: Vec::new(),
            own: JobResults::default(),
            forced: None,
            shown: shown.to_owned(),
            folder,
            command: None,
            terminal,
            began: Instant::now(),
        }
    }

    /// Records every planned check as not run, for the reason `why`.
    pub fn plan(&mut self, file: &SuiteFile, plan: &Plan, why: impl Fn(&Job) -> String) {
        self.run.name = file.suite().name.clone().unwrap_or("probegate".into());
        self.run.suite_digest = Some(file.digest.to_string());
        self.run.left_out.clone_from(&plan.left_out);
        let emulated = plan.jobs.iter().map(|planned| &planned.job).filter(|job| job.work.emulated);
        self.run.emulated.extend(emulated.map(|job| job.id.target().to_owned()));
        self.run.notes_by_kind.splice(0..0, notes::of_plan(&self.run, plan));
        self.file = Some(file.clone());
        for planned in &plan.jobs {
            let mut checks = planned.pending(&why(&planned.job));
            self.add_repro(&mut checks);
            self.slots.push(Slot {
                results: JobResults { checks, ..JobResults::default() },
                is_done: false,
            });
        }
        if let Some(error) = plan.emptiness() {
            self.own.checks.push(error);
        }
        self.terminal.start(&self.run.name, plan);
    }

    /// Writes all the reports as they stand, and the suite beside them.
    pub fn open(&mut self) -> Result<(), Fault> {
        self.refresh();
        let Some(folder) = &self.folder else { return Ok(()) };
        let Some(file) = &self.file else { return Ok(()) };
        let expanded = file.expanded().map_err(Fault::internal)?;
        self.run.expanded_suite_digest = Some(digest::of(&expanded));
        self.write_results()?;
        folder.write(EXPANDED_SUITE, |out| out.write_all(expanded.as_bytes()))?;
        folder.write(SUITE, |out| out.write_all(file.text.as_bytes()))?;
        self.write_pages()?;
        folder.reserve(self.report().checks().count());
        Ok(())
    }

    fn add_repro(&self, checks: &mut [CheckResult]) {
        for check in checks.iter_mut().filter(|check| check.is_red()) {
            check.repro = Some(repro_line(&self.shown, check.job()));
        }
    }

    /// Records the results of the plan's nth job.
    pub fn enter(&mut self, index: usize, mut results: JobResults) {
        self.add_repro(&mut results.checks);
        for check in &mut results.checks {
            let is_own_failure = check.is_red() && check.verdict.blocked_by.is_none();
            if is_own_failure && check.verdict.cause != Some(Cause::Runner) {
                let key = suite_key(&check.id.name);
                check.suite_line = key.and_then(|key| self.file.as_ref()?.quote(check.job(), &key));
            }
        }
        if let Some(job) = view(&results, &self.run) {
            self.terminal.job(&job);
        }
        self.slots[index] = Slot { results, is_done: true };
    }

    pub fn note(&mut self, note: Note) {
        self.run.notes_by_kind.push(note);
    }

    /// Makes the run itself red.
    pub fn fail(&mut self, kind: CheckKind, fault: Fault, exit_code: Option<u8>) {
        let check = CheckResult::new(&JobId::whole_run(), kind, fault);
        match self.own.checks.iter_mut().find(|own| own.id == check.id) {
            Some(own) if own.verdict.message.contains(&check.verdict.message) => {}
            Some(own) => own.verdict.message += &format!("\n{}", check.verdict.message),
            None => self.own.checks.push(check),
        }
        self.forced = self.forced.max(exit_code);
    }

    /// Brings up to date what `run` says of the results.
    fn refresh(&mut self) {
        let cause = worst_cause(self.report().checks());
        let run = &mut self.run;
        run.exit_code = self.forced.unwrap_or(cause.map_or(exit::OK, Cause::exit_code));
        run.seconds = seconds(self.began.elapsed());
        run.jobs = self.slots.iter().flat_map(|slot| slot.results.entries.clone()).collect();
        run.notes_by_kind.retain(|note| note.kind != NoteKind::Judging);
        run.notes_by_kind.extend(notes::of_results(run));
    }

    fn report(&self) -> Report<'_> {
        let results = self.slots.iter().map(|slot| &slot.results).chain([&self.own]);
        Report {
            run: &self.run,
            jobs: results.filter_map(|results| view(results, &self.run)).collect(),
            folder: &self.shown,
            command: self.command.as_ref(),
        }
    }

    /// The reports that programs read.
    fn write_results(&self) -> Result<(), Fault> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let report = self.report();
        let checks: Vec<_> = report.checks().collect();
        folder.write(RUN, |out| run_json::write(&self.run, &checks, out))?;
        folder.write(JUNIT, |out| junit::write(&report, out))
    }

    /// The reports that people read.
    fn write_pages(&self) -> Result<(), Fault> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let report = self.report();
        let top = html::render(&report).map_err(Fault::internal)?;
        folder.write("summary.md", |out| out.write_all(markdown::render(&report).as_bytes()))?;
        folder.write("report.html", |out| html::write(&top, &report, out))
    }

    /// Writes the results so far. Only [`Self::close`] may write green, as more can go wrong.
    pub fn save(&mut self) {
        self.refresh();
        if self.run.exit_code != 0 {
            // If this fails the earlier, redder report stands, and `close` tries again.
            let _ = self.write_results();
        }
    }

    /// Leaves red reports for a run that cannot start. The caller tells the user why.
    pub fn refuse(mut self, check: CheckKind, fault: Fault, exit_code: u8) {
        self.fail(check, fault, Some(exit_code));
        self.save();
        let _ = self.write_pages();
    }

    /// Some jobs are found not to apply only as they start. A part leaves this to `merge`.
    fn refuse_all_skipped(&mut self) {
        let checks = self.slots.iter().flat_map(|slot| &slot.results.checks);
        let mut of_jobs = checks.filter(|check| !check.job().is_setup());
        let is_whole = !self.run.selection.is_part() && self.own.checks.is_empty();
        if is_whole && of_jobs.all(|check| check.verdict.status == Status::Skip) {
            self.fail(CheckKind::Selection, Fault::unproved(ALL_SKIPPED), None);
        }
    }

    /// Writes the final reports.
    pub fn close(mut self) -> (Run, Printing) {
        self.refuse_all_skipped();
        self.refresh();
        if let Err(fault) = self.write_pages().and_then(|()| self.write_results()) {
            self.fail(CheckKind::Reports, fault, None);
            self.save();
            let _ = self.write_pages();
        }
        let mut terminal = std::mem::take(&mut self.terminal);
        let unshown = self.slots.iter().filter(|slot| !slot.is_done).map(|slot| &slot.results);
        for results in unshown.chain([&self.own]) {
            if let Some(job) = view(results, &self.run) {
                terminal.job(&job);
            }
        }
        let folder = self.folder.as_ref().map(|folder| &*folder.path);
        let printing = terminal.finish(&self.report(), folder);
        let results = self.slots.into_iter().map(|slot| slot.results).chain([self.own]);
        let checks = results.flat_map(|results| results.checks).collect();
        (Run { checks, ..self.run }, printing)
    }
}
