//! Work that is missing from a trace is never silently green, and an idle child is not red.

use crate::support::{Probe, lacks};

#[test]
fn a_process_that_used_the_gpu_before_an_exec_is_red_unless_that_is_accepted() {
    let said = "process 8 started HIP and then called exec";
    Probe::emulated("live/then_exec").run().exits(1).has("t/p/trace", "fail workload", said);
    Probe::emulated("live/then_exec").keys("accept_lost: a launcher").run().exits(0).says(said);
}

#[test]
fn an_untraced_process_with_an_empty_log_is_named() {
    let ran = Probe::emulated("live/inner_level").run().exits(0);
    let ran = ran.says("warning: process 26 loaded HIP and left no trace");
    ran.says("the check for untraced processes did not run for t/p");
}

#[test]
fn a_child_that_only_counts_gpus_has_lost_nothing() {
    Probe::emulated("live/idle_exit")
        .run()
        .exits(0)
        .says("warning: process 21 started HIP with no trace");
    lacks(&Probe::emulated("roll-call/hip-7.2/idle-child").run().exits(0).said(), "warning");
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
