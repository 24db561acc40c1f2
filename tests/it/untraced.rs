//! Work that is missing from a trace is never silently green, and an idle child is not red.

use crate::support::{Place, Project, lacks};

fn probe(capture: &str, keys: &str) -> Project {
    let probe = format!("run: ['true'], env: {{ EMULATED: {capture} }}, {keys}");
    Project::on(Place::Host, &format!("probes: {{ p: {{ {probe} }} }}"))
}

#[test]
fn a_process_that_used_the_gpu_before_an_exec_is_red_unless_that_is_accepted() {
    let said = "process 8 started HIP and then called exec";
    probe("live/then_exec", "").run("").exits(1).has("t/p/trace", "fail workload", said);
    probe("live/then_exec", "accept_lost: a launcher").run("").exits(0).says(said);
}

#[test]
fn an_untraced_process_with_an_empty_log_is_named() {
    let ran = probe("live/inner_level", "").run("").exits(0);
    let ran = ran.says("warning: process 26 loaded HIP and left no trace");
    ran.says("the check for untraced processes did not run for t/p");
}

#[test]
fn a_child_that_only_counts_gpus_has_lost_nothing() {
    let project = probe("live/idle_exit", "");
    project.run("").exits(0).says("warning: process 21 started HIP with no trace");
    lacks(&probe("roll-call/hip-7.2/idle-child", "").run("").exits(0).said(), "warning");

    // A release that never logs the loading of code shows nothing by leaving that out.
    let reworded = r#"SPOIL: 'sed -i "/code object/d" ../hip-log/*', EMULATED"#;
    project.edit("probegate.yaml", "EMULATED", reworded);
    project.run("").exits(1).has("t/p/trace", "fail workload", "process 21");
}

#[test]
fn hips_logging_starts_no_thread_that_would_hang_a_forked_child() {
    let project = probe("hip-7.2/basic", "");
    project.edit("probegate.yaml", "['true']", "[sh, -c, 'test \"$AMD_LOG_ASYNC\" = 0']");
    project.run("").exits(0);
}
