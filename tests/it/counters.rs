//! A probe's `counters`, and the selection of the launches that are counted.

use crate::support::{Outcome, Probe, Project, captures, has, shared};

const WAVES: &str = "t/p/counter.SQ_WAVES";

/// The capture has one randn launch, and four of one GEMM, whose dispatch ids are 1, 2, 3 and 5.
fn probe(keys: &str) -> Probe {
    Probe::capture("unsynced").keys(keys)
}

fn counting_every_launch() -> Probe {
    probe("counters: { pmc: [SQ_WAVES] }")
}

fn counting_gemms(iterations: &str) -> Probe {
    probe(&format!("counters: {{ pmc: [SQ_WAVES], kernels: Cijk_, iterations: {iterations} }}"))
        .keys("expect: { counters: { SQ_WAVES: { min: 1, max: 20000 } } }")
}

#[test]
fn counters_of_exactly_the_selected_launches_pass() {
    for (iterations, count) in [("3", 1), ("2-4", 3), ("'1,3-4'", 3)] {
        let green = counting_gemms(iterations).run().exits(0).has(
            WAVES,
            "pass",
            &format!("exactly the {count} selected"),
        );
        has(
            green.check(WAVES)["control"].as_str().unwrap(),
            "a row dropped (in memory); and with a value pushed to 0 (in memory); and with a value pushed to 40000",
        );
    }
}

#[test]
fn counters_of_other_launches_than_the_selected_fail() {
    for (counted, message) in [
        ("2,4", "selected but not counted: 3 (Cijk_"),
        ("1-4", "counted but not selected: 1"),
        ("1-3", "saw it for 3"),
    ] {
        let probe = counting_gemms("2-4").env(&format!("RANGE_AS_READ: '{counted}'"));
        probe.run().exits(1).has(WAVES, "fail workload", message);
    }
}

#[test]
fn a_counter_that_is_out_of_range_or_missing_fails() {
    for (edit, message) in [
        ("sed -i s/16384.000000/0.00000000e+00/ host/*counter*", "accumulate()"),
        ("sed -i 3s/16384/99999/ host/*counter*", "saw 99999 for dispatch 3"),
        ("rm host/*counter*", "saw it for none"),
    ] {
        counting_gemms("2-4").edit_trace(edit).run().exits(1).has(WAVES, "fail workload", message);
    }
}

#[test]
fn a_selection_of_no_launch_fails() {
    counting_gemms("9").run().exits(1).has(WAVES, "fail workload", "selects no dispatch");
}

#[test]
fn a_counter_that_is_not_a_number_fails() {
    let probe = counting_every_launch().edit_trace("sed -i 2s/16384.000000/nan/ host/*counter*");
    probe.run().exits(1).has(WAVES, "fail workload", "NaN");
}

#[test]
fn counters_do_not_replace_a_lost_kernel_trace() {
    let probe = counting_every_launch().edit_trace("rm host/*kernel*");
    probe.run().exits(1).has("t/p/trace", "fail workload", "no kernel trace");
}

#[test]
fn a_pause_allows_a_gap_but_no_counters_within_it() {
    let pause = captures("emulated/hip-7.2/paused/trace/vm/3597_marker_api_trace.csv");
    let pause = format!(
        "grep Pause {} | sed s/3597/$(ls host | head -1 | cut -d_ -f1)/g >>$(ls host/*marker*); sed -i 3d host/*kernel*",
        pause.display()
    );
    counting_every_launch().edit_trace(&format!("{pause} host/*counter*")).run().exits(0);
    counting_every_launch().edit_trace(&pause).run().exits(1).has(
        WAVES,
        "fail workload",
        "counted but not selected: 2",
    );
}

fn judge_capture(capture: &str, arch: &str, counters: &str) -> Outcome {
    let project = Project::new();
    project
        .sh(&format!("cp -R '{}' p && chmod -R u+w p", shared("captures").join(capture).display()));
    project.write_recorded_probe(&format!("hip_trace: false, {counters}"));
    project.set_key("gpu/arch", arch);
    project.run("--recorded")
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_counters_of_pytorch_on_gfx950_are_judged() {
    let pytorch = |keys: &str| judge_capture("hardware/gfx950-pytorch-pmc", "gfx950", keys);
    let counter = "TCP_TOTAL_CACHE_ACCESSES_sum";
    let name = &format!("t/p/counter.{counter}");
    let collect = format!("counters: {{ pmc: [{counter}] }}");
    pytorch(&collect).exits(0).has(name, "pass", "the 241 selected");
    pytorch(&format!("{collect}, expect: {{ counters: {{ {counter}: {{ max: 0.5 }} }} }}"))
        .exits(1)
        .has(name, "fail workload", "at most 0.5");
    pytorch(&format!("counters: {{ pmc: [{counter}], kernels: elementwise }}")).exits(1).has(
        name,
        "fail workload",
        "counted but not selected",
    );
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_several_passes_of_counters_on_mi300x_are_judged() {
    let passes = "counters: { pmc: [[SQ_WAVES], [GRBM_GUI_ACTIVE]] }, expect: { counters: { SQ_WAVES: { min: 1 } } }";
    judge_capture("hardware/compute-mi300x-long", "gfx942", passes)
        .has(WAVES, "pass", "the 3 selected")
        .has("t/p/counter.GRBM_GUI_ACTIVE", "pass", "");
}

#[test]
fn launches_that_the_real_profiler_selected_pass() {
    for folder in ["launch-selection", "launch-selection-6.4"] {
        let keys = "counters: { pmc: [SQ_WAVES], kernels: AbsFunctor, iterations: 2-4 }";
        Probe::driven(folder).keys(keys).run().exits(0).has(
            "t/p/counter.SQ_WAVES",
            "pass",
            "the 3 selected",
        );
    }
}

#[test]
fn counters_that_the_real_profiler_took_in_a_pause_fail() {
    let run = Probe::driven("counting-while-paused")
        .keys("counters: { pmc: [SQ_WAVES], kernels: AbsFunctor }")
        .run()
        .exits(1);
    run.has("t/p/counter.SQ_WAVES", "fail workload", "the 4 selected dispatches, saw it for 7");
}

#[test]
fn a_kernel_pattern_is_rewritten_for_the_profiler_or_refused() {
    let plan = |kernels: &str| {
        let keys = format!("counters: {{ pmc: [A], kernels: '{kernels}' }}");
        Probe::driven("unread-regex").keys(&keys).project().probegate("plan")
    };
    plan("(?:Abs|Neg)Functor").exits(0).says("'(Abs|Neg)Functor'");
    plan(r"\bAbs").exits(2).says(r"does not know `\b`").says("probegate.yaml:4");
    plan("(?i)abs").exits(2).says("does not know `(?i)`");
}
