//! Counters that need several passes, each of which runs the workload again.

use crate::support::{Place, Probe, Project, captures, lacks};

const PASSES: &str = "counters: { pmc: [[SQ_WAVES], [GRBM_COUNT]] }";

#[test]
fn passes_of_two_processes_count_each_process_once() {
    Probe::driven("passes-two-processes")
        .keys(PASSES)
        .keys("region: probe_region, expect: { processes: 2, ranges: 2 }")
        .run()
        .exits(0);
}

#[test]
fn a_pass_that_lacks_a_process_is_red() {
    let probe =
        Probe::driven("passes-two-processes").keys(PASSES).env("AT_EXIT: rm -f $out/pass_2/*/33_*");
    probe.run().exits(1).has("t/p/trace", "fail workload", "the passes did not all");
}

#[test]
fn a_workload_that_fails_in_the_first_pass_is_reported_with_its_own_status() {
    let run = Probe::driven("passes-exit-3").script("exit 3").keys(PASSES).run().exits(1);
    lacks(&run.said(), "does not know");
    run.has("t/p/exit", "fail workload", "saw exit 3\nit also fails").has(
        "t/p/trace",
        "fail workload",
        "pass 2 never ran",
    );
}

#[test]
fn passes_that_dispatch_different_kernels_fail() {
    Probe::driven("passes-differ").keys(PASSES).run().exits(1).has(
        "t/p/trace",
        "fail workload",
        "did not all dispatch the same",
    );
}

#[test]
fn of_passes_that_differ_the_report_shows_the_fuller_one() {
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
#[ignore = "needs Docker"]
fn of_several_passes_in_a_container_only_an_unknown_counter_is_red() {
    let keys = "counters: { pmc: [[SQ_WAVES, GRBM_COUNT], [UNKNOWN, TCC_HIT]] }, region: probe_region, expect: { dispatches: 1, ranges: 1, processes: 1 }";
    let run = Probe::capture("unsynced").keys(keys).on(Place::Docker).run().exits(1).has(
        "t/p/counter.TCC_HIT",
        "pass",
        "the 5 selected",
    );
    assert_eq!(run.says("does not know a counter").red(), ["t/p/counter.UNKNOWN"]);
}
