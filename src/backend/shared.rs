//! What all the targets of one run share. `execute` makes it when a run starts, and gives it to
//! each target's back end.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Site;
use super::state::{State, Storage};
use crate::outcome::Fault;
use crate::secrets::Secrets;
use crate::source::Snapshot;

pub struct Shared {
    pub site: Site,
    pub secrets: Secrets,
    pub cancel: CancellationToken,
    pub snapshot: Arc<Snapshot>,
    /// A private folder, which is removed when the run ends.
    pub scratch: PathBuf,
    pub storage: Storage,
    /// The states that the run's targets hold. They are closed when it ends.
    pub states: RefCell<Vec<Arc<State>>>,
    /// No two jobs run at once.
    pub is_serial: bool,
}

impl Shared {
    pub fn uninterrupted(&self) -> Result<(), Fault> {
        if self.cancel.is_cancelled() { Err(Fault::interrupted()) } else { Ok(()) }
    }

    pub async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        self.cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(Fault::interrupted()))
    }
}

/// Runs slow work on a thread of its own, where it cannot delay a timeout.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Fault> {
    tokio::task::spawn_blocking(work).await.map_err(Fault::internal)
}
