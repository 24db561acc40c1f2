//! `probegate trace --by-kernel`.

use serde_json::json;

use crate::support::{Project, captures, utf8};

#[test]
fn by_kernel_agrees_with_the_dispatches_one_by_one() {
    let project = Project::new();
    let trace = format!(
        "trace {} --top 0 --format json",
        utf8(&captures("emulated/hip-7.2/streams/trace"))
    );
    for (region, outside) in [("--region probe_region", 9), ("", 0)] {
        let report = project.probegate(&format!("{trace} {region} --by-kernel")).exits(0).json();
        let kernels = report["kernels"].as_array().unwrap();
        for kernel in kernels {
            let own = report["dispatches"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|row| row["name"] == kernel["name"]);
            let times: Vec<_> = own.map(|row| row["duration_ns"].as_u64().unwrap()).collect();
            let median =
                times.get(times.len() / 2).map(|time| time.midpoint(times[(times.len() - 1) / 2]));
            assert_eq!(kernel["inside"], times.len());
            assert_eq!(kernel["total_ns"], times.iter().sum::<u64>());
            assert_eq!(kernel["median_ns"], json!(median));
        }
        assert_eq!(
            kernels.iter().map(|kernel| kernel["outside"].as_u64().unwrap()).sum::<u64>(),
            outside
        );
        let shares: f64 = kernels.iter().map(|kernel| kernel["share"].as_f64().unwrap()).sum();
        assert!((shares - 1.0).abs() < 1e-9);
        assert!(kernels.is_sorted_by_key(|kernel| std::cmp::Reverse(kernel["total_ns"].as_u64())));
    }
}

#[test]
fn without_by_kernel_the_json_has_no_list_of_kernels() {
    let trace = captures("emulated/hip-7.2/streams/trace");
    let report = Project::new().probegate(&format!("trace {} --top 0 --format json", utf8(&trace)));
    assert!(report.json().get("kernels").is_none());
}

#[test]
fn by_kernel_prints_a_row_for_each_kernel() {
    let project = Project::new();
    let basic = captures("emulated/hip-7.2/basic/trace");
    project
        .probegate(&format!("trace {} --region probe_region --by-kernel", utf8(&basic)))
        .says("1        0  119.363 ms 100.0%  119.363 ms    4   16      0       0  in_a");
}
