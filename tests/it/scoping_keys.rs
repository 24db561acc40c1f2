//! The keys of a probe that say which dispatches its checks count.

use crate::support::{Outcome, Probe};

fn green(capture: &str, keys: &str) -> Outcome {
    Probe::capture(capture).keys(keys).run().exits(0)
}

#[test]
fn a_region_takes_in_other_threads_unless_threads_is_own() {
    green("two-threads", "region: probe_region, expect: { dispatches: 3 }")
        .says("launched 2 dispatches inside it");
    green("two-threads", "region: probe_region, threads: own, expect: { dispatches: 1 }");
}

#[test]
fn a_count_may_have_a_minimum_of_zero_if_it_has_a_maximum() {
    green(
        "matmul",
        "region: probe_region, expect: { dispatches: { min: 0, max: 2 }, kernels: { k: { match: Cijk_, outside: 0 } } }",
    );
}

#[test]
fn region_regex_takes_in_every_range_that_matches() {
    green("disjoint", "region_regex: 'probe_region.*', expect: { dispatches: 5, ranges: 3 }");
    green("fork", "region_regex: '.*', all_inside: true, expect: { ranges: 3, processes: 1 }");
}

#[test]
fn with_no_hip_trace_a_region_is_scoped_by_marker_or_by_time() {
    green("matmul", "region: probe_region, hip_trace: false").has(
        "t/p/scoped",
        "pass",
        "by marker",
    );
    green("matmul, LINE: '6.4'", "region: probe_region, hip_trace: false")
        .says("warning: attribution by time");
}

#[test]
fn with_no_region_the_whole_trace_is_counted() {
    let whole =
        green("disjoint", "expect: { dispatches: 7, kernels: { k: { match: Cijk_, inside: 2 } } }");
    assert!(whole.checks().iter().all(|check| check["id"] != "t/p/scoped"));
}
