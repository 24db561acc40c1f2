//! Scheduling, cancellation and the run folder.

mod folder;
mod ledger;
mod merge;
mod rejudge;
pub mod repro;
mod schedule;
mod signals;
mod stored;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::bail;
use folder::RunFolder;
use ledger::Ledger;
pub use merge::merge;
pub use rejudge::replay;
use schedule::{Event, Scheduler};
use signals::Signals;
pub use stored::Stored;

use crate::evidence::Source;
use crate::host::Machine;
use crate::outcome::{Fault, exit};
use crate::plan::{Plan, Selection};
use crate::report::terminal::Terminal;
use crate::report::{Report, Run};
use crate::runtime::{Progress, Runtime, Secrets, Sharing, Site, blocking, source};
use crate::suite::{Origin, SuiteFile};

/// After a signal: how long jobs get to stop and hand back their evidence, and then how long
/// their containers get to go. CI sends SIGKILL after about ten seconds.
const WIND_DOWN: Duration = Duration::from_secs(6);
const SWEEP: Duration = Duration::from_secs(2);
const SAVE_EVERY: Duration = Duration::from_millis(100);

/// How to run, whatever the suite.
pub struct Options {
    pub out: PathBuf,
    pub evidence: Source,
    pub machine: Machine,
    pub sharing: Sharing,
    pub retries: u32,
    /// Leave stdout to the caller.
    pub to_stderr: bool,
}

/// What to run.
pub struct Request {
    pub file: SuiteFile,
    pub selection: Selection,
    pub source: PathBuf,
    pub notes: Vec<String>,
}

impl Request {
    pub fn new(file: SuiteFile, selection: Selection) -> Self {
        Self { source: file.source(), file, selection, notes: Vec::new() }
    }

    pub fn site(&self, machine: &Machine) -> Site {
        let (folder, source) = (self.file.folder.clone(), self.source.clone());
        Site { machine: machine.clone(), folder, source, with_git: self.file.suite.with_git }
    }

    /// Plans the run, and finds before it starts what would stop it later.
    fn prepare(&self, evidence: Source) -> anyhow::Result<(Plan, Secrets)> {
        let (file, plan) = (&self.file, Plan::new(&self.file, &self.selection, evidence)?);
        if !self.source.is_dir() {
            bail!(file.error(
                &["source"],
                format!("the source, {}, is not a folder; mend its path", self.source.display())
            ));
        }
        if evidence == Source::Recorded {
            return Ok((plan, Secrets::default()));
        }
        if file.suite.with_git && self.source.join(".git").is_file() {
            let problem =
                ".git here only points to another folder, as in a worktree; run from a clone";
            bail!(file.error(&["with_git"], problem));
        }
        let running =
            || plan.jobs.iter().map(|planned| &planned.job).filter(|job| job.skip.is_none());
        for job in running().filter(|job| job.setup().is_some()) {
            if let Origin::Build(build) = &job.work.origin
                && let dockerfile = file.folder.join(&build.context).join(&build.dockerfile)
                && !dockerfile.is_file()
            {
                let problem = format!(
                    "there is no {}; `dockerfile` is found from `context`",
                    dockerfile.display()
                );
                bail!(file.error(&["targets", &job.target, "build"], problem));
            }
        }
        let all: Vec<_> = file
            .suite
            .targets
            .iter()
            .flat_map(|(name, target)| file.suite.jobs(name, target))
            .collect();
        let secrets =
            Secrets::from_env(running().map(|job| &job.work), all.iter().map(|job| &job.work))?;
        Ok((plan, secrets))
    }

    /// The way from the source to the suite's folder, which `repro` follows in another checkout.
    fn suite_folder(&self) -> Option<PathBuf> {
        let (source, suite) =
            (self.source.canonicalize().ok()?, self.file.folder.canonicalize().ok()?);
        let (up, rest) = source
            .ancestors()
            .enumerate()
            .find_map(|(up, shared)| Some((up, suite.strip_prefix(shared).ok()?)))?;
        Some(std::iter::repeat_n(Path::new(".."), up).collect::<PathBuf>().join(rest))
    }
}

