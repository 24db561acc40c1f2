//! A probe's `thread_trace`. The stand-in profiler returns the statistics of a real one.

use crate::support::generate::find;
use crate::support::{Probe, has, shared};

const ID: &str = "t/p/thread-trace";

/// The capture has one randn launch, and four of one GEMM, whose dispatch ids are 1, 2, 3 and 5.
fn probe(settings: &str) -> Probe {
    let stats = find(&shared("captures/hardware/att-mi325x-stats"), "stats_ui");
    Probe::capture("unsynced")
        .keys(&format!("thread_trace: {{ {settings} }}"))
        .env(&format!("ATT_STATS: '{}'", stats.display()))
}

fn tracing_two_gemms() -> Probe {
    probe("kernels: Cijk_, iterations: '2,4'")
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_the_resource_mode_reaches_the_profiler() {
    let mut project = probe("resource_mode: code-object").project();
    project.set("MORE_HELP", "  --att-resource-mode MODE");
    project.run("").exits(0).has(ID, "pass", "dispatches 1, 4");
    has(&project.read("out/t/p/stderr.log"), "resource mode code-object");
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_a_thread_trace_must_cover_exactly_the_selected_dispatches() {
    tracing_two_gemms().run().exits(0).has(ID, "pass", "dispatches 2, 5");
    for (probe, message) in [
        (tracing_two_gemms().env("RANGE_AS_READ: 2-4"), "saw it for 2, 3, 5"),
        (tracing_two_gemms().edit_trace("rm -r ui_*_5"), "saw it for 2"),
        (tracing_two_gemms().edit_trace("rm -r ui_*"), "librocprof-trace-decoder.so"),
    ] {
        probe.run().exits(1).has(ID, "fail workload", message);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_a_thread_trace_that_was_not_decoded_is_an_error() {
    for (edit, message) in [
        ("cd ui_*_5; mv code.json other", "nothing was decoded"),
        (": >ui_output_agent_14920_dispatch_5/code.json", "nothing was decoded"),
        ("sed -i 2~1d stats_*_5.csv", "nothing was decoded"),
        ("mv ui_*_5 ui_output_new", "not named as"),
    ] {
        tracing_two_gemms().edit_trace(edit).run().exits(1).has(ID, "error workload", message);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_a_missing_decoder_is_named() {
    let complaint = "BROKEN_PROFILER: rocprof-trace-decoder library path not found";
    tracing_two_gemms().env(complaint).run().exits(1).has(
        ID,
        "error workload",
        "decoder is missing",
    );
}
