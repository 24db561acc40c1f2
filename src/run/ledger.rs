//! A run's results so far. It starts red, and feeds every reporter.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use super::folder::{RunFolder, SUITE};
use crate::check::{self, Evidence};
use crate::evidence::{Folder, Record, Source, digest};
use crate::outcome::{self, CheckResult, Fault, RUN_JOB};
use crate::plan::Plan;
use crate::report::terminal::Terminal;
use crate::report::{Detail, JobEntry, Report, Run, SCHEMA, repro_line};
use crate::suite::{Job, SuiteFile};

/// One job's results.
#[derive(Default)]
pub struct Judged {
    pub checks: Vec<CheckResult>,
    pub entries: Vec<JobEntry>,
    pub detail: Option<Arc<Detail>>,
}

impl Judged {
    /// Judges evidence that lies in the run folder as `name`, whose record has this digest.
    pub fn new(job: &Job, record: &Record, folder: &Folder, name: String, digest: String) -> Self {
        let evidence = Evidence::new(job, record, folder);
        let checks = check::judge(&evidence);
        let entry = JobEntry {
            id: job.id(),
            folder: name,
            digest,
            seconds: record.seconds,
            warnings: evidence.warnings(),
        };
        Self { checks, entries: vec![entry], detail: Some(Arc::new(Detail::of(&evidence))) }
    }
}

pub struct Ledger {
    /// All but the results.
    pub run: Run,
    /// One for each planned job, in order, and whether it has come in.
    jobs: Vec<(Judged, bool)>,
    /// Checks on the run as a whole.
    own: Vec<CheckResult>,
    /// In place of the exit code that the checks give.
    forced: Option<u8>,
    /// The run folder as `repro` lines name it.
    shown: PathBuf,
    folder: Option<RunFolder>,
    pub terminal: Terminal,
    began: Instant,
}

/// What every report of this run must say, whatever its results.
fn notes(run: &Run, plan: &Plan) -> Vec<String> {
    let left_out = plan.left_out.len();
    let general = [
        (run.evidence == Source::Recorded).then(|| {
            format!(
                "recorded: these are recordings, and nothing ran; {left_out} check(s) are left out"
            )
        }),
        run.replay.then(|| {
            "replay: an earlier run's evidence was judged again, and nothing ran".to_owned()
        }),
        run.selection.partial().map(|how| format!("partial: {how}")),
        (plan.jobs.is_empty() && plan.empty.is_none())
            .then(|| "this shard has no jobs; `merge` gives the verdict".to_owned()),
        run.sysroot.as_ref().map(|root| {
            format!(
                "sysroot: GPUs were looked for under {}, not on the machine itself",
                root.display()
            )
        }),
        run.selection
            .arch
            .as_ref()
            .map(|arch| format!("it ran on {arch}, in place of the suite's architecture")),
    ];
    let images = run
        .selection
        .images
        .iter()
        .map(|(target, image)| format!("{target} ran the image {image}"));
    let unproven =
        plan.jobs.iter().filter(|planned| planned.job.skip.is_none()).filter_map(|planned| {
            Some(format!(
                "unproven: {}: {}",
                planned.job.id(),
                planned.job.gate()?.unproven.as_ref()?
            ))
        });
    general.into_iter().flatten().chain(images).chain(unproven).collect()
}

impl Ledger {
    pub fn new(run: Run, folder: Option<RunFolder>, shown: &Path, terminal: Terminal) -> Self {
        let run = Run {
            schema: SCHEMA,
            probegate: env!("CARGO_PKG_VERSION").into(),
            name: "probegate".into(),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            partial: run.selection.partial().is_some(),
            ..run
        };
        let (jobs, own, shown) = (Vec::new(), Vec::new(), shown.to_owned());
        Self { run, jobs, own, forced: None, shown, folder, terminal, began: Instant::now() }
    }

