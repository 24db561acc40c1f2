//! An input is a database, or else JSON and CSV files with form feeds between them.
#![no_main]

use probegate::trace::{Region, kernel_report};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes| std::fs::write(folder.path().join(name), bytes).unwrap();
    if data.starts_with(b"SQLite") {
        write("1_results.db", data);
    } else if data.starts_with(b"{") {
        write("1_results.json", data);
    } else {
        let kinds = ["kernel_trace", "marker_api_trace", "hip_api_trace", "counter_collection"];
        let names = kinds.map(|kind| format!("1_{kind}.csv")).into_iter();
        let names = names.chain(["2_kernel_trace.csv".into(), "pmc_perf_1.csv".into()]);
        let files = names.zip(data.split(|&byte| byte == 12)).filter(|file| !file.1.is_empty());
        files.for_each(|(name, bytes)| write(&name, bytes));
    }
    if let Ok(report) = kernel_report(folder.path(), Some(&Region::named("probe_region")), 3) {
        assert!(report.inside <= report.total);
        assert!(!report.to_string().contains(|c: char| c.is_control() && c != '\n'));
    }
});
