//! Each folder of `tests/captures/driven`: what the real profiler did when probegate drove it.

use crate::support::{Outcome, Place, Project, captures, has, lacks};

fn project(place: Place, folder: &str, keys: &str, env: &str) -> Project {
    let run = if keys.contains("run:") { "" } else { "run: ['true']," };
    Project::on(
        place,
        &format!("probes: {{ p: {{ {run} {keys}, env: {{ DRIVEN: {folder}, {env} }} }} }}"),
    )
}

fn run(folder: &str, keys: &str, env: &str) -> Outcome {
    project(Place::Host, folder, keys, env).run("")
}

const ATTACH: &str = "run: [sleep, '2'], attach: { after: 0.2s, duration: 0.1s }";
const PASSES: &str = "counters: { pmc: [[SQ_WAVES], [GRBM_COUNT]] }";

#[test]
fn attach() {
    run("attach", ATTACH, "").exits(0).has("t/p/attach", "pass", "while attached");
}

#[test]
fn attach_markers_overwritten() {
    run("attach-markers-overwritten", ATTACH, "").exits(1).has(
        "t/p/trace",
        "fail workload",
        "wrote 7_marker_api_trace.csv twice",
    );
}

#[test]
fn attach_calls_overwritten() {
    let run = run("attach-calls-overwritten", ATTACH, "").exits(1);
    run.has("t/p/trace", "fail workload", "lacks the calls of 175 of its 176");
}