    /// Enters every planned check as not run, for the reason `why`.
    pub fn plan(&mut self, file: &SuiteFile, plan: &Plan, why: impl Fn(&Job) -> String) {
        self.run.name = file.suite.name.clone().unwrap_or("probegate".into());
        self.run.suite_digest = Some(digest::of(&file.text));
        self.run.left_out.clone_from(&plan.left_out);
        self.run.notes.splice(0..0, notes(&self.run, plan));
        for planned in &plan.jobs {
            let mut checks = planned.pending(&why(&planned.job));
            self.add_repro(&mut checks);
            self.jobs.push((Judged { checks, ..Judged::default() }, false));
        }
        self.own.extend(plan.emptiness());
        let ids: Vec<_> = plan.jobs.iter().map(|planned| planned.job.id()).collect();
        let checks = plan.jobs.iter().map(|planned| planned.checks.len()).sum();
        self.terminal.start(&self.run.name, &ids, checks);
    }

    /// Writes all the reports as they stand, and the suite beside them.
    pub fn open(&self, file: &SuiteFile) -> Result<(), Fault> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let report = self.report();
        folder.save(&report)?;
        folder.write(SUITE, &file.text)?;
        folder.save_pages(&report).map(|()| folder.reserve(report.run.checks.len()))
    }

    fn add_repro(&self, checks: &mut [CheckResult]) {
        for check in checks.iter_mut().filter(|check| check.is_red()) {
            check.repro = Some(repro_line(&self.shown, check.job()));
        }
    }

    /// Enters the results of the plan's nth job.
    pub fn enter(&mut self, index: usize, mut judged: Judged) {
        self.add_repro(&mut judged.checks);
        self.terminal.job(&judged.checks, judged.entries.first(), judged.detail.as_deref());
        self.jobs[index] = (judged, true);
    }

    /// Makes the run itself red.
    pub fn fail(&mut self, name: &str, fault: Fault, exit_code: Option<u8>) {
        let check = CheckResult::new(RUN_JOB, name, fault);
        match self.own.iter_mut().find(|own| own.id == check.id) {
            Some(own) if own.verdict.message.contains(&check.verdict.message) => {}
            Some(own) => own.verdict.message += &format!("\n{}", check.verdict.message),
            None => self.own.push(check),
        }
        self.forced = self.forced.max(exit_code);
    }

    fn report(&self) -> Report {
        let jobs = || self.jobs.iter().map(|job| &job.0);
        let checks: Vec<_> = jobs().flat_map(|job| &job.checks).chain(&self.own).cloned().collect();
        let detail = |job: &Judged| Some((job.entries.first()?.id.clone(), job.detail.clone()?));
        let run = Run {
            exit_code: self.forced.unwrap_or(outcome::exit_code(&checks)),
            seconds: self.began.elapsed().as_millis() as f64 / 1000.0,
            jobs: jobs().flat_map(|job| job.entries.clone()).collect(),
            checks,
            ..self.run.clone()
        };
        Report { run, details: jobs().filter_map(detail).collect(), folder: self.shown.clone() }
    }

    /// Writes the results so far. Only [`Self::close`] may write green, as more can go wrong.
    pub fn save(&self) {
        let report = self.report();
        if let Some(folder) = self.folder.as_ref().filter(|_| report.run.exit_code != 0) {
            // If this fails the earlier, redder report stands, and `close` tries again.
            let _ = folder.save(&report);
        }
    }

    /// Leaves red reports for a run that cannot start. The caller tells the user why.
    pub fn refuse(mut self, fault: Fault, exit_code: u8) {
        self.fail("suite", fault, Some(exit_code));
        self.save();
        let _ = self.folder.as_ref().map(|folder| folder.save_pages(&self.report()));
    }

    /// Writes the final reports.
    pub fn close(mut self) -> Report {
        let mut report = self.report();
        let save = |ledger: &Self, report: &Report| {
            ledger.folder.as_ref().map_or(Ok(()), |folder| {
                folder.save_pages(report).and_then(|()| folder.save(report))
            })
        };
        if let Err(fault) = save(&self, &report) {
            self.fail("reports", fault, None);
            report = self.report();
            self.save();
            let _ = save(&self, &report);
        }
        for (job, _) in self.jobs.iter().filter(|job| !job.1) {
            self.terminal.job(&job.checks, None, None);
        }
        self.terminal.job(&self.own, None, None);
        self.terminal.finish(&report.run, self.folder.as_ref().map(|folder| &*folder.path));
        report
    }
}
