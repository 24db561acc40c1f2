//! Counters, launch selection, thread trace, attach and `profile`.

use crate::support::generate::find;
use crate::support::images::ROCM;
use crate::support::{Outcome, Place, Project, captures, has, lacks, shared};

/// The capture has one randn launch, and four of one GEMM, whose dispatch ids are 1, 2, 3 and 5.
fn probe(place: Place, keys: &str, env: &str) -> Project {
    let keys = if keys.contains("run:") { keys.into() } else { format!("run: ['true'], {keys}") };
    Project::on(
        place,
        &format!("probes: {{ p: {{ {keys}, env: {{ CAPTURE: unsynced, {env} }} }} }}"),
    )
}

fn run(keys: &str, env: &str) -> Outcome {
    probe(Place::Host, keys, env).run("")
}

const WAVES: &str = "t/p/counter.SQ_WAVES";

#[test]
fn exactly_the_selected_launches_must_be_counted() {
    let keys = |iterations: &str| {
        format!(
            "counters: {{ pmc: [SQ_WAVES], kernels: Cijk_, iterations: {iterations} }}, expect: {{ counters: {{ SQ_WAVES: {{ min: 1, max: 20000 }} }} }}"
        )
    };
    for (iterations, count) in [("3", 1), ("2-4", 3), ("'1,3-4'", 3)] {
        let green = run(&keys(iterations), "").exits(0).has(
            WAVES,
            "pass",
            &format!("exactly the {count} selected"),
        );
        has(
            green.check(WAVES)["control"].as_str().unwrap(),
            "a row dropped; and with a value pushed to 0; and with a value pushed to 40000",
        );
    }
    let red = |env: &str, message: &str| {
        run(&keys("2-4"), env).exits(1).has(WAVES, "fail workload", message)
    };
    red("RANGE_AS_READ: '2,4'", "selected but not counted: 3 (Cijk_");
    red("RANGE_AS_READ: 1-4", "counted but not selected: 1");
    red("RANGE_AS_READ: 1-3", "saw it for 3");
    red("SPOIL: sed -i s/16384.000000/0.00000000e+00/ host/*counter*", "accumulate()");
    red("SPOIL: sed -i 3s/16384/99999/ host/*counter*", "saw 99999 for dispatch 3");
    red("SPOIL: rm host/*counter*", "saw it for none");
    run(&keys("9"), "").exits(1).has(WAVES, "fail workload", "selects no dispatch");
    run("counters: { pmc: [SQ_WAVES] }", "SPOIL: sed -i 2s/16384.000000/nan/ host/*counter*")
        .exits(1)
        .has(WAVES, "fail workload", "NaN");
    run("counters: { pmc: [SQ_WAVES] }", "SPOIL: rm host/*kernel*").exits(1).has(
        "t/p/trace",
        "fail workload",
        "no kernel trace",
    );
}

#[test]
#[ignore = "needs Docker"]
fn several_passes_work_in_containers_and_an_unknown_counter_is_red() {
    let keys = "counters: { pmc: [[SQ_WAVES, GRBM_COUNT], [UNKNOWN, TCC_HIT]] }, region: probe_region, expect: { dispatches: 1, ranges: 1, processes: 1 }";
    let run = probe(Place::Docker, keys, "").run("").exits(1).has(
        "t/p/counter.TCC_HIT",
        "pass",
        "the 5 selected",
    );
    assert_eq!(run.says("does not know a counter").red(), ["t/p/counter.UNKNOWN"]);
}

