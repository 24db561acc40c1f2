//! The built-in suites, on a candidate whose ROCm is laid out as pip installs it.

use serde_json::json;

use crate::support::{Project, has, utf8};

const WHEEL: &str = "../aside/site/_rocm_sdk_core";

/// The suite with one target, this machine, on which Python finds ROCm's package.
fn on_a_pip_candidate(suite: &str) -> Project {
    let mut project = Project::built_in();
    project.write("probegate.yaml", project.read(suite));
    let prepare = json!({ "run": ["sh", "probes/links.sh", "add"] });
    project.set_key("targets", json!({ "t": { "host": true, "prepare": prepare } }));
    project.set_key("probes", json!({}));
    project.write(format!("{WHEEL}/lib/libamdhip64.so.7"), "");
    project.write(format!("{WHEEL}/lib/libamdhip64.so.7.18"), "");
    let site = project.aside.join("site");
    project.set("PYTHONPATH", utf8(&site));
    project
}

#[test]
#[ignore = "needs Python"]
fn a_repair_of_the_candidate_is_an_expected_failure_in_every_run() {
    for suite in ["conformance.yaml", "prerelease.yaml"] {
        let project = on_a_pip_candidate(suite);
        // The second run finds the links that the first one left on this machine.
        for _ in 0..2 {
            let run = project.run("--only t/links").exits(0);
            run.has("t/links/junit.links.unrepaired", "xfail", "prepare added 1 libNAME.so links");
            has(&project.read("out/summary.md"), "1 failed as expected");
        }
        assert!(project.dir.join(WHEEL).join("lib/libamdhip64.so").exists());
    }
}

#[test]
#[ignore = "needs Python"]
fn a_candidate_that_needs_no_repair_has_no_expected_failure() {
    let project = on_a_pip_candidate("conformance.yaml");
    project.write(format!("{WHEEL}/lib/libamdhip64.so"), "");
    project.run("--only t/links").exits(0).has("t/links/junit.links.unrepaired", "skip", "");
}
