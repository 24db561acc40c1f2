//! SIGINT and SIGTERM, turned into a cancellation.

use std::sync::{Arc, OnceLock};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct Signals {
    pub cancel: CancellationToken,
    first: Arc<OnceLock<(&'static str, u8)>>,
}

impl Signals {
    pub fn listen() -> std::io::Result<Self> {
        let signals = Self::default();
        for (kind, name, code) in
            [(SignalKind::interrupt(), "SIGINT", 130), (SignalKind::terminate(), "SIGTERM", 143)]
        {
            let (mut stream, signals) = (signal(kind)?, signals.clone());
            tokio::spawn(async move {
                stream.recv().await;
                signals.first.get_or_init(|| (name, code));
                signals.cancel.cancel();
            });
        }
        Ok(signals)
    }

    /// The first signal's name, and the exit code for it.
    pub fn caught(&self) -> Option<(&'static str, u8)> {
        self.first.get().copied()
    }
}
