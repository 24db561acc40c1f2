//! Rows lost from the end of a kernel trace leave no gap, but their launches are on record.

use crate::support::{Outcome, Project, captures, repo};

/// Judges a real recording, after `edit`, by nothing but that one kernel never ran.
fn judged(recording: &str, edit: &str, keys: &str) -> Outcome {
    let project = Project::new();
    let real = repo("probes/recorded/rocm-7.2").join(recording);
    let names =
        "K=$(ls *kernel* | tail -n 1) H=$(ls *hip* | tail -n 1) M=$(ls *marker* | tail -n 1)";
    project.sh(&format!("cp -R '{}' p; cd p; chmod -R u+w .; {names}\n{edit}", real.display()));
    let expect = "expect: { kernels: { k: { match: naive_conv, absent: naive_conv } } }";
    project.write_recorded_probe(&format!("{expect}, {keys}"));
    project.run("--recorded")
}

const CUT: &str = "sed -i '$d' $K";

#[test]
fn a_lost_last_row_cannot_hide_a_forbidden_kernel() {
    judged("disjoint", "", "").exits(0);
    let lost = judged("disjoint", CUT, "").exits(1);
    lost.has("t/p/trace", "fail workload", "10425_hip_api_trace.csv (correlation id 17)");
    judged("disjoint", "sed -i '7,$d' $K", "").exits(1).says("(correlation id 17)");
    judged("two-processes", "rm $K", "").exits(1).says("last launch in 10328_hip_api_trace.csv");
}

#[test]
fn a_launch_that_need_not_have_a_dispatch_is_no_loss() {
    let renamed = |line: &str, to: &str| format!("{CUT}; sed -i '{line}s/hip[A-Za-z]*/{to}/' $H");
    judged("disjoint", &renamed("$", "hipStreamEndCapture"), "").exits(0);
    judged("disjoint", &renamed("13", "hipGraphLaunch"), "").exits(1).says("a graph launch in");
    judged("disjoint", &renamed("12", "hipStreamEndCapture"), "").exits(1);
    let paused = format!("{CUT}; sed -i '2s/\",\"[^\"]*/\",\"roctxProfilerPause/' $M");
    judged("disjoint", &paused, "").exits(0);
    judged("disjoint", CUT, "attach: { after: 1s, duration: 1s }").exits(0);
    judged("disjoint", CUT, "xfail: { trace: its last launch is meant to fail }").exits(0);
}

#[test]
fn counters_of_a_few_dispatches_neither_show_a_loss_nor_hide_one() {
    let counted = r#"sed '1s/$/,"Counter_Name","Counter_Value"/; 2s/$/,"SQ_WAVES",1/; 2q' $K \
        >${K%kernel*}counter_collection.csv"#;
    judged("disjoint", &format!("{counted}; rm $K"), "").exits(0);
    judged("disjoint", &format!("{counted}; {CUT}"), "").exits(1).says("has no dispatch");
}

#[test]
fn a_forked_child_need_not_repeat_a_kernel_that_was_still_running() {
    let fork = captures("profiler/7.x/fork-hip/nullgpu").display().to_string();
    judged(&fork, "rm $K", "").exits(0);
    judged(&fork, "sed -i '$d' 10583_kernel_trace.csv", "").exits(1).says("last launch in 10583");
}