/// Runs a suite into a run folder. A request that could not be made still leaves a red report.
pub async fn run(request: anyhow::Result<Request>, options: Options) -> anyhow::Result<Report> {
    let signals = Signals::listen().map_err(Fault::runner)?;
    let run = Run {
        evidence: options.evidence,
        sysroot: options.machine.sysroot.clone(),
        selection: request.as_ref().map(|request| request.selection.clone()).unwrap_or_default(),
        ..Run::default()
    };
    let folder = RunFolder::claim(&options.out)?;
    let mut ledger = Ledger::new(run, Some(folder), &options.out, Terminal::new(options.to_stderr));
    let prepared = request.and_then(|request| Ok((request.prepare(options.evidence)?, request)));
    let ((plan, secrets), request) = match prepared {
        Ok(prepared) => prepared,
        Err(error) => {
            ledger.refuse(Fault::unproved(format!("not run: {error:#}")), exit::INPUT);
            return Err(error);
        }
    };
    ledger.run.notes.clone_from(&request.notes);
    ledger.run.suite_folder = request.suite_folder().unwrap_or_default();
    ledger.plan(&request.file, &plan, |_| "the run ended before this job did".into());
    ledger.open(&request.file)?;

    if let Err(fault) = execute(&request, &plan, secrets, &options, &signals, &mut ledger).await {
        ledger.fail("source", fault, None);
    }
    if let Some((signal, code)) = signals.caught() {
        ledger.fail(
            "interrupted",
            Fault::unproved(format!("the run was stopped by {signal}")),
            Some(code),
        );
    }
    Ok(ledger.close())
}

async fn runtime(
    request: &Request,
    secrets: Secrets,
    options: &Options,
    signals: &Signals,
) -> Result<Option<Runtime>, Fault> {
    let (site, limits) = (request.site(&options.machine), request.file.suite.limits);
    let (sharing, cancel) = (options.sharing.clone(), signals.cancel.clone());
    let made = blocking(move || Runtime::new(site, limits, secrets, &sharing, cancel));
    signals.cancel.run_until_cancelled(made).await.map(Result::flatten).transpose()
}

async fn execute(
    request: &Request,
    plan: &Plan,
    secrets: Secrets,
    options: &Options,
    signals: &Signals,
    ledger: &mut Ledger,
) -> Result<(), Fault> {
    let (events, inbox) = tokio::sync::mpsc::unbounded_channel();
    let scheduler = Scheduler { plan, out: options.out.clone(), retries: options.retries, events };
    if options.evidence == Source::Recorded {
        // Only `merge` needs it, to tell that shards came from one checkout.
        if request.selection.shard.is_some() {
            ledger.run.source_digest =
                Some(source::digest_at(&request.source).map_err(Fault::runner)?);
        }
        tokio::join!(
            signals.cancel.run_until_cancelled(scheduler.recorded(&request.file.folder)),
            listen(inbox, ledger)
        );
        return Ok(());
    }
    let Some(runtime) = runtime(request, secrets, options, signals).await? else { return Ok(()) };
    ledger.run.source_digest = Some(runtime.source_digest());
    ledger.run.notes.extend(runtime.source_notes());
    ledger.save();
    let work = async {
        let abandon = async {
            signals.cancel.cancelled().await;
            tokio::time::sleep(WIND_DOWN).await;
        };
        tokio::select! { () = scheduler.live(&runtime) => {}, () = abandon => {} }
    };
    tokio::join!(work, listen(inbox, ledger));
    let _ = tokio::time::timeout(SWEEP, runtime.sweep()).await;
    Ok(())
}

/// Hands events to the reporters until the scheduler is done.
async fn listen(mut inbox: tokio::sync::mpsc::UnboundedReceiver<Event>, ledger: &mut Ledger) {
    let (mut unsaved, mut next_save) = (false, Instant::now());
    loop {
        tokio::select! {
            event = inbox.recv() => match event {
                Some(Event::Progress(job, Progress::Notice(news))) => ledger.terminal.progress(&job, &news, true),
                Some(Event::Progress(job, Progress::Status(news))) => ledger.terminal.progress(&job, &news, false),
                Some(Event::Judged(index, judged)) => {
                    ledger.enter(index, judged);
                    unsaved = true;
                }
                None => return,
            },
            () = tokio::time::sleep_until(next_save.into()), if unsaved => {
                // A report of many checks is slow to write, so it is written less often.
                let began = Instant::now();
                ledger.save();
                (unsaved, next_save) = (false, Instant::now() + SAVE_EVERY.max(5 * began.elapsed()));
            }
        }
    }
}
