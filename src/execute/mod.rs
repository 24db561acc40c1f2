//! Runs a plan into a run folder, and judges stored runs again.
//!
//! `cli` calls [`run`], which copies the source and starts the `scheduler`. That runs each job's
//! steps through `backend`, has `check` judge the evidence, and sends the results to the
//! `reporter`, which writes the reports. [`replay`] and [`merge`] do only the judging and
//! reporting.

mod attempts;
mod context;
mod debug_log;
mod health;
mod health_control;
mod helper;
mod inventory;
mod job;
mod ledger;
mod merge;
mod options;
mod prepare;
mod recorded;
mod rejudge;
mod reporter;
pub mod repro;
mod request;
mod results;
mod rounds;
mod runner;
mod same_run;
mod sandbox;
mod scheduler;
mod setup;
mod shell;
mod signals;
mod step;
mod turns;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use ledger::Ledger;
pub use merge::merge;
pub use options::{HealthCheck, Options, Sharing};
pub use rejudge::replay;
use reporter::{Event, Events, Reporter};
pub use request::Request;
use runner::Runner;
use scheduler::Scheduler;
pub use shell::Shell;
pub use signals::Signals;

use crate::backend::scratch::{self, Scratch};
use crate::backend::state::{Storage, claim};
use crate::backend::{Shared, blocking};
use crate::id::CheckKind;
use crate::outcome::{Fault, exit};
use crate::plan::Plan;
use crate::report::printer::Printer;
use crate::report::terminal::Terminal;
use crate::secrets::Secrets;
use crate::source::Snapshot;
use crate::store::{Note, NoteKind, Occasion, Provenance, Run, RunFolder};
use crate::warning::Warning;

/// After a signal: how long jobs get to stop and return their evidence, and then how long
/// what they made in the engine gets to go. CI sends SIGKILL after about ten seconds.
const WIND_DOWN: Duration = Duration::from_secs(6);
const LAST_SWEEP: Duration = Duration::from_millis(1500);

/// Runs a suite into a run folder. A request that could not be made still leaves a red report.
pub async fn run(
    request: anyhow::Result<Request>,
    options: Options,
    signals: &Signals,
) -> anyhow::Result<Run> {
    // Even a run that is refused stores its selection.
    let request = request.and_then(|request| request.refuse_secrets().map(|()| request));
    let run = Run {
        evidence: options.evidence,
        ran: Some(Occasion::now()),
        sysroot: options.machine.sysroot.clone(),
        selection: request.as_ref().map(|request| request.selection.clone()).unwrap_or_default(),
        ..Run::default()
    };
    let folder = RunFolder::claim(&options.out)?;
    let mut ledger = Ledger::new(run, Some(folder), &options.out, Terminal::new(options.style));
    ledger.command = request.as_ref().ok().and_then(|request| request.command.clone());
    let checked = request.and_then(|request| Ok((request.check(options.evidence)?, request)));
    let ((plan, secrets), request) = match checked {
        Ok(checked) => checked,
        Err(error) => {
            ledger.refuse(
                CheckKind::Suite,
                Fault::unproved(format!("not run: {error:#}")),
                exit::INPUT,
            );
            return Err(error);
        }
    };
    ledger.run.notes_by_kind.clone_from(&request.notes);
    ledger.run.git = crate::source::checkout(&request.source);
    ledger.run.suite_folder = request.suite_folder().unwrap_or_default();
    ledger.plan(&request.file, &plan, |_| "the run ended before this job did".into());
    ledger.open()?;
    let _log = debug_log::open(&options.out);

    let follower = ledger.terminal.follower();
    let (reporter, events) = Reporter::start(ledger);
    let executed = match options.evidence {
        Provenance::Recorded => {
            recorded::judge_all(&request, &plan, &options, signals, &events).await
        }
        Provenance::Live => {
            execute(&request, &plan, secrets, &options, signals, &events, follower).await
        }
    };
    match (signals.caught(), executed) {
        (Some(signal), _) => {
            let fault = Fault::unproved(format!("the run was stopped by {}", signal.name));
            events.send(Event::RunFailed(CheckKind::Interrupted, fault, Some(signal.exit_code)));
        }
        (None, Err(fault)) => events.send(Event::RunFailed(CheckKind::Source, fault, None)),
        (None, Ok(())) => {}
    }
    Ok(reporter.finish(events, signals).await?)
}

