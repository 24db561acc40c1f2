//! The ways in which one tool listed every kernel under a header that claimed to be scoped.

use crate::support::{Outcome, Project, repo};

/// A real trace's CSV files, after `spoil` has run among them with `$M`, `$K` and `$H` naming them.
pub fn spoil_copy(real: &std::path::Path, spoil: &str) -> Project {
    let project = Project::new();
    let names = "M=$(echo *marker*) K=$(echo *kernel*) H=$(echo *hip*)";
    project.sh(&format!("cp '{}'/*.csv .; chmod u+w *; {names}\n{spoil}", real.display()));
    project
}

pub fn spoiled(recording: &str, spoil: &str) -> Project {
    spoil_copy(&repo("probes/recorded").join(recording), spoil)
}

pub fn trace(recording: &str, spoil: &str) -> Outcome {
    spoiled(recording, spoil).probegate("trace . --region probe_region")
}

#[test]
fn the_message_is_found_in_function_or_name_whichever_holds_it() {
    let spoils = [
        "true",
        "sed -i 1s/Function/Name/ $M",
        r#"sed -i '1s/$/,"Name"/; 2s/"probe_region"/"roctxRangePushA"/; 2s/$/,"probe_region"/' $M"#,
        r#"sed -i '1s/"Function"/"Name","Function"/; 2s/"probe_region"/"a, b",&/' $M"#,
        r#"sed -i '1s/"Function"/&,"Name"/; 2s/"probe_region"/"",&/' $M"#,
    ];
    for (line, spoil) in
        ["rocm-6.4", "rocm-7.2"].into_iter().flat_map(|line| spoils.map(|spoil| (line, spoil)))
    {
        trace(&format!("{line}/matmul"), spoil).exits(0).says("(2 of 3)");
    }
}

#[test]
fn a_trace_with_no_dispatch_is_red_even_with_no_region() {
    spoiled("rocm-7.2/matmul", "").probegate("trace .").exits(0);
    spoiled("rocm-7.2/matmul", "sed -i '2,$d' $K").probegate("trace .").exits(1);
}

#[test]
fn roctx_calls_that_open_no_range_are_not_ranges() {
    for spoil in ["s/probe_region/roctxProfilerResume/", "s/CORE_RANGE_API/NAME_API/"] {
        let project = spoiled("rocm-7.2/matmul", &format!("sed -i {spoil} $M"));
        project.probegate("trace . --region-regex '.*'").exits(1).says("holds no ranges");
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
        crate::support::lacks(
            &trace(recording, "true").exits(0).says("(4 of 7)").stdout,
            "AbsFunctor",
        );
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
    let project = spoiled(
        "rocm-7.2/two-processes",
        "rm 10328_marker*; sed -i '2s/,[0-9]*,[0-9]*$/,1,9999999999999/' 10324_marker*",
    );
    project.probegate("trace . --region probe_region").exits(0).says("(2 of 6)");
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

#[test]
fn scope_words_in_a_reports_body_do_not_count() {
    let scoped = "rocprofv3 kernel profile (region 'r' (2 of 3), 2 kernel dispatch(es), sorted by duration):";
    let project =
        Project::plain("gates: { g: { run: [cat, report], expect: { header: { region: r } } } }");
    project.write("report", format!("\n{scoped}\n    ALL kernels\n"));
    project.run("").exits(0);
    project.write("report", format!("rocprofv3 kernel profile (ALL kernels, 3 kernel dispatch(es), sorted by duration):\n{scoped}\n"));
    project.run("").exits(1).has(
        "t/g/header",
        "fail workload",
        "saw: rocprofv3 kernel profile (ALL kernels",
    );
}
