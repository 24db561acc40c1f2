//! `probegate plan`, and how a run keeps to its plan.

use crate::contract::case::{Backend, Case};
use crate::support::{Outcome, Project, lacks};

#[test]
fn a_run_has_exactly_the_checks_of_its_plan() {
    let project = Project::built_in();
    let plan = project.probegate("plan --recorded --format json").exits(0).json();
    let planned: Vec<_> = plan["jobs"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|job| job["checks"].as_array().unwrap())
        .collect();
    assert_eq!(
        project.run("--recorded").checks().iter().map(|check| &check["id"]).collect::<Vec<_>>(),
        planned
    );
}

#[test]
fn a_plan_shows_the_command_of_a_job_on_the_image_that_is_named() {
    let project = Project::built_in();
    project
        .probegate("plan --only '*7.2/matmul' --image rocm-7.2=mine")
        .exits(0)
        .says("--device /dev/kfd")
        .says("image=mine")
        .says("profiler: rocprofv3 ");
}

#[test]
fn a_plans_command_is_the_script_that_repro_prints() {
    let mut case = Case::small(Backend::Host);
    case.prepare("echo 7 >status");
    case.gate("g", "exit $(cat status)");
    case.run("").exits(1);
    let printed = case.probegate("repro ../out t/g --print").exits(0).stdout;
    let plan = case.probegate("plan --format json").exits(0).json();
    let command = plan["jobs"][1]["command"].as_str().unwrap();
    assert_eq!(command, printed.trim_end());
    Outcome::new(case.program("sh").args(["-c", command]).output().unwrap(), None).exits(7);
    let text = case.probegate("plan").exits(0).says("-c … probegate sh -e g.sh").stdout;
    lacks(&text, "_PG_");
}

#[test]
fn a_plan_refuses_an_image_for_an_unknown_target() {
    let project = Project::built_in();
    project.probegate("plan --image rocm-7=mine").exits(2).says("did you mean `rocm-7.2`?");
}

#[test]
fn a_plan_of_the_prerelease_suite_shows_its_profiler_flags() {
    let project = Project::built_in();
    project
        .probegate("plan prerelease.yaml --image mine")
        .exits(0)
        .says("--att-resource-mode code-object");
}

#[test]
fn a_plan_that_selects_nothing_is_red() {
    let project = Project::built_in();
    project.probegate("plan --only nothing").exits(4);
}

#[test]
fn a_run_with_nothing_to_do_is_red() {
    for (jobs, why) in [
        ("", "the suite has no probe or gate"),
        ("gates: { g: { run: [x], unproven: why, skip: why } }", "all skipped"),
    ] {
        Project::plain(jobs).run("").exits(4).has("probegate/run/selection", "error unproved", why);
    }
}