#[test]
fn the_trace_is_taken_at_the_detach_before_the_profiler_overwrites_it() {
    let jobs = "probes: { p: { run: [sh, job], attach: { after: 0.2s, duration: 0.1s }, region: probe_region, env: { CAPTURE: matmul }, expect: { dispatches: 2 } } }";
    let project = Project::on(Place::Host, jobs);
    let opened = captures("driven/attach-markers-overwritten/stderr.log");
    project.write("job", format!(
        "until [ -e $ROCPROF_TMPDIR/detached/host/10231_marker_api_trace.csv ]; do sleep 0.1; done; sleep 0.2
        sed -i 2d ${{AMD_LOG_LEVEL_FILE%/*/*}}/trace/host/*marker*; sed s/7_/10231_/ {} >&2", opened.display()));
    project.edit(
        "probegate.yaml",
        "host: true,",
        "host: true, env: { MORE_HELP: '  --attach-sync-output' }",
    );
    project.run("").exits(0);
    has(&project.read("out/t/p/attach.log"), "writing before the detach");
}

#[test]
fn attach_too_early() {
    run("attach-too-early", ATTACH, "").exits(1).has(
        "t/p/trace",
        "error workload",
        "raise `attach.after`",
    );
}

#[test]
fn launch_selection() {
    for folder in ["launch-selection", "launch-selection-6.4"] {
        let keys = "counters: { pmc: [SQ_WAVES], kernels: AbsFunctor, iterations: 2-4 }";
        run(folder, keys, "").exits(0).has("t/p/counter.SQ_WAVES", "pass", "the 3 selected");
    }
}

#[test]
fn passes_two_processes() {
    run(
        "passes-two-processes",
        &format!("{PASSES}, region: probe_region, expect: {{ processes: 2, ranges: 2 }}"),
        "",
    )
    .exits(0);
}

#[test]
fn a_pass_that_lacks_a_process_is_red() {
    run("passes-two-processes", PASSES, "AT_EXIT: rm -f $out/pass_2/*/33_*").exits(1).has(
        "t/p/trace",
        "fail workload",
        "the passes did not all",
    );
}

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
fn a_failure_to_start_is_seen_behind_the_profilers_status_and_closing_lines() {
    let xfail = |run: &str| format!("run: {run}, xfail: {{ exit: known }}");
    let hidden_by = |status: u8| {
        xfail(&format!("[sh, -c, '[ -z \"$PROFILED\" ] || exit {status}; no-such-program']"))
    };
    run("attach", &hidden_by(1), "").has("t/p/exit", "error workload", "never started");
    // The launcher's own failure is exit 1, so any other status is the program's.
    lacks(&run("attach", &hidden_by(3), "").said(), "never started");

    let no_script = xfail("[python3, no-such-script.py]");
    run("attach", &no_script, "AT_EXIT: 'echo >&2'").has(
        "t/p/exit",
        "error workload",
        "never started",
    );
}

#[test]
fn counting_while_paused() {
    let run =
        run("counting-while-paused", "counters: { pmc: [SQ_WAVES], kernels: AbsFunctor }", "")
            .exits(1);
    run.has("t/p/counter.SQ_WAVES", "fail workload", "the 4 selected dispatches, saw it for 7");
}

#[test]
fn passes_exit_3() {
    let run = run("passes-exit-3", &format!("run: [sh, -c, exit 3], {PASSES}"), "").exits(1);
    lacks(&run.said(), "does not know");
    run.has("t/p/exit", "fail workload", "saw exit 3\nit also fails").has(
        "t/p/trace",
        "fail workload",
        "pass 2 never ran",
    );
}

#[test]
fn passes_differ() {
    run("passes-differ", PASSES, "").exits(1).has(
        "t/p/trace",
        "fail workload",
        "did not all dispatch the same",
    );
    let inside = |path: &str| {
        let report = Project::new().probegate(&format!(
            "trace {} --region probe_region --format json",
            captures(path).display()
        ));
        report.json()["dispatches"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["name"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(inside("driven/passes-differ/trace"), inside("driven/passes-differ/trace/pass_2"));
}

#[test]
fn unread_regex() {
    let plan = |kernels: &str| {
        project(
            Place::Host,
            "unread-regex",
            &format!("counters: {{ pmc: [A], kernels: '{kernels}' }}"),
            "",
        )
        .probegate("plan")
    };
    plan("(?:Abs|Neg)Functor").exits(0).says("'(Abs|Neg)Functor'");
    plan(r"\bAbs").exits(2).says(r"does not know `\b`").says("probegate.yaml:4");
    plan("(?i)abs").exits(2).says("does not know `(?i)`");
}

#[test]
fn too_many_counters() {
    let run = run("too-many-counters", "counters: { pmc: [A] }", "AT_EXIT: sleep 600").exits(1);
    lacks(&run.said(), "raise `timeout`");
    run.has("t/p/exit", "fail workload", "a hang that we stopped; known failure")
        .says("split `pmc` into passes");
}

#[test]
fn missing_program() {
    let run = run("missing-program", "xfail: { exit: a known crash }", "AT_EXIT: exit 1").exits(1);
    run.has("t/p/exit", "error workload", "it never started");
}

#[test]
#[ignore = "needs Docker"]
fn read_only_folder() {
    let project = Project::with_target(
        Place::Docker,
        "container: { user: '1000' }",
        "probes: { p: { run: [sh, job], env: { CAPTURE: matmul } } }",
    );
    project.write("job", "cd /opt && mkdir \"$ROCPROF_TMPDIR/own\" && rocprofv3 -- true");
    project.run("").exits(0);
    project.edit("probegate.yaml", "env: {", "env: { ROCPROF_TMPDIR: /opt,");
    project.run("").exits(1).has(
        "t/p/exit",
        "fail workload",
        "Permission denied [/opt/.rocprofv3]",
    );
}

#[test]
#[ignore = "needs Docker"]
fn timeout_under_sh() {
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
fn no_aqlprofile_and_no_agents() {
    for (folder, cause) in [
        ("no-aqlprofile", "LoadLib(libhsa-amd-aqlprofile64.so) failed"),
        ("no-agents", "Found 0 rocprofiler agents and 2 HSA"),
    ] {
        let run = run(folder, "hip_trace: true", "AT_EXIT: exit 134").exits(1).has(
            "t/p/exit",
            "fail workload",
            cause,
        );
        lacks(&run.stdout, "(unknown)");
        lacks(&run.stdout, "simple_timer");
    }
}
