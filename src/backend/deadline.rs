//! Decides when a step must be stopped, with which signals, and how long it then gets to end by
//! itself. `execute` makes a [`Deadline`] for each step, and the back end that runs the step obeys
//! it.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::outcome::Fault;
use crate::store::Ending;

/// Between TERM and KILL. Stopping, with the evidence copied out, must fit in CI's ten seconds.
const GRACE: Duration = Duration::from_secs(3);
/// The same at a probe's timeout, when nothing presses and the profiler has a trace to write.
const PROFILER_GRACE: Duration = Duration::from_secs(10);

/// Between INT and TERM. pytest answers INT with its report and the place where it hung.
const INTERRUPT_GRACE: Duration = Duration::from_secs(5);

/// A signal that asks a step to end.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum StopSignal {
    Int,
    Term,
}

/// One signal for all of a step's processes, and how long they then get.
pub struct Request {
    pub signal: StopSignal,
    pub grace: Duration,
}

/// How to stop a step that is overdue.
pub struct Stop {
    /// How it will have ended.
    pub ending: Result<Ending, Fault>,
    /// The signals to send in turn until the step is gone. KILL follows the last.
    pub requests: Vec<Request>,
}

pub struct Deadline {
    pub timeout: Duration,
    pub profiled: bool,
    pub cancel: CancellationToken,
    pub hung: CancellationToken,
}

impl Deadline {
    /// Resolves when the step must be stopped.
    pub(super) async fn passed(&self) -> Stop {
        let ending = tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(Fault::interrupted()),
            () = self.hung.cancelled() => Ok(Ending::HungAfterAbort),
            () = tokio::time::sleep(self.timeout) => Ok(Ending::Timeout),
        };
        let term = |grace| Request { signal: StopSignal::Term, grace };
        let requests = match ending {
            // A second signal would kill a profiler that is writing its trace.
            Ok(Ending::Timeout) if self.profiled => vec![term(PROFILER_GRACE)],
            Ok(Ending::Timeout) => {
                vec![Request { signal: StopSignal::Int, grace: INTERRUPT_GRACE }, term(GRACE)]
            }
            _ => vec![term(GRACE)],
        };
        Stop { ending, requests }
    }

    /// Waits out a grace period, which a signal cuts short.
    pub(super) async fn grace(&self, period: Duration) {
        let interrupted = async {
            self.cancel.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let _ = tokio::time::timeout(period, interrupted).await;
    }
}
