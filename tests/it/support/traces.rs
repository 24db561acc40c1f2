//! Copies of real traces, which a test changes with a shell script.

use std::path::Path;

use super::{Outcome, Project, repo};

/// A real trace's CSV files, after the script `edit` has run among them. In that script, `$M`, `$K`
/// and `$H` name the marker, kernel and HIP files.
pub fn edited_copy(real: &Path, edit: &str) -> Project {
    let project = Project::new();
    let names = "M=$(echo *marker*) K=$(echo *kernel*) H=$(echo *hip*)";
    project.sh(&format!("cp '{}'/*.csv .; chmod u+w *; {names}\n{edit}", real.display()));
    project
}

/// As [`edited_copy`], of a folder in `probes/recorded`.
pub fn edited_recording(recording: &str, edit: &str) -> Project {
    edited_copy(&repo("probes/recorded").join(recording), edit)
}

/// Runs `probegate trace` on an edited recording, for the region `probe_region`.
pub fn trace(recording: &str, edit: &str) -> Outcome {
    edited_recording(recording, edit).probegate("trace . --region probe_region")
}
