//! Targets with `emulated` and `wrap`, whose jobs run under an emulator and get no GPU.

use serde_json::json;

use crate::support::{MI300X, Place, Project, captures, has, lacks};

const JOBS: &str = "probes:
  p:
    run: ['true']
    region: probe_region
    env: { CAPTURE: matmul }
    counters: { pmc: [SQ_WAVES] }
gates:
  g:
    run: [sh, -c, 'echo $WRAPPED ${ROCR_VISIBLE_DEVICES-unmasked}; test ! -e /dev/kfd']
    gpu: { count: 8 }
    expect: { output: { matches: [yes unmasked] } }";

fn emulated(place: Place) -> Project {
    let project = Project::with_target(place, "emulated: true, wrap: [sh, emulator.sh]", JOBS);
    project.write("emulator.sh", "echo profiled=$PROFILED; WRAPPED=yes exec \"$@\"");
    project.machine(&[]);
    project
}

fn runs_with_no_device_and_says_so(place: Place) {
    let project = emulated(place);
    let ran = project.run("").exits(0).has("t/p/arch", "pass", "gfx942").says("[emulated]");
    has(&project.read("out/t/p/stdout.log"), "profiled=yes");
    assert_eq!(ran.run["emulated"][0], "t");
    assert_eq!(ran.run["left_out"][0]["id"], "t/p/counter.SQ_WAVES");
    project.run_to("again", "replay out").exits(0);
    for report in ["out/junit.xml", "out/summary.md", "out/report.html", "again/summary.md"] {
        has(&project.read(report), "emulated: no GPU ran the jobs of t");
    }
    let plan = project.probegate("plan").exits(0).says("emulator.sh");
    lacks(&plan.stdout, "--device");
    assert_eq!(project.probegate("plan --format github").json()["include"][0]["emulated"], true);
}

#[test]
fn an_emulated_host_target_gets_no_device_and_every_report_says_so() {
    runs_with_no_device_and_says_so(Place::Host);
}

#[test]
fn doctor_looks_for_no_gpu_for_an_emulated_target() {
    lacks(&emulated(Place::Host).probegate("doctor").stdout, "assignment");
}

#[test]
#[ignore = "needs Docker"]
fn an_emulated_container_gets_no_device_and_every_report_says_so() {
    runs_with_no_device_and_says_so(Place::Docker);
}

#[test]
fn a_wrapper_that_loses_the_status_proves_nothing() {
    let project = emulated(Place::Host);
    project.write("emulator.sh", "WRAPPED=yes \"$@\"; true");
    project.run("").exits(4).has("t/g/exit", "error unproved", "loses the status").has(
        "t/p/exit",
        "error unproved",
        "",
    );
}

#[test]
fn a_wrapper_that_fails_to_start_is_no_control() {
    let project = Project::plain("gates: { g: { run: ['false'], workdir: sub, unproven: why } }");
    project.set_key("targets/t/wrap", json!(["sh", "emulator.sh"]));
    project.write("sub/emulator.sh", "\"$@\"; true");
    project.run("").exits(4).has("t/g/exit", "error unproved", "cannot start at the top");
}

#[test]
fn an_emulated_run_never_stands_in_for_hardware() {
    let project = emulated(Place::Host);
    project.run_to("../aside/emulated", "run --shard 1/2").exits(0);
    project.probegate("compare ../aside/emulated ../aside/emulated").exits(0).says("is emulated");

    project.set_key("targets/t/emulated", false);
    project
        .run_to("again", "replay ../aside/emulated --suite probegate.yaml")
        .exits(4)
        .says("`emulated` differed")
        .says("[emulated]");
    project.machine(&MI300X);
    project.run_to("../aside/real", "run --shard 1/2").exits(0);
    project.probegate("compare ../aside/real ../aside/emulated").exits(2).says("emulated");
    project
        .run_to("merged", "merge ../aside/real ../aside/emulated")
        .exits(4)
        .says("so it is left out");
}

#[test]
fn an_emulators_missing_gpu_is_not_the_runners_fault() {
    let gate = "gates: { g: { run: [sh, -c, 'echo hipErrorNoDevice; false'], gpu: { count: 1 }, unproven: why } }";
    Project::with_target(Place::Host, "emulated: true", gate).run("").exits(1);
}

#[test]
fn an_xfail_never_excuses_a_command_that_the_wrapper_could_not_start() {
    let said = captures("emulated/live/wrapper-finds-no-program/stderr.log");
    for complaint in [format!("cat '{}' >&2", said.display()), "true".into()] {
        let gate =
            "gates: { g: { run: [./program], xfail: { exit: a known bug }, unproven: why } }";
        let project = Project::with_target(Place::Host, "wrap: [sh, wrapper.sh]", gate);
        let wrapper =
            format!("\"$@\" 2>/dev/null; s=$?; [ $s -lt 126 ] && exit $s; {complaint}; exit 1");
        project.write("wrapper.sh", wrapper);
        project.run("").exits(1).has("t/g/exit", "error workload", "never started");
        project.write("program", "#!/bin/sh\nexit 1\n");
        project.run("").exits(1).has("t/g/exit", "error workload", "never started");
        project.sh("chmod +x program");
        project.run("").exits(0).has("t/g/exit", "xfail", "");
        project.write("wrapper.sh", "exit 1");
        project.run("").exits(1).has("t/g/exit", "error workload", "does `wrap` work");
    }
}

#[test]
fn an_optional_job_is_skipped_where_the_emulator_has_too_few_gpus() {
    let gate = "gates: { one: { run: ['true'], unproven: why }, two: { run: ['false'], gpu: { count: 2, optional: true }, unproven: why } }";
    let one = Project::with_target(Place::Host, "emulated: true", gate);
    one.run("").exits(0).has("t/two/exit", "skip", "the emulated target's `gpu.count` is 1");
    one.run_to("again", "replay out").exits(0);
    Project::with_target(Place::Host, "emulated: true, gpu: { count: 2 }", gate).run("").exits(1);
}

/// A probe that prints what the emulator and the profiler did when a kernel had a race.
fn racing(output: &str) -> Project {
    let probe = format!(
        "probes: {{ p: {{ run: [sh, -c, 'cat stdout.log; cat stderr.log >&2'], env: {{ EMULATED: live/race-in-a-probe }}, expect: {{ output: {output} }} }} }}"
    );
    let project = Project::with_target(Place::Host, "emulated: true", &probe);
    project.sh(&format!("cp '{}'/*.log .", captures("emulated/live/race-in-a-probe").display()));
    project
}

#[test]
fn a_probes_output_shows_a_race_that_the_emulator_reports_with_exit_0() {
    let ran = racing("{ lacks: [RACE type=] }").run("").exits(1);
    assert_eq!(ran.has("t/p/output", "fail workload", "saw: RACE type=LDS").red().len(), 1);
    let ran = racing("{ lacks: [RACE type=VGPR] }").run("").exits(0);
    has(ran.check("t/p/output")["control"].as_str().unwrap(), "`RACE type=VGPR` added");
}

#[test]
fn the_profilers_echo_of_the_command_is_not_the_probes_output() {
    let project = racing("{ matches: [LD_PRELOAD] }");
    has(&project.read("stderr.log"), "LD_PRELOAD");
    project.run("").exits(1).has("t/p/output", "fail workload", "it is not there");
}
