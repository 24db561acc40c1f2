//! The signals that stop a run, turned into a cancellation.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::outcome::Fault;

#[derive(Clone, Default)]
pub struct Signals {
    pub cancel: CancellationToken,
    first: Arc<OnceLock<(&'static str, u8)>>,
}

/// Under `nohup`, a closed terminal must not stop the run.
fn ignores_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & 1 != 0)
}

impl Signals {
    pub fn listen() -> Result<Self, Fault> {
        let signals = Self::default();
        let hangup = (!ignores_hangup()).then_some((SignalKind::hangup(), "SIGHUP"));
        let others = [
            (SignalKind::interrupt(), "SIGINT"),
            (SignalKind::quit(), "SIGQUIT"),
            (SignalKind::terminate(), "SIGTERM"),
        ];
        for (kind, name) in others.into_iter().chain(hangup) {
            let mut stream = signal(kind).map_err(Fault::runner)?;
            let signals = signals.clone();
            tokio::spawn(async move {
                stream.recv().await;
                tracing::info!("caught {name}");
                signals.first.get_or_init(|| (name, 128 + kind.as_raw_value() as u8));
                signals.cancel.cancel();
            });
        }
        Ok(signals)
    }

    /// The first signal's name, and the exit code for it.
    pub fn caught(&self) -> Option<(&'static str, u8)> {
        self.first.get().copied()
    }

    /// Waits for `work`, but once there is a signal, for no more than `time`.
    pub async fn within<T>(&self, time: Duration, work: impl Future<Output = T>) -> Option<T> {
        let overdue = async {
            self.cancel.cancelled().await;
            tokio::time::sleep(time).await;
        };
        tokio::select! { done = work => Some(done), () = overdue => None }
    }
}
