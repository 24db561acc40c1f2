//! Evidence that the profiler itself leaves in doubt decides nothing.

use crate::support::Probe;

#[test]
fn a_count_that_depends_on_a_dispatch_placed_by_time_is_unproved() {
    // The last launch is then not on record.
    const EDIT: &str = "id=$(tail -n 1 */*kernel_trace.csv | awk -F, '{ print $(NF-13) }'); sed -i \"/,8,8,$id,/d\" */*hip_api*";
    let run = |more: &str, dispatches: &str| {
        Probe::emulated("libraries/rocblas-disjoint")
            .edit_trace(&format!("{EDIT}; {more}"))
            .keys(&format!("region: probe_region, expect: {{ dispatches: {dispatches} }}"))
            .run()
    };
    for more in ["true", "rm ../hip-log/*"] {
        run(more, "3").exits(4).has("t/p/dispatches", "error unproved", "placed by when they ran");
    }
    run("true", "{ min: 2, max: 4 }").exits(0);
}

#[test]
fn a_median_that_repaired_times_could_decide_is_unproved() {
    let run = |repaired: usize| {
        Probe::capture("matmul")
            .script(&format!("yes start time is after end time | head -n {repaired} >&2"))
            .keys("expect: { kernels: { k: { match: '.', inside: 3, median: { max: 1s } } } }")
            .run()
    };
    run(1).exits(0);
    run(2).exits(4).has("t/p/kernel.k", "error unproved", "clock skew");
}

#[test]
fn a_bound_on_counters_that_may_be_inaccurate_is_unproved() {
    let run = |bounds: &str| {
        Probe::capture("matmul")
            .script(
                "echo 'Device 1 could not be locked for profiling due to lack of permissions' >&2",
            )
            .keys(&format!(
                "counters: {{ pmc: [SQ_WAVES] }}, expect: {{ counters: {{ SQ_WAVES: {bounds} }} }}"
            ))
            .run()
    };
    run("{ min: 1 }").exits(0);
    run("{ min: 2 }").exits(4);
    run("{ max: 20000 }").exits(4).has("t/p/counter.SQ_WAVES", "error unproved", "PERFMON");
}

#[test]
fn a_probes_folder_is_read_without_the_traces_of_its_other_steps() {
    let project = Probe::capture("matmul").project();
    project.run("").exits(0);
    let other = crate::support::captures("profiler/7.x/disjoint-hip");
    project.sh(&format!("cp -R '{}' out/t/p/baseline-run-1", other.display()));
    project.probegate("trace out/t/p --region probe_region").exits(0).says("(2 of 3)");
}
