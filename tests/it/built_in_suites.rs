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
    add_the_wheel(&mut project);
    project
}

fn add_the_wheel(project: &mut Project) {
    project.write(format!("{WHEEL}/lib/libamdhip64.so.7"), "");
    project.write(format!("{WHEEL}/lib/libamdhip64.so.7.18"), "");
    let site = project.aside.join("site");
    project.set("PYTHONPATH", utf8(&site));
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

#[test]
#[ignore = "needs Python and ruff"]
fn the_default_suite_takes_a_candidate_of_any_release_and_repairs_it() {
    let mut project = Project::built_in();
    add_the_wheel(&mut project);
    project.write(format!("{WHEEL}/.info/version"), "10.2.0");
    let flags = "--runtime host --only 'rocm-7.2/{links,ruff}' --image rocm-7.2=candidate";
    let run = project.run(&format!("{flags} --set ROCM=10.2")).exits(0);
    run.has("rocm-7.2/links/junit.links.unrepaired", "xfail", "prepare added 1");
    project.probegate("plan --only '*/smoke' --set ARCH=gfx950").exits(0).says("smoke.py gfx950");
}
