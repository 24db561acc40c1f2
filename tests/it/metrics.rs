//! `expect.metrics`: numbers that are read from a job's output.

use crate::support::{Probe, Project, has};

const ID: &str = "t/g/metric.tokens";

fn metric(output: &str, bounds: &str) -> Project {
    let project = Project::plain(&format!(
        "gates:\n  g: {{ run: [cat, log], expect: {{ metrics: {{ tokens: {{ regex: '^rate: (\\S+)', {bounds} }} }} }} }}"
    ));
    project.write("log", output);
    project
}

#[test]
fn a_metric_whose_matches_are_all_in_range_passes() {
    let ran = metric("banner\r\nrate: 1200\r\nrate: 1.5e3\n", "min: 1200, max: 1500")
        .run("")
        .exits(0)
        .has(ID, "pass", "1200, 1500");
    has(
        ran.check(ID)["control"].as_str().unwrap(),
        "its matches removed; and with a value of 0 added (in memory); and with a value of 3000 added",
    );
    assert_eq!(ran.run["jobs"][0]["measurements"]["metric.tokens"], 1350.0);
}

#[test]
fn one_match_out_of_range_fails_a_metric() {
    metric("rate: 1300\nrate: 1199.9\nrate: 1300", "min: 1200")
        .run("")
        .exits(1)
        .has(ID, "fail workload", "saw 1199.9")
        .says("tokens: {");
    metric("rate: 2", "max: 1").run("").exits(1);
}

#[test]
fn a_metric_with_no_match_fails() {
    metric("no rate: 1300", "min: 1200").run("").exits(1).has(
        ID,
        "fail workload",
        "it is not there",
    );
}

#[test]
fn a_match_that_is_not_a_number_is_an_error() {
    for value in ["nan", "inf", "1,300", "1.2.3"] {
        metric(&format!("rate: 1300\nrate: {value}"), "min: 1").run("").exits(1).has(
            ID,
            "error workload",
            "is not a number",
        );
    }
}

#[test]
fn a_metric_in_a_capped_log_is_unproved() {
    let filler = "x\n".repeat(20_000);
    let project = metric(&format!("rate: 1300\n{filler}rate: 1\n{filler}"), "min: 1200");
    project.set_key("limits/log", "4k");
    project.run("").exits(4).has("t/g/metric.tokens", "error unproved", "raise limits.log");
}

#[test]
fn a_probe_has_metrics_too() {
    let project = Probe::emulated("hip-7.2/basic").command(&["echo", "loss 0.75"]).keys("region: probe_region, expect: { metrics: { loss: { regex: 'loss ([0-9.]+)', max: 0.5 } } }").project();
    project.run("").exits(1).has("t/p/metric.loss", "fail workload", "saw 0.75");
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
