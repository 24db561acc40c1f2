//! A probe's `attach`, in which the profiler joins a workload that is already running.

use crate::support::{Outcome, Place, Probe, captures, has};

in_both_places!(
    an_attached_trace_may_start_late_but_must_be_whole,
    the_workload_must_outlive_the_profiler_and_exit_0,
);

const UNTIL_DETACHED: &str =
    r#"until [ -e $HOME/../out/attach.exit ] || [ -z "$ROCP_TOOL_ATTACH" ]; do sleep 0.1; done"#;

fn attached(place: Place, script: &str) -> Probe {
    Probe::capture("unsynced")
        .on(place)
        .script(script)
        .keys("attach: { after: 200ms, duration: 100ms }")
}

fn an_attached_trace_may_start_late_but_must_be_whole(place: Place) {
    let with_edit = |edit: &str| attached(place, UNTIL_DETACHED).edit_trace(edit).run();
    with_edit("sed -i 2d host/*kernel*").exits(0).has(
        "t/p/attach",
        "pass",
        "4 dispatches while attached",
    );
    with_edit("sed -i 3d host/*kernel*").exits(1).has("t/p/trace", "fail workload", "gap");
    with_edit("false").exits(1).has("t/p/attach", "fail workload", "gave exit 1");
    with_edit("rm -r host").exits(1).has("t/p/attach", "error workload", "no trace");
}

fn the_workload_must_outlive_the_profiler_and_exit_0(place: Place) {
    let fails_later = format!("{UNTIL_DETACHED}; exit 9");
    attached(place, &fails_later).run().exits(1).has("t/p/exit", "fail workload", "exit 9");
    attached(place, "true").run().exits(1).has("t/p/attach", "fail workload", "had ended");
}

/// Attaches to a workload, and gets this folder of `tests/captures/driven` from the profiler.
fn attach_as_captured(folder: &str) -> Outcome {
    Probe::driven(folder)
        .command(&["sleep", "2"])
        .keys("attach: { after: 0.2s, duration: 0.1s }")
        .run()
}

#[test]
fn attaching_with_the_real_profiler_passes() {
    attach_as_captured("attach").exits(0).has("t/p/attach", "pass", "while attached");
}

#[test]
fn markers_that_the_profiler_overwrote_fail_the_trace() {
    attach_as_captured("attach-markers-overwritten").exits(1).has(
        "t/p/trace",
        "fail workload",
        "wrote 7_marker_api_trace.csv twice",
    );
}

#[test]
fn hip_calls_that_the_profiler_overwrote_fail_the_trace() {
    let run = attach_as_captured("attach-calls-overwritten").exits(1);
    run.has("t/p/trace", "fail workload", "lacks the calls of 175 of its 176");
}

#[test]
fn the_trace_is_taken_at_the_detach_before_the_profiler_overwrites_it() {
    let log = captures("driven/attach-markers-overwritten/stderr.log");
    // After the detach, this does to the trace and the log what the real profiler does at its exit.
    let script = format!(
        "until [ -e $ROCPROF_TMPDIR/detached/host/10231_marker_api_trace.csv ]; do sleep 0.1; done
        sleep 0.2
        sed -i 2d ${{AMD_LOG_LEVEL_FILE%/*/*}}/trace/host/*marker*
        sed s/7_/10231_/ {} >&2",
        log.display()
    );
    let project = Probe::capture("matmul")
        .script(&script)
        .keys("attach: { after: 0.2s, duration: 0.1s }")
        .keys("region: probe_region, expect: { dispatches: 2 }")
        .target("env: { MORE_HELP: '  --attach-sync-output' }")
        .project();
    project.run("").exits(0);
    has(&project.read("out/t/p/attach.log"), "writing before the detach");
}

#[test]
fn attaching_too_early_is_an_error_that_names_the_key() {
    attach_as_captured("attach-too-early").exits(1).has(
        "t/p/trace",
        "error workload",
        "raise `attach.after`",
    );
}
