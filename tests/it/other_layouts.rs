//! Healthy traces that other tools, or other options, lay out differently.

use serde_json::json;

use crate::support::generate::find;
use crate::support::traces::{edited_recording, trace};
use crate::support::{Project, captures, lacks, shared};

/// As `rocpd convert` writes them: a GUID on each row, and calls and ranges in one file.
const CONVERT: &str = r#"guid() { sed '1s/^/"Guid",/; 2,$s/^/"0a-1b",/'; }
    { cat $FIRST; tail -n +2 $SECOND; } | guid >out_regions_trace.csv
    guid <$K >out_kernel_trace.csv; cat *agent* >agents; rm 1*; mv agents out_agent_info.csv"#;

#[test]
fn a_regions_file_gives_both_the_calls_and_the_ranges() {
    for order in ["FIRST=$H SECOND=$M", "FIRST=$M SECOND=$H"] {
        let project = edited_recording("rocm-7.2/queued", &format!("{order}; {CONVERT}"));
        let report =
            project.probegate("trace . --region probe_region --format json").exits(0).json();
        assert_eq!(report["inside"], 1);
        assert_eq!(report["attribution"], "launch");
        assert_eq!(report["warnings"], json!([]));
        project.probegate("trace . --region hipLaunchKernel").exits(1);
    }
}

#[test]
fn a_regions_file_that_lost_its_range_names_points_to_the_database() {
    let unnamed =
        format!("sed -i s/probe_region/roctxThreadRangeA/ $M; FIRST=$H SECOND=$M; {CONVERT}");
    trace("rocm-7.2/queued", &unnamed).exits(1).says("name the database");
}

#[test]
fn an_absolute_agent_id_finds_its_gpu() {
    let project = edited_recording(
        "rocm-7.2/matmul",
        "sed -i 's/^1,1,/5,1,/' *agent*; sed -i 's/Agent 1/Agent 5/' $K",
    );
    assert_eq!(
        project.probegate("trace . --format json").json()["dispatches"][0]["arch"],
        "gfx942"
    );
}

#[test]
fn filtered_counters_alone_have_gaps_that_are_no_loss() {
    let project = Project::new();
    project.sh(&format!(
        "mkdir p; cd {}; cp *agent* *counter* $OLDPWD/p",
        captures("emulated/hip-7.2-counters/filtered/trace/vm").display()
    ));
    let judge = |filter: &str| {
        project.write_recorded_probe(&format!(
            "hip_trace: false, counters: {{ pmc: [SQ_WAVES], {filter} }}"
        ));
        project.run("--recorded")
    };
    judge("kernels: in_a").exits(0);
    judge("kernels: in_a, iterations: 2-4").exits(0).has(
        "t/p/counter.SQ_WAVES",
        "pass",
        "the 3 selected",
    );
    judge("").exits(1).has("t/p/trace", "fail workload", "unless a filter left them out");
}

#[test]
fn lds_is_static_in_csv_and_the_dispatchs_own_in_the_other_formats() {
    let lds = |file: &str| {
        let file = find(&captures("emulated/hip-7.2/shape"), file);
        let report = Project::new()
            .probegate(&format!("trace {} --region probe_region --format json", file.display()));
        report.json()["dispatches"][0]["lds"].as_u64().unwrap()
    };
    assert_eq!(["kernel_trace", "results.json", "results.db"].map(lds), [512, 768, 768]);
}

#[test]
fn a_sound_database_of_another_kind_is_not_called_damaged() {
    let project = Project::new();
    rusqlite::Connection::open(project.dir.join("a.db"))
        .unwrap()
        .execute_batch("CREATE TABLE other (a)")
        .unwrap();
    lacks(&project.probegate("trace a.db").exits(2).says("not rocpd").said(), "damaged");
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_public_counter_files_are_read_as_their_tools_meant_them() {
    let trace = |name: &str| {
        Project::new()
            .probegate(&format!("trace {}", shared("faults/data/public").join(name).display()))
    };
    trace("compute-named-passes").exits(0).says(", 3 kernel dispatch(es)");
    lacks(&trace("spm-zero-times").exits(0).said(), "precision");
}
