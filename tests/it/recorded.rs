//! `run --recorded`, on the suites that `init` writes.

use serde_json::json;

use crate::support::{Project, has};

#[test]
fn the_built_in_suite_is_green_on_its_recordings_and_every_report_says_recorded() {
    let mut project = Project::built_in();
    project.set("DOCKER_HOST", "unix:///nowhere");
    let run = project.run("--recorded").exits(0).says("[recorded]");
    assert_eq!(run.run["schema"], 3);
    assert_eq!(run.run["evidence"], "recorded");
    for id in [
        "rocm-6.4/matmul/scoped",
        "rocm-7.2/graph/kernel.randn",
        "rocm-7.2/two-processes/processes",
    ] {
        has(run.check(id)["control"].as_str().unwrap(), "failed, as it must");
    }
    assert!(run.checks().iter().all(|check| check["status"] == "pass"));
    has(&run.run["left_out"].to_string(), "rocm-7.2/ruff/exit");
    for report in ["junit.xml", "summary.md", "report.html"] {
        has(&project.read(&format!("out/{report}")), "these are recordings");
    }
    assert_eq!(project.read("out/suite.yaml"), project.read("probegate.yaml"));
}

#[test]
fn a_missing_recording_is_an_error() {
    let project = Project::built_in();
    project.sh("rm -r probes/recorded/rocm-6.4/graph");
    project.run("--recorded").exits(4).has(
        "rocm-6.4/graph/trace",
        "error unproved",
        "rocm-6.4/graph is missing",
    );
}

#[test]
fn a_target_with_no_recordings_is_an_error() {
    let project = Project::built_in();
    project.remove_key("targets/rocm-7.2/recorded");
    project.run("--recorded").exits(4).has(
        "rocm-7.2/matmul/scoped",
        "error unproved",
        "has no recordings",
    );
}

#[test]
fn a_selection_that_recordings_cannot_decide_is_an_error() {
    let project = Project::built_in();
    project.run("--recorded --only '*/ruff'").exits(4).has(
        "probegate/run/selection",
        "error unproved",
        "can decide none",
    );
}

#[test]
fn an_exception_replaces_expectations_check_by_check() {
    let project = Project::built_in();
    let exception =
        json!({ "dispatches": 9, "kernels": { "gemm": { "match": "Cijk_", "inside": 5 } } });
    project.set_key("probes/matmul/per_target/rocm-6.4/expect", exception);
    let run = project
        .run("--recorded")
        .exits(1)
        .has("rocm-6.4/matmul/kernel.randn", "pass", "")
        .has("rocm-6.4/matmul/ranges", "pass", "");
    assert_eq!(run.red(), ["rocm-6.4/matmul/dispatches", "rocm-6.4/matmul/kernel.gemm"]);
}

#[test]
fn an_xfail_that_passes_is_red_and_still_shows_its_control() {
    let project = Project::built_in();
    project.set_key("probes/matmul/xfail/ranges", "why");
    let id = "rocm-7.2/matmul/ranges";
    let run = project.run("--recorded").exits(1).has(id, "fail workload", "but it passed");
    has(run.check(id)["control"].as_str().unwrap(), "failed, as it must");
}

#[test]
fn the_conformance_suite_passes_on_its_recordings() {
    let project = Project::built_in();
    let ran = project.run("conformance.yaml --recorded").exits(0);
    let probes = |target: &str| {
        let ids = ran
            .checks()
            .iter()
            .filter(|check| check["status"] == "pass")
            .map(|check| check["id"].as_str().unwrap());
        ids.filter(|id| id.starts_with(target) && id.ends_with("/trace")).count()
    };
    assert!(probes("rocm-6.4") >= 12 && probes("rocm-7.2") >= 12);
}

#[test]
fn the_conformance_suite_fails_on_a_wrong_recording() {
    let project = Project::built_in();
    project.sh("cd probes/recorded/conformance/rocm-7.2; rm -r queued; cp -R basic queued");
    project.run("conformance.yaml --recorded").exits(1).says("rocm-7.2/queued");
}
