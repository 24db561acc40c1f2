//! Which dispatches `probegate trace` places inside a region, and what counts as a range.

use crate::support::lacks;
use crate::support::traces::{edited_recording, trace};

#[test]
fn the_message_is_found_in_the_function_or_the_name_column() {
    let edits = [
        "true",
        "sed -i 1s/Function/Name/ $M",
        r#"sed -i '1s/$/,"Name"/; 2s/"probe_region"/"roctxRangePushA"/; 2s/$/,"probe_region"/' $M"#,
        r#"sed -i '1s/"Function"/"Name","Function"/; 2s/"probe_region"/"a, b",&/' $M"#,
        r#"sed -i '1s/"Function"/&,"Name"/; 2s/"probe_region"/"",&/' $M"#,
    ];
    for recording in ["rocm-6.4/matmul", "rocm-7.2/matmul"] {
        for edit in edits {
            trace(recording, edit).exits(0).says("(2 of 3)");
        }
    }
}

#[test]
fn a_trace_with_no_dispatch_is_red_even_with_no_region() {
    edited_recording("rocm-7.2/matmul", "").probegate("trace .").exits(0);
    edited_recording("rocm-7.2/matmul", "sed -i '2,$d' $K").probegate("trace .").exits(1);
}

#[test]
fn roctx_calls_that_open_no_range_are_not_ranges() {
    for edit in ["s/probe_region/roctxProfilerResume/", "s/CORE_RANGE_API/NAME_API/"] {
        let project = edited_recording("rocm-7.2/matmul", &format!("sed -i {edit} $M"));
        project.probegate("trace . --region-regex '.*'").exits(1).says("has no ranges");
    }
}

#[test]
fn the_domain_does_not_matter() {
    trace("rocm-7.2/matmul", "sed -i s/CORE_RANGE_API/CORE_API/ $M").exits(0).says("(2 of 3)");
    trace("rocm-6.4/matmul", "sed -i s/CORE_API/CORE_RANGE_API/ $M").exits(0).says("(2 of 3)");
}

#[test]
fn a_mark_is_not_a_range() {
    trace("rocm-7.2/matmul", r"sed -i '2s/,\([0-9]*\),[0-9]*$/,\1,\1/' $M")
        .exits(1)
        .says("not found in the marker trace")
        .says("is a mark");
}

#[test]
fn disjoint_ranges_are_not_merged_into_one_window() {
    for recording in ["rocm-6.4/disjoint", "rocm-7.2/disjoint"] {
        lacks(&trace(recording, "true").exits(0).says("(4 of 7)").stdout, "AbsFunctor");
    }
}

#[test]
fn work_that_was_queued_before_the_range_is_outside_it() {
    trace("rocm-7.2/queued", "true").exits(0).says("(1 of 5)");
}

#[test]
fn a_short_row_is_an_error_and_not_a_smaller_count() {
    trace("rocm-7.2/matmul", "sed -i '2s/,[0-9]*$//' $M")
        .exits(2)
        .says("marker_api_trace.csv, line 2");
    trace("rocm-7.2/matmul", "sed -i '3s/,[0-9]*$//' $K").exits(2).says("kernel_trace.csv, line 3");
}

#[test]
fn a_range_covers_only_its_own_process() {
    let project = edited_recording(
        "rocm-7.2/two-processes",
        "rm 10328_marker*; sed -i '2s/,[0-9]*,[0-9]*$/,1,9999999999999/' 10324_marker*",
    );
    project.probegate("trace . --region probe_region").exits(0).says("(2 of 6)");
}

#[test]
fn a_range_of_a_process_with_no_dispatch_matches_nothing() {
    // As when a fixed -o lets one process write over another's file.
    trace("rocm-7.2/matmul", "sed -i s/10231,10231/777,777/ $M")
        .exits(1)
        .says("matched no dispatch");
}

#[test]
fn a_lost_hip_call_falls_back_to_time_and_warns() {
    trace("rocm-7.2/matmul", "sed -i /hipMemsetAsync/d $H")
        .exits(0)
        .says("(2 of 3)")
        .says("warning: attribution by time");
}
