//! Failures of the real profiler, and of programs under it, as `tests/captures/driven` recorded them.

use crate::support::{Place, Probe, Project, lacks};

#[test]
fn no_xfail_covers_a_program_that_never_started() {
    for command in
        ["[no-such-program]", "[python3, no-such-script.py]", "[sh, -c, no-such-program]"]
    {
        let probe = format!(
            "probes: {{ p: {{ run: {command}, env: {{ CAPTURE: matmul }}, xfail: {{ exit: known }} }} }}"
        );
        Project::on(Place::Host, &probe).run("").exits(1).has(
            "t/p/exit",
            "error workload",
            "never started",
        );
    }
}

#[test]
fn a_failure_to_start_is_seen_behind_the_profilers_status() {
    let hidden_by = |status: u8| {
        let script = format!(r#"[ -z "$PROFILED" ] || exit {status}; no-such-program"#);
        Probe::driven("attach").command(&["sh", "-c", &script]).keys("xfail: { exit: known }").run()
    };
    hidden_by(1).has("t/p/exit", "error workload", "never started");
    // The launcher's own failure is exit 1, so any other status is the program's.
    lacks(&hidden_by(3).said(), "never started");
}

#[test]
fn a_failure_to_start_is_seen_behind_the_profilers_closing_lines() {
    Probe::driven("attach")
        .command(&["python3", "no-such-script.py"])
        .keys("xfail: { exit: known }")
        .env("AT_EXIT: 'echo >&2'")
        .run()
        .has("t/p/exit", "error workload", "never started");
}

#[test]
fn a_profiler_that_hangs_on_too_many_counters_is_stopped() {
    let run = Probe::driven("too-many-counters")
        .keys("counters: { pmc: [A] }")
        .env("AT_EXIT: sleep 600")
        .run()
        .exits(1);
    lacks(&run.said(), "raise `timeout`");
    run.has("t/p/exit", "fail workload", "a hang that we stopped; known failure")
        .says("split `pmc` into passes");
}

#[test]
fn no_xfail_covers_a_program_that_the_profiler_could_not_find() {
    let run = Probe::driven("missing-program")
        .keys("xfail: { exit: a known crash }")
        .env("AT_EXIT: exit 1")
        .run()
        .exits(1);
    run.has("t/p/exit", "error workload", "it never started");
}

#[test]
#[ignore = "needs Docker"]
fn the_profiler_gets_a_writable_folder_unless_the_suite_names_another() {
    let project = Project::with_target(
        Place::Docker,
        "container: { user: '1000' }",
        "probes: { p: { run: [sh, job], env: { CAPTURE: matmul } } }",
    );
    project.write("job", "cd /opt && mkdir \"$ROCPROF_TMPDIR/own\" && rocprofv3 -- true");
    project.run("").exits(0);
    project.set_key("probes/p/env/ROCPROF_TMPDIR", "/opt");
    project.run("").exits(1).has(
        "t/p/exit",
        "fail workload",
        "Permission denied [/opt/.rocprofv3]",
    );
}

#[test]
#[ignore = "needs Docker"]
fn a_timeout_lets_a_child_of_a_shell_write_its_trace() {
    for place in [Place::Docker, Place::Host] {
        let jobs = "probes: { p: { run: [sh, -c, 'setsid sh child; echo after'], timeout: 2s, env: { CAPTURE: matmul } } }";
        let project = Project::on(place, jobs);
        project.write("child", "trap 'sleep 1; echo wrote my trace; exit' TERM; sleep 600 & wait");
        project.run("").exits(1).has("t/p/exit", "fail workload", "a timeout").has(
            "t/p/trace",
            "pass",
            "",
        );
        assert_eq!(project.read("out/t/p/stdout.log"), "wrote my trace\n");
    }
}

#[test]
fn an_abort_of_the_profiler_is_reported_with_its_cause() {
    for (folder, cause) in [
        ("no-aqlprofile", "LoadLib(libhsa-amd-aqlprofile64.so) failed"),
        ("no-agents", "Found 0 rocprofiler agents and 2 HSA"),
    ] {
        let run = Probe::driven(folder)
            .keys("hip_trace: true")
            .env("AT_EXIT: exit 134")
            .run()
            .exits(1)
            .has("t/p/exit", "fail workload", cause);
        lacks(&run.stdout, "(unknown)");
        lacks(&run.stdout, "simple_timer");
    }
}

#[test]
fn a_flag_that_the_profiler_lacks_is_an_error_that_names_it() {
    let lacking = |keys: &str, line: &str, flag: &str| {
        let probe =
            Probe::capture("unsynced").keys(keys).target(&format!("env: {{ LINE: '{line}' }}"));
        probe.run().exits(1).has("t/p/exit", "error workload", &format!("needs {flag},"));
    };
    lacking("attach: { after: 1s, duration: 1s }", "6.4", "--attach");
    lacking("thread_trace: {}", "6.4", "--att");
    lacking("thread_trace: { resource_mode: hsa }", "7.x", "--att-resource-mode");
}
