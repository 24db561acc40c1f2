//! Says where a job's evidence goes, and within which limits. `execute` makes a [`Destination`] for
//! each attempt, and `logs` and `keep` write to it.

use std::sync::Arc;

use crate::secrets::{Originals, Secrets};
use crate::store::JobFolder;
use crate::suite::Limits;

/// A function that is given a log's name and its new lines as they come, with no secret in them.
pub type Follow = Arc<dyn Fn(&str, &[u8]) + Send + Sync>;

/// Where a job's evidence goes.
#[derive(Clone)]
pub struct Destination {
    pub folder: JobFolder,
    pub secrets: Secrets,
    /// The files that held a secret, as the job wrote them.
    pub originals: Originals,
    pub limits: Limits,
    pub follow: Option<Follow>,
}
