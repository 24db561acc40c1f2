//! Each known failure gets its cause and a remedy.

use crate::support::{Outcome, Place, Probe, Project, has};

fn probe(script: &str) -> Outcome {
    Probe::capture("matmul").script(script).run()
}

#[test]
fn every_signature_has_its_cause_and_remedy() {
    let cases = [
        (
            "Unable to open /dev/kfd read-write: No such file or directory",
            3,
            "did not reach the job",
        ),
        ("Unable to open /dev/kfd read-write: Permission denied", 3, "give the node's group"),
        ("Unable to open /dev/kfd read-write: Invalid argument", 3, "reload amdgpu"),
        ("Unable to find group render: no matching entries in group file", 1, "use its number"),
        ("RuntimeError: No HIP GPUs are available", 3, "masks stack"),
        ("No space left on device", 1, "free some space"),
        ("Error while creating shared memory segment", 1, "shm: 16g"),
        ("Unable to clean or reset the repository", 1, "root-owned"),
        ("HIP error: no ROCm-capable device is detected", 3, "masks stack"),
        (
            "Call returned HSA_STATUS_ERROR_OUT_OF_RESOURCES: The runtime failed",
            3,
            "could not start",
        ),
        (
            "Queue aborting with error : HSA_STATUS_ERROR_OUT_OF_RESOURCES: The runtime",
            1,
            "scratch",
        ),
        ("device kernel image is invalid", 1, "--offload-arch"),
        ("uncorrectable ECC error encountered", 3, "reset it"),
        ("HIP error: invalid device ordinal", 1, "gpu.count"),
        ("No space left on device\nError while creating shared memory segment", 1, "shm: 16g"),
        ("Caught signal 7 (Bus error: nonexistent physical address)", 1, "shm: 16g"),
        ("HIP error: invalid device function", 1, "build for it"),
        ("hipErrorNoBinaryForGpu", 1, "build for it"),
        ("Memory access fault by GPU node-2", 1, "HSA_OVERRIDE_GFX_VERSION"),
        ("HW Exception by GPU node-4", 3, "reset it"),
        ("reason :GPU Hang", 3, "reset it"),
        ("HW Exception Error", 3, "reset it"),
        ("HIP error: unspecified launch failure", 1, "core: 1"),
        ("HIP error: invalid kernel file", 1, "build for it"),
        ("RuntimeError: No CUDA GPUs are available", 3, "masks stack"),
        ("CUDA out of memory", 1, "make it smaller"),
        ("OSError: [Errno 24] Too many open files", 1, "nofile"),
        ("The memory capacity is unbalanced", 3, "probegate clean"),
        ("HIP out of memory", 1, "make it smaller"),
        ("libdw.so.1: cannot open shared object file", 1, "install libdw"),
        ("Fatal error: rocprof-trace-decoder library path not found", 1, "decoder is missing"),
        ("Option registered more than once", 1, "two copies"),
        ("CONFIGURATION_LOCKED", 1, "bundles its own"),
        ("Signal 11 (SIGSEGV)", 1, "torch.profiler"),
        ("Found 1 error (1 fixed, 0 remaining).", 1, "--no-fix"),
    ];
    for (signature, code, remedy) in cases {
        let result = if code == 3 { "error runner" } else { "fail workload" };
        let run = probe(&format!("echo '{signature}' >&2; exit 1"))
            .exits(code)
            .has("t/p/exit", result, remedy);
        // A broken runner blocks the other checks; a broken workload's trace is still judged.
        run.has("t/p/arch", if code == 3 { "error runner" } else { "pass" }, "");
    }
}

#[test]
fn a_signature_in_a_job_that_passes_is_only_a_warning() {
    probe("echo reason :GPU Hang").exits(0).says("warning: known failure `reason :GPU Hang`");
}

