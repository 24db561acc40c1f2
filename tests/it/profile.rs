//! `probegate profile`.

use crate::support::images::ROCM;
use crate::support::{Outcome, Place, Project, has, lacks};

fn in_a_container() -> Project {
    Project::with_target(Place::Docker, "env: { CAPTURE: unsynced }", "")
}

fn profile(project: &Project, flags: &str) -> Outcome {
    project.finish(project.spawn(&format!("profile --out out {flags} -- echo 1.10 '{{a}}'")), "out")
}

#[test]
#[ignore = "needs Docker"]
fn profile_prints_a_kernel_report_and_keeps_its_evidence() {
    let project = in_a_container();
    let text = profile(&project, "--region probe_region --pmc SQ_WAVES").exits(0).stdout;
    assert!(text.starts_with("rocprofv3 kernel profile (region 'probe_region' (1 of 5)"), "{text}");
    has(&text, "SQ_WAVES = 16384");
    lacks(&text, "GREEN");
    assert_eq!(project.read("out/t/profile/stdout.log"), "1.10 {a}\n");
    project.probegate("replay out").exits(0);
}

#[test]
#[ignore = "needs Docker"]
fn what_a_profiled_command_builds_reaches_no_later_run() {
    let keys = "env: { CAPTURE: unsynced }, caches: { b: build }";
    let gate = "gates: { g: { run: [ls, build], unproven: why } }";
    let project = Project::with_target(Place::Docker, keys, gate);
    project.finish(project.spawn("profile --out out -- touch build/odd"), "out").exits(0);
    project.run("").exits(0);
    assert_eq!(project.read("out/t/g/stdout.log"), "");
}

#[test]
#[ignore = "needs Docker"]
fn profile_counts_only_the_selected_launches() {
    let project = in_a_container();
    for (flag, wanted) in
        [("--kernel-iteration 4", &[5][..]), ("--kernel-iteration-range 2-3", &[2, 3])]
    {
        let report =
            profile(&project, &format!("--target t --pmc A,B --kernel Cijk_ {flag} --format json"))
                .exits(0)
                .json();
        let counted = report["dispatches"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["counters"]["B"] == 16384.0);
        let counted: std::collections::BTreeSet<_> =
            counted.map(|row| row["dispatch_id"].as_u64().unwrap()).collect();
        assert_eq!(Vec::from_iter(counted), wanted);
    }
}

#[test]
#[ignore = "needs Docker"]
fn profile_fails_if_its_region_is_not_in_the_trace() {
    let project = in_a_container();
    profile(&project, "--region nowhere").exits(1).says("not found in the marker trace");
}

#[test]
#[ignore = "needs Docker"]
fn profile_on_a_named_image_gets_nothing_from_the_suites_target() {
    let project = in_a_container();
    profile(&project, &format!("--image {}", *ROCM)).exits(1).has(
        "image/profile/trace",
        "error workload",
        "no trace",
    );
}

#[test]
#[ignore = "needs Docker"]
fn profile_refuses_an_unknown_target() {
    let project = in_a_container();
    profile(&project, "--target u").exits(2).says("did you mean `t`?");
}

#[test]
fn profile_refuses_launches_that_rocprofv3_would_misread() {
    let refused = |flags: &str| {
        Project::new().probegate(&format!("profile --image i --pmc A {flags} -- x")).exits(2)
    };
    refused("--kernel-iteration 1 --kernel-iteration-range 2-4").says("cannot be used with");
    refused("--kernel-iteration-range [2,4]").says("`2-4`").says("`2,4`");
    refused("--kernel-iteration-range 4-2").says("backwards");
    refused("--kernel-iteration 0").says("--kernel-iteration");
}
