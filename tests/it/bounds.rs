//! Bounds on a kernel's resources and time, `gpus`, and `metrics`.

use crate::support::{Outcome, Place, Project, has};

/// Its one kernel inside the region has 4 VGPRs and 16 SGPRs, and takes 119.363362 ms.
const BASIC: &str = "EMULATED: hip-7.2/basic";

fn probe(env: &str, expect: &str) -> Project {
    Project::on(
        Place::Host,
        &format!(
            "probes:\n  p: {{ run: ['true'], region: probe_region, env: {{ {env} }}, expect: {{ {expect} }} }}"
        ),
    )
}

fn kernel(env: &str, bounds: &str) -> Outcome {
    probe(env, &format!("kernels: {{ k: {{ match: in_a, {bounds} }} }}")).run("")
}

fn control(ran: &Outcome, id: &str) -> String {
    ran.check(id)["control"].as_str().unwrap().to_owned()
}

#[test]
fn each_bound_on_a_kernel_holds_at_its_edge_and_has_a_control() {
    let bounds = "vgpr: { max: 4 }, sgpr: { min: 16 }, lds: 0, scratch: 0, median: { min: 119ms, max: 119.363362 ms }";
    let project = probe(BASIC, &format!("kernels: {{ k: {{ match: in_a, {bounds} }} }}"));
    let ran = project.run("").exits(0).has(
        "t/p/kernel.k",
        "pass",
        "vgpr 4, sgpr 16, lds 0, scratch 0, median 119.363 ms",
    );
    for spoiled in [
        "vgpr pushed to 5",
        "sgpr pushed to 15",
        "lds pushed to 1",
        "scratch pushed to 1",
        "to 118999999 ns",
        "to 119363363 ns",
    ] {
        has(&control(&ran, "t/p/kernel.k"), spoiled);
    }
    let measured = &ran.run["jobs"][1]["measurements"];
    assert_eq!(
        [&measured["kernel.k.vgpr"], &measured["kernel.k.median_ns"], &measured["region.total_ns"]],
        [4.0, 119_363_362.0, 119_363_362.0]
    );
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
fn a_value_that_the_trace_lacks_is_never_a_pass() {
    probe(
        "LINE: '6.4', CAPTURE: matmul",
        "kernels: { k: { match: Cijk_, inside: 1, vgpr: { max: 128 } } }",
    )
    .run("")
    .exits(4)
    .has("t/p/kernel.k", "error unproved", "lacks its `vgpr`");
    let reversed = r#"SPOIL: "sed -i -E '/in_a/s/,([0-9]{10,}),([0-9]{10,}),/,\\2,\\1,/' */*kernel_trace.csv""#;
    kernel(&format!("{BASIC}, {reversed}"), "inside: 1, median: { max: 9s }")
        .exits(4)
        .says("lacks its time");
    kernel(BASIC, "vgpr: { min: 0 }").exits(4).says("cannot fail");
    let no_agents = format!("{BASIC}, SPOIL: rm */*agent_info.csv");
    probe(&no_agents, "gpus: { max: 1 }").run("").has("t/p/gpus", "error unproved", "which GPU");
}

#[test]
fn gpus_counts_those_with_a_dispatch_inside_in_either_format() {
    for format in ["csv", "rocpd"] {
        let project = probe("EMULATED: hip-7.2/two_gpus", "gpus: 2");
        project.edit("probegate.yaml", "targets:", &format!("trace_format: {format}\ntargets:"));
        let said = control(&project.run("").exits(0), "t/p/gpus");
        has(&said, "every dispatch moved to one GPU");
        has(&said, "1 more GPU");
        project.edit("probegate.yaml", "gpus: 2", "gpus: 1");
        project.run("").exits(1);
    }
    probe(BASIC, "gpus: 8").run("").exits(1).has(
        "t/p/gpus",
        "fail workload",
        "expected 8 GPUs with a dispatch inside, saw 1",
    );
    probe("EMULATED: hip-7.2/two_processes", "gpus: 1").run("").exits(0);
}

#[test]
fn an_emulator_is_held_to_its_registers_and_never_timed() {
    let kernels = "kernels: { both: { match: in_a, vgpr: 4, median: { max: 1ns } }, timed: { match: in_a, median: { max: 1ns } } }";
    let project = probe(BASIC, kernels);
    project.edit("probegate.yaml", "host: true", "host: true, emulated: true");
    let ran = project.run("").exits(0).has("t/p/kernel.both", "pass", "vgpr 4");
    let left_out: Vec<_> =
        ran.run["left_out"].as_array().unwrap().iter().map(|check| &check["id"]).collect();
    assert_eq!(left_out, ["t/p/kernel.both.median", "t/p/kernel.timed"]);
    crate::support::lacks(&ran.run["jobs"].to_string(), "_ns");
}

fn metric(output: &str, bounds: &str) -> Project {
    let project = Project::plain(&format!(
        "gates:\n  g: {{ run: [cat, log], expect: {{ metrics: {{ tokens: {{ regex: '^rate: (\\S+)', {bounds} }} }} }} }}"
    ));
    project.write("log", output);
    project
}

#[test]
fn every_match_of_a_metric_must_be_in_range_and_there_must_be_one() {
    const ID: &str = "t/g/metric.tokens";
    let ran = metric("banner\r\nrate: 1200\r\nrate: 1.5e3\n", "min: 1200, max: 1500")
        .run("")
        .exits(0)
        .has(ID, "pass", "1200, 1500");
    has(
        &control(&ran, ID),
        "its matches removed; and with a value of 0 added; and with a value of 3000 added",
    );
    assert_eq!(ran.run["jobs"][0]["measurements"]["metric.tokens"], 1350.0);

    metric("rate: 1300\nrate: 1199.9\nrate: 1300", "min: 1200")
        .run("")
        .exits(1)
        .has(ID, "fail workload", "saw 1199.9")
        .says("tokens: {");
    metric("rate: 2", "max: 1").run("").exits(1);
    metric("no rate: 1300", "min: 1200").run("").exits(1).has(
        ID,
        "fail workload",
        "it is not there",
    );
    for value in ["nan", "inf", "1,300", "1.2.3"] {
        metric(&format!("rate: 1300\nrate: {value}"), "min: 1").run("").exits(1).has(
            ID,
            "error workload",
            "is not a number",
        );
    }
}

#[test]
fn a_metric_in_a_capped_log_is_unproved_and_a_probe_has_metrics_too() {
    let filler = "x\n".repeat(20_000);
    let project = metric(&format!("rate: 1300\n{filler}rate: 1\n{filler}"), "min: 1200");
    project.edit("probegate.yaml", "targets:", "limits: { log: 4k }\ntargets:");
    project.run("").exits(4).has("t/g/metric.tokens", "error unproved", "raise limits.log");

    let project = probe(BASIC, "metrics: { loss: { regex: 'loss ([0-9.]+)', max: 0.5 } }");
    project.edit("probegate.yaml", "['true']", "[echo, loss 0.75]");
    project.run("").exits(1).has("t/p/metric.loss", "fail workload", "saw 0.75");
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
        probe(BASIC, expect).probegate("plan").exits(2).says(problem).says("probegate.yaml:5");
    }
}

#[test]
fn a_line_that_a_progress_bar_writes_over_is_a_line_of_its_own() {
    for (printed, seen) in [
        (r"rate: 900\r100%%|#####|\n", "saw 900"),
        (r"rate: 2000\rrate: 100\n", "saw 100"),
        (r"rate: 900\033[1G100%%\n", "saw 900"),
    ] {
        let metric = "m: { regex: '^rate: ([0-9.]+)', min: 1200 }";
        let gate = format!(
            "gates: {{ g: {{ run: [printf, '{printed}'], expect: {{ metrics: {{ {metric} }} }} }} }}"
        );
        Project::plain(&gate).run("").exits(1).has("t/g/metric.m", "fail workload", seen);
    }
}