#[test]
fn a_failed_probe_is_run_once_without_the_profiler() {
    probe("exit 1").exits(1).has("t/p/exit", "fail workload", "the profiler is not to blame");
    probe("[ -z \"$PROFILED\" ] || { echo No HIP GPUs are available; exit 1; }")
        .exits(1)
        .has("t/p/exit", "fail workload", "the profiler is to blame")
        .says("bundle a second ROCm");
}

#[test]
fn vram_that_was_in_use_at_the_start_shifts_the_blame() {
    for (used, code, result) in [("94", 3, "error runner"), ("5", 1, "fail workload")] {
        let project = Probe::capture("matmul").script("echo HIP out of memory; exit 1").project();
        let device = "../aside/sysroot/sys/class/drm/renderD128/device";
        project.write(format!("{device}/mem_info_vram_used"), used);
        project.write(format!("{device}/mem_info_vram_total"), "100");
        project.run("").exits(code).has("t/p/exit", result, "HIP out of memory");
    }
}

#[test]
fn what_the_profiler_only_logs_becomes_a_warning() {
    let run = probe("echo 'start time is after end time; could not be locked for profiling due to lack of permissions' >&2").exits(0);
    has(&run.junit, "had to repair timestamps");
    has(&run.junit, "counters may be wrong");
}

#[test]
fn a_gate_that_was_given_no_gpu_is_told_to_ask_for_one() {
    for signature in ["No HIP GPUs are available", "Unable to open /dev/kfd read-write"] {
        let project = Project::plain(&format!(
            "gates: {{ g: {{ run: [sh, -c, 'echo {signature}; false'], unproven: why }} }}"
        ));
        project.run("").exits(1).has("t/g/exit", "fail workload", "given no GPU");
    }
}

#[test]
fn a_phrase_from_a_passing_test_or_a_warning_blames_nobody_else() {
    let scripts = [
        "echo 'test_hang[reason :GPU Hang] PASSED'; echo test_race FAILED",
        "echo reason :GPU Hang; echo '[       OK ] A.a'; echo '[  FAILED  ] A.b'",
        "echo reason :GPU Hang >&2; echo test_race FAILED",
        "echo UserWarning: reason :GPU Hang",
        "echo reason :GPU Hang; seq 300",
    ];
    for script in scripts {
        probe(&format!("{script}; exit 1")).exits(1).has("t/p/exit", "fail workload", "reset it");
    }
    probe("echo a PASSED; echo b FAILED; echo reason :GPU Hang; exit 1").exits(3);
}

#[test]
fn a_probe_that_falls_back_to_the_cpu_is_the_runners_fault() {
    let with_no_trace = |script| Probe::with_env("").script(script).run();
    with_no_trace("echo Unable to open /dev/kfd read-write: Permission denied >&2").exits(3).has(
        "t/p/trace",
        "error runner",
        "kfd",
    );
    with_no_trace("true").exits(1);
}

#[test]
fn a_rerun_that_fails_in_another_way_shows_nothing() {
    for script in [
        "[ -z \"$PROFILED\" ] || exit 1; exit 2",
        "echo cause $PROFILED: ${PROFILED:-other} >&2; exit 1",
    ] {
        probe(script).exits(1).has("t/p/exit", "fail workload", "fails in another way");
    }
}

#[test]
fn the_time_of_the_rerun_counts_towards_the_jobs() {
    let run = probe("sleep 1; false");
    assert!(run.run["jobs"][1]["seconds"].as_f64().unwrap() >= 2.0);
}

#[test]
fn a_gate_that_finds_no_gpu_and_exits_0_without_its_work_blames_the_runner() {
    for expect in
        ["output: { matches: [done] }", "files: [result]", "metrics: { m: { regex: 'n=(.)' } }"]
    {
        for (said, code) in
            [("Unable to open /dev/kfd read-write: Invalid argument", 3), ("hello", 1)]
        {
            let gate = format!(
                "gates: {{ g: {{ run: [echo, '{said}'], gpu: {{ count: 1 }}, expect: {{ {expect} }} }} }}"
            );
            Project::on(Place::Host, &gate).run("").exits(code);
        }
    }
}
