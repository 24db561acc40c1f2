//! The state that all of a run's Docker targets share. It connects to the `engine` the first time
//! that one of them needs it.

use std::cell::{Cell, RefCell};

use tokio::sync::OnceCell;

use super::container::EngineContainer;
use super::engine::Engine;
use crate::outcome::Fault;

#[derive(Default)]
pub struct Docker {
    pub(super) engine: OnceCell<Engine>,
    /// How many images the engine has been asked to commit, and has not yet named.
    pub(super) commits: Cell<usize>,
    pub(super) removals: RefCell<Vec<tokio::task::JoinHandle<()>>>,
}

impl Docker {
    pub(super) async fn engine(&self) -> Result<Engine, Fault> {
        self.engine.get_or_try_init(Engine::connect).await.cloned()
    }

    /// The run's last sweep waits for this, and tries again if it failed.
    pub(super) fn remove_meanwhile(&self, container: EngineContainer) {
        let removal = async move { drop(container.remove().await) };
        self.removals.borrow_mut().push(tokio::spawn(removal));
    }
}
