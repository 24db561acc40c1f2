//! Everything that the main commands print, so that a change to it is seen in review.
//! `UPDATE_EXPECTED=1` writes the files in `tests/expected` anew.

use crate::support::{Outcome, Project, repo};

#[track_caller]
pub fn prints(project: &Project, outcome: &Outcome, name: &str) {
    let said = outcome.said().replace(&project.dir.display().to_string(), "/project");
    let file = repo(&format!("tests/expected/{name}.txt"));
    if std::env::var_os("UPDATE_EXPECTED").is_some() {
        std::fs::write(&file, &said).unwrap();
    }
    assert!(said == std::fs::read_to_string(&file).unwrap(), "{name} now prints:\n{said}");
}

/// The built-in suite, with one expectation that does not hold.
fn with_a_failure() -> Project {
    let project = Project::built_in();
    project.edit("probegate.yaml", "ranges: 2", "ranges: 3");
    project
}

#[test]
fn a_green_run() {
    let project = Project::built_in();
    prints(&project, &project.run("--recorded").exits(0), "run-green");
}

#[test]
fn a_red_run_and_its_replay() {
    let project = with_a_failure();
    prints(&project, &project.run("--recorded --only '*/disjoint'").exits(1), "run-red");
    prints(&project, &project.probegate("replay out").exits(1), "replay");
}

#[test]
fn a_plan() {
    let project = Project::built_in();
    prints(&project, &project.probegate("plan --only '*7.2/{matmul,ruff}'").exits(0), "plan");
}

#[test]
fn a_kernel_report() {
    let project = Project::built_in();
    let report = project.probegate("trace probes/recorded/rocm-7.2/matmul --region probe_region");
    prints(&project, &report.exits(0), "trace");
}

#[test]
fn a_comparison() {
    let project = with_a_failure();
    project.run("--recorded --only '*/disjoint'").exits(1);
    project.edit("probegate.yaml", "ranges: 3", "ranges: 2");
    project.run_to("mended", "run --recorded --only '*/disjoint'").exits(0);
    prints(&project, &project.probegate("compare mended out").exits(1), "compare");
}

#[test]
fn a_merge_with_a_missing_shard() {
    let project = Project::built_in();
    project.run("--recorded --only '*/matmul' --shard 1/2").exits(0);
    prints(&project, &project.run_to("merged", "merge out").exits(4), "merge");
}

#[test]
fn a_suite_with_a_typo() {
    let project = Project::plain("gates:\n  lint: { run: [ruff], timout: 5m }");
    prints(&project, &project.probegate("plan").exits(2), "typo");
}