#[test]
fn a_pause_allows_a_gap_but_no_counters_within_it() {
    let pause = captures("emulated/hip-7.2/paused/trace/vm/3597_marker_api_trace.csv");
    let pause = format!(
        "grep Pause {} | sed s/3597/$(ls host | head -1 | cut -d_ -f1)/g >>$(ls host/*marker*); sed -i 3d host/*kernel*",
        pause.display()
    );
    let keys = "counters: { pmc: [SQ_WAVES] }";
    run(keys, &format!("SPOIL: '{pause} host/*counter*'")).exits(0);
    run(keys, &format!("SPOIL: '{pause}'")).exits(1).has(
        WAVES,
        "fail workload",
        "counted but not selected: 2",
    );
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_real_counter_files_are_judged() {
    let judge = |capture: &str, arch: &str, counters: &str| {
        let project = Project::new();
        project.sh(&format!(
            "cp -R '{}' p && chmod -R u+w p",
            shared("captures").join(capture).display()
        ));
        let probe = format!("{{ run: [x], hip_trace: false, {counters} }}");
        project.write("probegate.yaml", format!("version: 1\ngpu: {{ arch: {arch} }}\ntargets: {{ t: {{ host: true, recorded: . }} }}\nprobes: {{ p: {probe} }}"));
        project.run("--recorded")
    };
    let pytorch = |keys: &str| {
        judge(
            "hardware/gfx950-pytorch-pmc",
            "gfx950",
            &keys.replace("NAME", "TCP_TOTAL_CACHE_ACCESSES_sum"),
        )
    };
    let name = "t/p/counter.TCP_TOTAL_CACHE_ACCESSES_sum";
    pytorch("counters: { pmc: [NAME] }").exits(0).has(name, "pass", "the 241 selected");
    pytorch("counters: { pmc: [NAME] }, expect: { counters: { NAME: { max: 0.5 } } }")
        .exits(1)
        .has(name, "fail workload", "at most 0.5");
    pytorch("counters: { pmc: [NAME], kernels: elementwise }").exits(1).has(
        name,
        "fail workload",
        "counted but not selected",
    );
    let passes = "counters: { pmc: [[SQ_WAVES], [GRBM_GUI_ACTIVE]] }, expect: { counters: { SQ_WAVES: { min: 1 } } }";
    judge("hardware/compute-mi300x-long", "gfx942", passes)
        .has(WAVES, "pass", "the 3 selected")
        .has("t/p/counter.GRBM_GUI_ACTIVE", "pass", "");
}

#[test]
fn a_flag_that_the_profiler_lacks_is_an_error_that_names_it() {
    let lacking = |keys: &str, line: &str, flag: &str| {
        let project = probe(Place::Host, keys, "");
        project.edit(
            "probegate.yaml",
            "host: true,",
            &format!("host: true, env: {{ LINE: '{line}' }}"),
        );
        project.run("").exits(1).has("t/p/exit", "error workload", &format!("needs {flag},"));
    };
    lacking("attach: { after: 1s, duration: 1s }", "6.4", "--attach");
    lacking("thread_trace: {}", "6.4", "--att");
    lacking("thread_trace: { resource_mode: hsa }", "7.x", "--att-resource-mode");
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_thread_trace_must_be_decoded_for_exactly_the_selected_dispatches() {
    let stats = find(&shared("captures/hardware/att-mi325x-stats"), "stats_ui");
    let run =
        |keys: &str, env: &str| run(keys, &format!("ATT_STATS: '{}', {env}", stats.display()));
    let keys = "thread_trace: { kernels: Cijk_, iterations: '2,4' }";
    let id = "t/p/thread-trace";
    let mut project = probe(Place::Host, "thread_trace: { resource_mode: code-object }", "");
    project.set("MORE_HELP", "  --att-resource-mode MODE");
    project.set("ATT_STATS", stats.to_str().unwrap());
    project.run("").exits(0).has(id, "pass", "dispatches 1, 4");
    has(&project.read("out/t/p/stderr.log"), "resource mode code-object");

    run(keys, "").exits(0).has(id, "pass", "dispatches 2, 5");
    run(keys, "RANGE_AS_READ: 2-4").exits(1).has(id, "fail workload", "saw it for 2, 3, 5");
    run(keys, "SPOIL: rm -r ui_*_5").exits(1).has(id, "fail workload", "saw it for 2");
    run(keys, "SPOIL: rm -r ui_*").exits(1).has(id, "fail workload", "librocprof-trace-decoder.so");
    run(keys, "SPOIL: cd ui_*_5; mv code.json other").exits(1).has(
        id,
        "error workload",
        "nothing was decoded",
    );
    run(keys, "SPOIL: ': >ui_output_agent_14920_dispatch_5/code.json'").exits(1).has(
        id,
        "error workload",
        "nothing was decoded",
    );
    run(keys, "SPOIL: sed -i 2~1d stats_*_5.csv").exits(1).has(
        id,
        "error workload",
        "nothing was decoded",
    );
    run(keys, "SPOIL: mv ui_*_5 ui_output_new").exits(1).has(id, "error workload", "not named as");
    run(keys, "BROKEN_PROFILER: rocprof-trace-decoder library path not found").exits(1).has(
        id,
        "error workload",
        "decoder is missing",
    );
}

#[test]
fn attached_on_the_host() {
    the_workload_must_outlive_the_profiler_and_exit_cleanly(Place::Host);
}

#[test]
#[ignore = "needs Docker"]
fn attached_in_containers() {
    the_workload_must_outlive_the_profiler_and_exit_cleanly(Place::Docker);
}

fn the_workload_must_outlive_the_profiler_and_exit_cleanly(place: Place) {
    let attach = |script: &str, env: &str| {
        probe(
            place,
            &format!("run: [sh, -c, '{script}'], attach: {{ after: 200ms, duration: 100ms }}"),
            env,
        )
        .run("")
    };
    // It runs until the profiler has detached.
    let outlive =
        "until [ -e $HOME/../out/attach.exit ] || [ -z \"$ROCP_TOOL_ATTACH\" ]; do sleep 0.1; done";
    attach(outlive, "SPOIL: sed -i 2d host/*kernel*").exits(0).has(
        "t/p/attach",
        "pass",
        "4 dispatches while attached",
    );
    attach(outlive, "SPOIL: sed -i 3d host/*kernel*").exits(1).has(
        "t/p/trace",
        "fail workload",
        "gap",
    );
    attach(&format!("{outlive}; exit 9"), "").exits(1).has("t/p/exit", "fail workload", "exit 9");
    attach("true", "").exits(1).has("t/p/attach", "fail workload", "had ended");
    attach(outlive, "SPOIL: 'false'").exits(1).has("t/p/attach", "fail workload", "gave exit 1");
    attach(outlive, "SPOIL: rm -r host").exits(1).has("t/p/attach", "error workload", "no trace");
}

#[test]
#[ignore = "needs Docker"]
fn profile_prints_a_kernel_report_and_keeps_its_evidence() {
    let project = Project::with_target(Place::Docker, "env: { CAPTURE: unsynced }", "");
    let profile = |flags: &str| {
        project.finish(
            project.spawn(&format!("profile --out out {flags} -- echo 1.10 '{{a}}'")),
            "out",
        )
    };
    let text = profile("--region probe_region --pmc SQ_WAVES").exits(0).stdout;
    assert!(text.starts_with("rocprofv3 kernel profile (region 'probe_region' (1 of 5)"), "{text}");
    has(&text, "SQ_WAVES = 16384");
    lacks(&text, "GREEN");
    assert_eq!(project.read("out/t/profile/stdout.log"), "1.10 {a}\n");
    project.probegate("replay out").exits(0);

    for (flag, wanted) in
        [("--kernel-iteration 4", &[5][..]), ("--kernel-iteration-range 2-3", &[2, 3])]
    {
        let report = profile(&format!("--target t --pmc A,B --kernel Cijk_ {flag} --format json"))
            .exits(0)
            .json();
        let counted = report["dispatches"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["counters"]["B"] == 16384.0);
        let counted: std::collections::BTreeSet<_> =
            counted.map(|row| row["dispatch_id"].as_u64().unwrap()).collect();
        assert_eq!(Vec::from_iter(counted), wanted);
    }
    profile("--region nowhere").exits(1).says("not found in the marker trace");
    profile(&format!("--image {}", *ROCM)).exits(1).has(
        "image/profile/trace",
        "error workload",
        "no trace",
    );
    profile("--target u").exits(2).says("did you mean `t`?");
}

#[test]
fn profile_refuses_launches_that_rocprofv3_would_misread() {
    let refused = |flags: &str| {
        Project::new().probegate(&format!("profile --image i --pmc A {flags} -- x")).exits(2)
    };
    refused("--kernel-iteration 1 --kernel-iteration-range 2-4").says("cannot be used with");
    refused("--kernel-iteration-range [2,4]").says("`2-4`").says("`2,4`");
    refused("--kernel-iteration-range 4-2").says("backwards");
    refused("--kernel-iteration 0").says("--kernel-iteration");
}
