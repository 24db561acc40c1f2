//! The state that all of a run's Docker targets share. It connects to the `engine` the first time
//! that one of them needs it.

use std::cell::Cell;

use tokio::sync::OnceCell;

use super::engine::Engine;
use crate::outcome::Fault;

#[derive(Default)]
pub struct Docker {
    pub(super) engine: OnceCell<Engine>,
    /// How many images the engine has been asked to commit, and has not yet named.
    pub(super) commits: Cell<usize>,
}

impl Docker {
    pub(super) async fn engine(&self) -> Result<Engine, Fault> {
        self.engine.get_or_try_init(Engine::connect).await.cloned()
    }
}
