//! Defines the choices of `--runtime`. `run.json` keeps the choice, and `backend` picks a back end
//! by it.

use serde::{Deserialize, Serialize};

/// How the targets that have an image are run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    /// Any engine with Docker's API, Podman too
    #[default]
    Docker,
    /// Apptainer, which needs no daemon and no root
    Apptainer,
    /// This machine already is the image, as in a pod
    Host,
}

impl Runtime {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// The runtime for running a job of this run again. Only the user can say that the machine which
    /// does so is the image, so `host` is not inherited.
    pub fn for_a_rerun(self) -> Self {
        if self == Self::Host { Self::default() } else { self }
    }
}
