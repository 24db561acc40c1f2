//! Bounds on a kernel's resources and time, and on the number of GPUs that a probe uses.

use crate::support::{Outcome, Probe, Project, has, lacks};

/// Its one kernel inside the region has 4 VGPRs and 16 SGPRs, and takes 119.363362 ms.
const BASIC: &str = "EMULATED: hip-7.2/basic";

fn probe(env: &str, expect: &str) -> Project {
    Probe::with_env(env).keys(&format!("region: probe_region, expect: {{ {expect} }}")).project()
}

fn kernel(env: &str, bounds: &str) -> Outcome {
    probe(env, &format!("kernels: {{ k: {{ match: in_a, {bounds} }} }}")).run("")
}

fn control(ran: &Outcome, id: &str) -> String {
    ran.check(id)["control"].as_str().unwrap().to_owned()
}

#[test]
fn each_bound_on_a_kernel_passes_at_its_edge_and_has_a_control() {
    let bounds = "vgpr: { max: 4 }, sgpr: { min: 16 }, lds: 0, scratch: 0, median: { min: 119ms, max: 119.363362 ms }";
    let project = probe(BASIC, &format!("kernels: {{ k: {{ match: in_a, {bounds} }} }}"));
    let ran = project.run("").exits(0).has(
        "t/p/kernel.k",
        "pass",
        "vgpr 4, sgpr 16, lds 0, scratch 0, median 119.363 ms",
    );
    for change in [
        "vgpr pushed to 5",
        "sgpr pushed to 15",
        "lds pushed to 1",
        "scratch pushed to 1",
        "to 118999999 ns",
        "to 119363363 ns",
    ] {
        has(&control(&ran, "t/p/kernel.k"), change);
    }
    let measured = &ran.run["jobs"][1]["measurements"];
    assert_eq!(measured["kernel.k.vgpr"], 4.0);
    assert_eq!(measured["kernel.k.median_ns"], 119_363_362.0);
    assert_eq!(measured["region.total_ns"], 119_363_362.0);
}

#[test]
fn each_bound_on_a_kernel_fails_just_past_its_edge() {
    for (bounds, seen) in [
        ("vgpr: { max: 3 }", "expected vgpr to be at most 3, saw 4"),
        ("inside: 1, sgpr: { min: 17 }", "expected sgpr to be at least 17, saw 16"),
        ("lds: 1, scratch: 1", "expected lds to be 1, saw 0 in in_a; expected scratch to be 1"),
        ("median: { max: 119363361ns }", "median time"),
        ("inside: 2, vgpr: 4", "expected 2 dispatches inside"),
    ] {
        kernel(BASIC, bounds).exits(1).has("t/p/kernel.k", "fail workload", seen);
    }
}

#[test]
fn bounds_apply_inside_the_region_alone() {
    let every_kernel =
        "kernels: { k: { match: '.', median: { min: 119363362ns, max: 119363363ns } } }";
    probe(BASIC, every_kernel).run("").exits(0);
    let outside = "kernels: { k: { match: out_a, outside: 1, scratch: 0 } }";
    probe(BASIC, outside).run("").exits(4).has(
        "t/p/kernel.k",
        "error unproved",
        "no such dispatch is inside",
    );
}

#[test]
fn a_bound_on_registers_that_the_trace_lacks_is_unproved() {
    probe(
        "LINE: '6.4', CAPTURE: matmul",
        "kernels: { k: { match: Cijk_, inside: 1, vgpr: { max: 128 } } }",
    )
    .run("")
    .exits(4)
    .has("t/p/kernel.k", "error unproved", "lacks its `vgpr`");
}

#[test]
fn a_bound_on_a_time_that_the_trace_lacks_is_unproved() {
    let reversed = r#"EDIT_TRACE: "sed -i -E '/in_a/s/,([0-9]{10,}),([0-9]{10,}),/,\\2,\\1,/' */*kernel_trace.csv""#;
    kernel(&format!("{BASIC}, {reversed}"), "inside: 1, median: { max: 9s }")
        .exits(4)
        .says("lacks its time");
}

#[test]
fn a_bound_that_cannot_fail_is_unproved() {
    kernel(BASIC, "vgpr: { min: 0 }").exits(4).says("cannot fail");
}

#[test]
fn a_bound_on_gpus_is_unproved_if_the_trace_does_not_list_them() {
    let no_agents = format!("{BASIC}, EDIT_TRACE: rm */*agent_info.csv");
    probe(&no_agents, "gpus: { max: 1 }").run("").has("t/p/gpus", "error unproved", "which GPU");
}

#[test]
fn gpus_counts_those_with_a_dispatch_inside_in_either_format() {
    for format in ["csv", "rocpd"] {
        let project = probe("EMULATED: hip-7.2/two_gpus", "gpus: 2");
        project.set_key("trace_format", format);
        let said = control(&project.run("").exits(0), "t/p/gpus");
        has(&said, "every dispatch moved to one GPU");
        has(&said, "1 more GPU");
        project.set_key("probes/p/expect/gpus", 1);
        project.run("").exits(1);
    }
}

#[test]
fn too_few_gpus_fail_with_both_counts() {
    probe(BASIC, "gpus: 8").run("").exits(1).has(
        "t/p/gpus",
        "fail workload",
        "expected 8 GPUs with a dispatch inside, saw 1",
    );
}

#[test]
fn two_processes_on_one_gpu_count_as_one_gpu() {
    probe("EMULATED: hip-7.2/two_processes", "gpus: 1").run("").exits(0);
}

#[test]
fn an_emulated_kernel_is_judged_by_its_registers_and_never_timed() {
    let kernels = "kernels: { both: { match: in_a, vgpr: 4, median: { max: 1ns } }, timed: { match: in_a, median: { max: 1ns } } }";
    let project = probe(BASIC, kernels);
    project.set_key("targets/t/emulated", true);
    let ran = project.run("").exits(0).has("t/p/kernel.both", "pass", "vgpr 4");
    let left_out: Vec<_> =
        ran.run["left_out"].as_array().unwrap().iter().map(|check| &check["id"]).collect();
    assert_eq!(left_out, ["t/p/kernel.both.median", "t/p/kernel.timed"]);
    lacks(&ran.run["jobs"].to_string(), "_ns");
}

#[test]
fn a_bad_bound_is_refused_at_its_line() {
    for (expect, problem) in [
        ("kernels: { k: { match: a, median: { max: 2 } } }", "`2` is not a time with its unit"),
        ("kernels: { k: { match: a, median: 2 } }", "`2` is not a time with its unit"),
        ("kernels: { k: { match: a, median: 2ms } }", "no time is exact"),
        ("kernels: { k: { match: a, median: { max: -2ms } } }", "is not a time"),
        ("kernels: { k: { match: a, vgpr: many } }", "a number"),
        ("kernels: { k: { match: a, absent: ab, scratch: 0 } }", "or else `absent`"),
        ("metrics: { m: { regex: 'rate: [0-9]+', min: 1 } }", "has no group"),
        ("metrics: { m: { regex: '(.)', min: fast } }", "fast"),
        ("metrics: { m: { regex: '(.)', min: .nan } }", "finite"),
        ("metrics: { m: { regex: '(.)', min: 2, max: 1 } }", "swap them"),
    ] {
        probe(BASIC, expect).probegate("plan").exits(2).says(problem).says("probegate.yaml:4");
    }
}