/// A runner, and the temporary folder that it works in.
struct Live {
    runner: Runner,
    scratch: Scratch,
}

impl Live {
    /// Copies the source, and finds our GPUs.
    async fn start(
        request: &Request,
        secrets: Secrets,
        options: &Options,
        signals: &Signals,
    ) -> Result<Self, Fault> {
        let site = request.site(&options.machine);
        let cancel = signals.cancel.clone();
        let own_site = site.clone();
        let own_secrets = secrets.clone();
        let copy = move || {
            scratch::remove_those_of_earlier_boots();
            let scratch = Scratch::new(&own_secrets)?;
            let (storage, snapshot) =
                Storage::open(&own_site, &scratch.path, &own_secrets, &cancel)?;
            Ok((storage, snapshot, scratch))
        };
        // The copy stops by itself on a signal.
        let Some(copied) = signals.within(WIND_DOWN, blocking(copy)).await else {
            return Err(Fault::interrupted());
        };
        let copied = copied?;
        let (storage, snapshot, scratch) = copied.map_err(|error: std::io::Error| {
            Fault::runner(format!("cannot copy the source: {error}"))
        })?;
        let shared = Rc::new(Shared {
            site,
            secrets,
            cancel: signals.cancel.clone(),
            snapshot: snapshot.into(),
            scratch: scratch.path.clone(),
            storage,
            states: Default::default(),
            is_serial: options.sharing.parallel == Some(1),
        });
        Ok(Self {
            runner: Runner::new(
                shared,
                request.backends.clone(),
                request.file.suite().limits,
                &options.sharing,
            ),
            scratch,
        })
    }

    /// Removes what the run made, in the engine and on this machine, and closes its stored states.
    async fn finish(self, signals: &Signals) -> Result<(), Fault> {
        let mut scratch = self.scratch;
        let shown = scratch.path.display().to_string();
        let both = async {
            let Runner { shared, backends, .. } = &self.runner;
            let swept = backends.sweep().await;
            let tidied = swept.and(claim::close_all(shared, backends).await);
            if tidied.is_ok() {
                scratch.dismiss_watchdog();
            }
            let removed = blocking(move || scratch.remove()).await;
            tidied?;
            removed?.map_err(|error| Fault::runner(format!("cannot remove {shown}: {error}")))
        };
        signals
            .within(LAST_SWEEP, both)
            .await
            .unwrap_or_else(|| Err(Fault::runner("there was no time to tidy up")))
    }
}

async fn execute(
    request: &Request,
    plan: &Plan,
    secrets: Secrets,
    options: &Options,
    signals: &Signals,
    events: &Events,
    follower: Option<Printer>,
) -> Result<(), Fault> {
    let live = Live::start(request, secrets, options, signals).await?;
    let shared = &live.runner.shared;
    events.send(Event::SourceDigest(shared.snapshot.manifest.digest()));
    events.send(Event::ExecutablesDigest(shared.snapshot.executables_digest()));
    if let Some(why) = &shared.snapshot.listing.git_failure {
        events.send(Event::RunFailed(CheckKind::Source, Fault::runner(why), None));
    }
    for note in source_notes(request, &shared.snapshot) {
        events.send(Event::Note(Note { text: shared.secrets.redact(&note.text), ..note }));
    }
    live.runner.health.targets.replace(plan.setups.values().cloned().collect());
    live.runner.health.trusted.replace(request.trusted_targets.clone());
    let scheduler = Scheduler {
        plan,
        runner: &live.runner,
        out: &options.out,
        retries: options.retries,
        follower,
        events,
    };
    signals.within(WIND_DOWN, scheduler.run()).await;
    if let Err(fault) = live.finish(signals).await {
        events.send(Event::Note(Note::warning(&Warning::NotTidied { error: fault.message })));
    }
    Ok(())
}

/// What jobs get as their source, since a file that is not copied cannot fail a gate.
fn source_notes(request: &Request, snapshot: &Snapshot) -> Vec<Note> {
    let root: PathBuf = request.source.components().collect();
    let mut summary = format!(
        "source: {} from {}",
        crate::text::count(snapshot.manifest.0.len(), "file"),
        root.display()
    );
    if snapshot.listing.ignored_blindly {
        summary +=
            "; this is not a git checkout, so every file that .gitignore matches is left out";
    }
    let mut notes = vec![Note::new(NoteKind::Source, summary)];
    notes.extend(snapshot.listing.warnings.iter().map(Note::warning));
    notes
}
