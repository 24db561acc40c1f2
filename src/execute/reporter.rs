//! Receives the events that the `scheduler` sends, and passes them to the `ledger`. It has a thread
//! of its own, so that writing a large report never delays a job.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

use super::Signals;
use super::ledger::Ledger;
use super::results::JobResults;
use crate::backend::{Progress, blocking};
use crate::id::{CheckKind, JobId};
use crate::outcome::Fault;
use crate::report::printer::Printing;
use crate::store::{Note, Run};

const SAVE_EVERY: Duration = Duration::from_millis(100);
/// After a signal, how long we wait for a reader of our output.
const LAST_PRINT: Duration = Duration::from_millis(400);

pub enum Event {
    Progress(JobId, Progress),
    /// The plan's nth job is done.
    Judged(usize, JobResults),
    SourceDigest(String),
    ExecutablesDigest(String),
    Note(Note),
    /// A check on the whole run is red, and may force the exit code.
    RunFailed(CheckKind, Fault, Option<u8>),
    End,
}

#[derive(Clone)]
pub struct Events(mpsc::Sender<Event>);

impl Events {
    pub fn channel() -> (Self, Receiver<Event>) {
        let (events, inbox) = mpsc::channel();
        (Self(events), inbox)
    }

    pub fn send(&self, event: Event) {
        // Only work that is abandoned after a signal outlives the reporter.
        let _ = self.0.send(event);
    }
}

pub struct Reporter(JoinHandle<(Run, Printing)>);

impl Reporter {
    pub fn start(ledger: Ledger) -> (Self, Events) {
        let (events, inbox) = Events::channel();
        (Self(tokio::task::spawn_blocking(move || listen(&inbox, ledger))), events)
    }

    /// Waits for the final reports, and then for our output to be read.
    pub async fn finish(self, events: Events, signals: &Signals) -> Result<Run, Fault> {
        events.send(Event::End);
        let (run, printing) = self.0.await.map_err(Fault::internal)?;
        signals.within(LAST_PRINT, blocking(move || printing.wait())).await;
        Ok(run)
    }
}

fn listen(inbox: &Receiver<Event>, mut ledger: Ledger) -> (Run, Printing) {
    let mut unsaved = false;
    let mut next_save = Instant::now();
    loop {
        match inbox.recv_timeout(SAVE_EVERY) {
            Ok(Event::Progress(job, Progress::Notice(news))) => {
                ledger.terminal.progress(&job, &news, true)
            }
            Ok(Event::Progress(job, Progress::Status(news))) => {
                ledger.terminal.progress(&job, &news, false)
            }
            Ok(Event::Judged(index, results)) => {
                ledger.enter(index, results);
                unsaved = true;
            }
            Ok(Event::ExecutablesDigest(digest)) => {
                ledger.run.executables_digest = Some(digest);
                unsaved = true;
            }
            Ok(Event::SourceDigest(digest)) => {
                ledger.run.source_digest = Some(digest);
                unsaved = true;
            }
            Ok(Event::Note(note)) => {
                ledger.note(note);
                unsaved = true;
            }
            Ok(Event::RunFailed(name, fault, exit_code)) => ledger.fail(name, fault, exit_code),
            Ok(Event::End) | Err(RecvTimeoutError::Disconnected) => return ledger.close(),
            Err(RecvTimeoutError::Timeout) => {}
        }
        ledger.terminal.heartbeat();
        if unsaved && Instant::now() >= next_save {
            // A report of many checks is slow to write, so it is written less often.
            let began = Instant::now();
            ledger.save();
            unsaved = false;
            next_save = Instant::now() + SAVE_EVERY.max(5 * began.elapsed());
        }
    }
}
