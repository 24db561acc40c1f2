//! The edge cases of each attribution rule, on real captures that are edited to reach them.

use serde_json::Value;

use crate::support::traces::{edited_copy, trace};
use crate::support::{captures, lacks};

/// The dispatch ids inside, and the attribution.
fn placed(capture: &str, edit: &str, flags: &str) -> (Vec<u64>, Value) {
    let project = edited_copy(&captures("profiler").join(capture).join("nullgpu"), edit);
    let report =
        project.probegate(&format!("trace . --region probe_region --format json {flags}")).json();
    let rows = report["dispatches"].as_array().unwrap().iter().filter(|_| report["scoped"] == true);
    let mut ids: Vec<_> = rows.map(|row| row["dispatch_id"].as_u64().unwrap()).collect();
    ids.sort();
    (ids, report["attribution"].clone())
}

/// Adds a range of the region on another thread, whose start and end are shell words.
fn foreign(start: &str, end: &str) -> String {
    format!(r#"echo "$(sed -n 2p $M | cut -d, -f1-3),1,99,{start},{end}" >>$M"#)
}

#[test]
fn a_launch_at_either_edge_of_a_range_is_inside() {
    for (start, end, inside) in [(313u64, 731u64, 2), (314, 731, 1), (313, 730, 1)] {
        let edit = format!("sed -i '2s/,[0-9]*,[0-9]*$/,2862729479{start},2862729773{end}/' $M");
        trace("rocm-7.2/matmul", &edit).says(&format!("({inside} of 3)"));
    }
}

#[test]
fn launches_need_not_be_in_the_order_of_their_dispatch_ids() {
    let reversed = "awk -F, -v OFS=, 'NR > 1 { $6 = 8 - $6 } 1' $K >new; mv new $K";
    lacks(&trace("rocm-7.2/disjoint", reversed).says("(4 of 7)").stdout, "AbsFunctor");
}

#[test]
fn another_processs_call_with_the_same_id_hides_no_launch() {
    let mixed = trace("rocm-7.2/graph", "sed -i '2,$ { p; s/,10452,10452,/,1,1,/ }' $H");
    lacks(&mixed.says("(3 of 4)").stdout, "warning");
}

#[test]
fn a_correlation_id_of_0_ties_no_dispatch_to_a_range() {
    let zeroed = r#"rm $H; sed -i '2s/",[0-9]*,\([0-9]\{13\}\)/",0,\1/' $K
        sed -i '2s/,[0-9]*\(,[0-9]*,[0-9]*\)$/,0\1/' $M; grep -q '",0,' $K"#;
    trace("rocm-6.4/matmul", zeroed).says("(2 of 3)").says("attribution by time");
}

#[test]
fn a_lost_call_for_a_kernel_that_ended_before_any_range_weakens_nothing() {
    lacks(&trace("rocm-7.2/matmul", "sed -i 2d $H").says("(2 of 3)").stdout, "warning");
}

#[test]
fn an_inherited_id_needs_no_kernel_times_and_no_domain() {
    let rounded = r"sed -i 's/,[0-9]\{13\}/,2.8E+12/g' $K";
    assert_eq!(placed("7.x/disjoint-nohip", rounded, ""), (vec![2, 5, 6, 7], "marker".into()));
    assert_eq!(
        placed("7.x/unsynced-nohip", "sed -i s/CORE_RANGE/CORE/ $M", ""),
        (vec![5], "marker".into())
    );
    let two = format!("{rounded}; {}", foreign("1", "2"));
    assert_eq!(placed("7.x/unsynced-nohip", &two, "--threads own"), (vec![5], "marker".into()));
    assert_eq!(placed("7.x/two-threads-nohip", rounded, "--threads own").0.len(), 1);
}

#[test]
fn under_marker_only_another_threads_range_is_judged_by_time() {
    assert_eq!(placed("7.x/unsynced-nohip", &foreign("1", "2"), ""), (vec![5], "marker".into()));
    let first = |field| format!("$(sed -n 2p $K | rev | cut -d, -f{field} | rev)");
    assert_eq!(
        placed("7.x/matmul-nohip", &foreign(&first(13), &first(12)), ""),
        (vec![1, 2, 3], "time".into())
    );
    // The queued kernels ran within their own thread's range too, which must not hide the other.
    assert_eq!(
        placed("7.x/unsynced-nohip", &foreign("1", "9999999999999"), ""),
        (vec![1, 2, 3, 4, 5], "time".into())
    );
    let shorter = foreign("1", "$(($(sed -n 2p $M | cut -d, -f7) - 1))");
    let (ids, method) = placed("7.x/unsynced-nohip", &shorter, "");
    assert!(ids.starts_with(&[1, 2, 3, 4]), "{ids:?}");
    assert_eq!(method, "time");
    let before_end = |by| format!("$(($(sed -n 2p $M | cut -d, -f7) - {by}))");
    let later = foreign(&before_end(2), &before_end(1));
    assert_eq!(placed("7.x/unsynced-nohip", &later, ""), (vec![5], "marker".into()));
}

#[test]
fn an_empty_region_names_the_method_that_its_evidence_allowed() {
    for (capture, method) in
        [("7.x/matmul-hip", "launch"), ("7.x/matmul-nohip", "marker"), ("6.4/matmul-nohip", "time")]
    {
        assert_eq!(placed(capture, "rm $K", ""), (vec![], method.into()));
    }
}
