//! The fields at the top of `job.json` that repeat what its steps say.
//!
//! Earlier releases stored these results only here. So they are still written, for programs that
//! read them, and are moved into the steps when such a record is read.

use serde::{Deserialize, Serialize};

use super::step::WorkspaceRecord;
use super::{Ending, Record, Role};

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub ending: Option<Ending>,
    pub unprofiled: Option<Ending>,
    pub canaries: Vec<Ending>,
    /// The logs that lack a part.
    pub capped: Vec<String>,
    #[serde(flatten)]
    workspace: WorkspaceRecord,
}

impl Summary {
    pub fn of(record: &Record) -> Self {
        let partial_logs = record.steps.iter().flat_map(|step| {
            step.partial_logs.iter().filter_map(|&kind| step.file(kind).map(str::to_owned))
        });
        let main = record.main().map(|step| step.workspace.clone()).unwrap_or_default();
        let prepared = record.step(Role::Prepare).is_some_and(|step| step.workspace.prepared);
        Self {
            ending: record.main().and_then(|step| step.ending),
            unprofiled: record.ending(Role::Unprofiled),
            canaries: (1..).map_while(|number| record.ending(Role::Canary(number))).collect(),
            capped: partial_logs.collect(),
            workspace: WorkspaceRecord { prepared, ..main },
        }
    }

    pub fn move_into_steps(self, record: &mut Record) {
        for step in &mut record.steps {
            match step.role {
                Role::Main => step.workspace = self.workspace.clone(),
                Role::Prepare => step.workspace.prepared = self.workspace.prepared,
                _ => {}
            }
        }
    }
}
