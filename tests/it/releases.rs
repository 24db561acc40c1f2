//! Jobs that apply only from some ROCm release on, and where a release keeps its version.

use crate::support::{Project, lacks, utf8};

const GATES: &str = "gates:
  old: { run: ['true'], unproven: why }
  new: { run: ['false'], since: 7.10, unproven: why }";

/// A host target that declares no release, and has this one.
fn with_rocm(version: &str) -> Project {
    install_rocm(Project::plain(GATES), version)
}

fn declaring(release: &str, version: &str) -> Project {
    install_rocm(
        Project::plain_with_target(&format!("host: true, rocm: {release}"), GATES),
        version,
    )
}

fn install_rocm(mut project: Project, version: &str) -> Project {
    project.write("../aside/rocm/.info/version", version);
    project.set("ROCM_PATH", utf8(&project.aside.join("rocm")));
    project
}

#[test]
fn a_job_is_skipped_before_its_release() {
    let project = with_rocm("7.2.0-43\n");
    let reason = "it applies from ROCm 7.10, and this target has 7.2.0-43";
    let ran =
        project.run("").exits(0).has("t/new/exit", "skip", reason).says("note: skipped: t/new");
    assert_eq!(project.run_to("again", "replay out").verdicts(), ran.verdicts());
    project.set_key("gates/new/since", "7.2");
    project
        .run_to("again", "replay out --suite probegate.yaml")
        .exits(4)
        .says("that run skipped the job");
}

#[test]
fn a_job_must_pass_from_its_release_on() {
    for version in ["7.10.0", "7.13.0a20260430", "10.0.0"] {
        with_rocm(version).run("").exits(1).has("t/new/exit", "fail workload", "saw exit 1");
    }
}

#[test]
fn an_unknown_release_skips_nothing() {
    with_rocm("nightly").run("").exits(4).has("t/new/exit", "error unproved", "we found `nightly`");
    Project::plain(GATES).run("").exits(4).has("t/new/exit", "error unproved", "set ROCM_PATH");
}

#[test]
fn since_must_name_a_release() {
    Project::plain("gates: { g: { run: ['true'], since: new, unproven: why } }")
        .run("")
        .exits(2)
        .says("`new` is not a release");
}

#[test]
fn a_run_in_which_no_job_applies_is_red_but_one_shard_of_it_is_not() {
    let project = with_rocm("7.2.0");
    project.run("--only t/new").exits(4).has(
        "probegate/run/selection",
        "error unproved",
        "all skipped",
    );
    project.run_to("again", "replay out").exits(4);
    project.run_to("../aside/s1", "run --only t/new --shard 1/1").exits(0);
    project.run_to("merged", "merge ../aside/s1").exits(4).says("all skipped");
}

#[test]
fn a_declared_release_skips_in_the_plan_only_what_it_rules_out() {
    declaring("7.2", "7.2.0")
        .probegate("plan")
        .exits(0)
        .says("skipped: it applies from ROCm 7.10, and this target has 7.2");
    let project = declaring("7", "7.2.0");
    lacks(&project.probegate("plan").stdout, "skipped");
    project.run("").exits(0).has("t/new/exit", "skip", "7.2.0");
}

#[test]
fn the_version_is_found_under_core_in_a_wheel_and_beside_the_profiler() {
    for folder in ["rocm/core", "site/_rocm_sdk_core", "tools"] {
        let mut project = Project::plain_with_target(
            "host: true, rocm: 10.0",
            "gates: { g: { run: ['true'], unproven: why } }",
        );
        project.write(format!("../aside/{folder}/.info/version"), "10.0.1\n");
        project.sh(
            "cd ../aside; mkdir -p tools/bin site/_rocm_sdk_core; cp /bin/true tools/bin/rocprofv3",
        );
        let aside = utf8(&project.aside).to_owned();
        project.set("ROCM_PATH", &format!("{aside}/rocm"));
        project.set("PYTHONPATH", &format!("{aside}/site"));
        project.set("PATH", &format!("{aside}/tools/bin:{}", std::env::var("PATH").unwrap()));
        project.run("").exits(0).has("t/setup/rocm", "pass", "ROCm 10.0.1");
    }
}
