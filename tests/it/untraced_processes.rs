//! Work that is missing from a trace is never silently green, and an idle child is not red.

use crate::support::{Probe, lacks};

#[test]
fn a_process_that_used_the_gpu_before_an_exec_is_red_unless_that_is_accepted() {
    let said = "process 8 started HIP and then called exec";
    Probe::emulated("live/then_exec").run().exits(1).has("t/p/trace", "fail workload", said);
    Probe::emulated("live/then_exec").keys("accept_lost: a launcher").run().exits(0).says(said);
}

#[test]
fn a_process_whose_log_cannot_show_what_it_did_is_unproved_unless_that_is_accepted() {
    for (capture, said) in [
        ("live/inner_level", "process 26 loaded HIP and left no trace"),
        ("live/idle_exit", "process 21 started HIP with no trace"),
        ("libraries/fork-triton", "do not say which processes submitted work"),
    ] {
        let probe = || Probe::emulated(capture).keys(NEVER);
        let ran = probe().run().exits(4).has("t/p/trace", "error unproved", said);
        ran.has("t/p/kernel.never", "error unproved", "blocked by trace");
        probe().keys("accept_lost: a helper").run().exits(0).says(said);
    }
}

const NEVER: &str = "expect: { kernels: { never: { match: never, absent: never } } }";

#[test]
fn a_child_that_submitted_work_and_left_no_trace_of_it_is_red() {
    for capture in ["fork-rocblas", "fork-triton-queue-log", "child-unhooked"] {
        let ran = Probe::emulated(&format!("libraries/{capture}")).keys(NEVER).run().exits(1);
        let ran = ran.has("t/p/trace", "fail workload", "left no trace");
        ran.has("t/p/kernel.never", "error workload", "blocked by trace");
    }
}

#[test]
fn every_healthy_capture_of_a_real_library_is_green_with_no_warning() {
    for capture in [
        "libraries/rocblas-matmul",
        "libraries/rocblas-disjoint",
        "libraries/cupy",
        "libraries/triton",
        "libraries/late-fork",
        "libraries/fork-idle-queue-log",
        "libraries/child-paused",
        "libraries/child-paused-resumed",
        "libraries/child-range-then-paused",
        "roll-call/hip-7.2/idle-child",
    ] {
        let probe = Probe::emulated(capture).keys(NEVER).keys("region: probe_region");
        lacks(&probe.run().exits(0).said(), "warning");
    }
}

#[test]
fn an_untraced_child_counts_as_lost_if_hip_never_logs_the_loading_of_code() {
    // A release that never logs the loading of code shows nothing by leaving that out.
    let probe =
        Probe::emulated("live/idle_exit").edit_trace("sed -i '/code object/d' ../hip-log/*");
    probe.run().exits(1).has("t/p/trace", "fail workload", "process 21");
}

#[test]
fn hips_logging_starts_no_thread_that_would_hang_a_forked_child() {
    Probe::emulated("hip-7.2/basic").script(r#"test "$AMD_LOG_ASYNC" = 0"#).run().exits(0);
}
