//! Listens for the signals that stop a run. The first one cancels a token that every running step
//! watches, and decides the exit code.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::outcome::Fault;

#[derive(Clone, Default)]
pub struct Signals {
    pub cancel: CancellationToken,
    first: Arc<OnceLock<CaughtSignal>>,
}

#[derive(Clone, Copy)]
pub struct CaughtSignal {
    pub name: &'static str,
    pub exit_code: u8,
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
        let mut stopping = vec![
            (SignalKind::interrupt(), "SIGINT"),
            (SignalKind::quit(), "SIGQUIT"),
            (SignalKind::terminate(), "SIGTERM"),
        ];
        if !ignores_hangup() {
            stopping.push((SignalKind::hangup(), "SIGHUP"));
        }
        for (kind, name) in stopping {
            let mut stream = signal(kind).map_err(Fault::runner)?;
            let signals = signals.clone();
            tokio::spawn(async move {
                stream.recv().await;
                tracing::info!("caught {name}");
                let exit_code = 128 + kind.as_raw_value() as u8;
                signals.first.get_or_init(|| CaughtSignal { name, exit_code });
                signals.cancel.cancel();
            });
        }
        Ok(signals)
    }

    /// The first signal that came, if any did.
    pub fn caught(&self) -> Option<CaughtSignal> {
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
