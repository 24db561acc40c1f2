//! When a step must be stopped, and how long it gets to end by itself.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::outcome::Fault;
use crate::store::Ending;

/// Between TERM and KILL. Stopping, with the evidence copied out, must fit in CI's ten seconds.
const GRACE: Duration = Duration::from_secs(3);
/// The same at a probe's timeout, when nothing presses and the profiler has a trace to write.
const PROFILER_GRACE: Duration = Duration::from_secs(10);

pub struct Deadline {
    pub timeout: Duration,
    pub profiled: bool,
    pub cancel: CancellationToken,
    pub hung: CancellationToken,
}

impl Deadline {
    /// Resolves to how the step will have ended, and how long it gets between TERM and KILL.
    pub(super) async fn passed(&self) -> (Result<Ending, Fault>, Duration) {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => (Err(Fault::interrupted()), GRACE),
            () = self.hung.cancelled() => (Ok(Ending::HungAfterAbort), GRACE),
            () = tokio::time::sleep(self.timeout) => {
                (Ok(Ending::Timeout), if self.profiled { PROFILER_GRACE } else { GRACE })
            }
        }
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
