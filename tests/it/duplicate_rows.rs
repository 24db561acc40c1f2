//! A dispatch counts once, however many rows, folders or passes contain it.

use crate::support::traces::trace;
use crate::support::{Probe, Project, lacks};

#[test]
fn a_row_or_a_run_that_is_there_again_counts_once() {
    trace("rocm-7.2/matmul", "sed -i 3p $K").says("(2 of 3)");
    trace("rocm-7.2/matmul", "mkdir a b; cp *.csv a; cp *.csv b").says("(2 of 3)");
}

#[test]
fn a_range_that_is_there_again_counts_once() {
    Probe::capture("matmul")
        .keys("region: probe_region, expect: { ranges: 2 }")
        .edit_trace("cp -R host again")
        .run()
        .exits(1)
        .has("t/p/ranges", "fail workload", "saw 1");
}

#[test]
fn of_two_copies_the_one_with_more_evidence_is_used() {
    for lost in ["a/$M", "a/$H", "b/$M", "b/$H"] {
        let edit = format!("mkdir a b; cp *.csv a; mv *.csv b; rm {lost}");
        lacks(&trace("rocm-6.4/queued", &edit).says("(1 of 5)").stdout, "warning");
    }
}

#[test]
fn the_passes_of_one_run_count_each_dispatch_range_and_process_once() {
    let project = Project::built_in();
    // Two real runs of one program stand for two passes.
    project.sh("cd probes/recorded; mkdir both; mv rocm-6.4/matmul both/pass_1
        mv rocm-7.2/matmul both/pass_2; mv both rocm-7.2/matmul");
    let run = |code| project.run("--recorded --only rocm-7.2/matmul").exits(code);
    lacks(&run(0).says("2 of 3").stdout, "warning");
    project.sh("sed -i s/fillBuffer/copyBuffer/ probes/recorded/rocm-7.2/matmul/pass_2/*kernel*");
    run(1).says("did not all dispatch the same kernels");
    project.sh("cd probes/recorded/rocm-7.2/matmul; mv pass_2 another-run");
    run(1).says("4 of 6");
}
