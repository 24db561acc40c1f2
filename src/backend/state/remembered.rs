//! Keeps how each step ended that tests only the target's image, so that a later run need not start
//! a container to see the same again.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::State;
use crate::store::Role;

#[derive(Clone, Serialize, Deserialize)]
pub struct Remembered {
    /// A digest of all that the step depends on.
    pub key: String,
    /// When it ran.
    pub time: String,
    /// The text of each file that it left, by its path in the job's folder.
    pub files: BTreeMap<String, String>,
}

impl State {
    pub fn recall(&self, role: Role, key: &str) -> Option<Remembered> {
        self.record().remembered.get(&role.to_string()).filter(|it| it.key == key).cloned()
    }

    pub fn remember(&self, role: Role, step: Remembered) -> io::Result<()> {
        let mut record = self.record();
        record.remembered.insert(role.to_string(), step);
        record.write(self.folder())
    }
}
