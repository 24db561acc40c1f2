//! Real profiler output gives the answers that are known for it.

use std::path::{Path, PathBuf};

use probegate::trace::{KernelReport, Region, Threads, kernel_report};
use serde_json::Value;

use crate::support::generate::find;
use crate::support::{Outcome, Project, captures, has, lacks, repo, shared, utf8};

/// Each line of a folder's `expected.json`, with the path that it names.
fn cases_in(folder: &Path) -> Vec<(Value, PathBuf)> {
    let cases: Vec<Value> =
        serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    cases
        .into_iter()
        .map(|case| (case.clone(), folder.join(case["path"].as_str().unwrap())))
        .collect()
}

/// Reads a capture, and requires that its report gives the case's known answers.
fn checked_report(case: &Value, path: &Path) -> KernelReport {
    let region = case["region"].as_str().map(Region::named);
    let region = region
        .or(case["region_regex"].as_str().map(|pattern| Region::from_regex(pattern).unwrap()));
    let region = region.map(|region| {
        region.threads(if case["threads"] == "own" { Threads::Own } else { Threads::All })
    });
    let report =
        kernel_report(path, region.as_ref(), 0).unwrap_or_else(|error| panic!("{case}: {error}"));
    let seen = serde_json::to_value(&report).unwrap();
    for key in
        ["total", "inside", "scoped", "attribution"].into_iter().filter(|key| !case[key].is_null())
    {
        assert_eq!(seen[key], case[key], "{key} of {case} in {}", path.display());
    }
    assert!(case["warns"].is_null() || !report.warnings.is_empty(), "{case}");
    report
}

#[test]
fn every_expected_case_gives_its_known_answer() {
    let cases = [cases_in(&captures("profiler")), cases_in(&captures("emulated"))];
    assert_eq!(cases.each_ref().map(Vec::len), [80, 59]);
    for (case, path) in &cases.concat() {
        checked_report(case, path);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_every_expected_case_from_hardware_and_the_manuals_gives_its_known_answer() {
    let cases = cases_in(&shared("captures"));
    assert!(cases.len() > 100);
    for (case, path) in &cases {
        checked_report(case, path);
    }
}

#[test]
fn real_hip_gives_the_same_rows_in_each_format() {
    assert!(formats_compared(&cases_in(&captures("emulated"))) > 10);
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_both_profiler_lines_give_the_same_rows_in_each_format() {
    let mut cases = cases_in(&shared("captures"));
    cases.retain(|(case, _)| case["path"].as_str().unwrap().starts_with("profiler"));
    assert!(formats_compared(&cases) > 30);
}

/// Reads each format alone, gzipped and not, and counts those that are not CSV.
fn formats_compared(cases: &[(Value, PathBuf)]) -> usize {
    let mut compared = 0;
    for (case, folder) in cases {
        let rows = |report: KernelReport| -> Vec<_> {
            report
                .dispatches
                .into_iter()
                .map(|row| {
                    (row.name, row.pid, row.dispatch_id, row.duration_ns, row.items, row.arch)
                })
                .collect()
        };
        let whole = rows(checked_report(case, folder));
        for format in ["csv", "json", "db"] {
            let project = Project::new();
            project.sh(&format!(
                "find '{}' -name '*[et]*.{format}*' ! -name truth.json -exec cp {{}} . \\;",
                folder.display()
            ));
            if project.sh("ls").is_empty() {
                continue;
            }
            assert_eq!(rows(checked_report(case, &project.dir)), whole, "{format} of {case}");
            project.sh(
                "for file in *; do case $file in *.gz) gzip -d $file;; *) gzip $file;; esac; done",
            );
            assert_eq!(
                rows(checked_report(case, &project.dir)),
                whole,
                "gzipped {format} of {case}"
            );
            compared += usize::from(format != "csv");
        }
    }
    compared
}

#[test]
fn the_kernels_inside_are_those_that_the_program_logged() {
    let cases = cases_in(&captures("profiler"));
    for (case, folder) in cases
        .iter()
        .filter(|(case, _)| case["attribution"] == "launch" && case["region"] == "probe_region")
    {
        let truth: Value =
            serde_json::from_slice(&std::fs::read(folder.join("truth.json")).unwrap()).unwrap();
        let inside = truth["dispatches"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|dispatch| dispatch["inside"] == true);
        let mut wanted: Vec<_> =
            inside.map(|d| (d["pid"].as_u64(), d["dispatch_id"].as_u64())).collect();
        let mut seen: Vec<_> = checked_report(case, folder)
            .dispatches
            .iter()
            .map(|d| (d.pid.map(u64::from), d.dispatch_id))
            .collect();
        wanted.sort();
        seen.sort();
        assert_eq!(seen, wanted, "{case}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_every_csv_file_of_the_manuals_is_read() {
    let files = walkdir::WalkDir::new(shared("captures/manuals"))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    for file in files.filter(|path| path.is_file()) {
        let report = kernel_report(&file, None, 0).unwrap();
        let name = file.file_name().unwrap().to_string_lossy();
        assert!(
            report.total > 0 || !(name.contains("kernel") || name.contains("counter")),
            "{}",
            file.display()
        );
    }
}

#[test]
fn a_database_is_opened_read_only_and_an_export_of_it_counts_once() {
    let project = Project::new();
    let real = captures("emulated/hip-7.2/basic/trace/vm");
    project.sh(&format!("mkdir 'a?b#c' export && gzip -dc '{0}'/*.db.gz >'a?b#c/3109_results.db' && cp '{0}'/*kernel_trace.csv export/out_kernel_trace.csv", real.display()));
    let before = project.sh("find . -type f -exec cksum {} +");
    project.probegate("trace . --region probe_region").exits(0).says("(1 of 3)");
    assert_eq!(project.sh("find . -type f -exec cksum {} +"), before);
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_formats_that_we_do_not_read_are_refused_by_name() {
    let project = Project::new();
    project.write("p/1_results.pftrace", [10, 0]);
    project.write("o/1_results.otf2", "OTF2");
    let old = shared("captures/hardware/not-v3-rocprof1-db");
    for (path, name) in
        [(utf8(&old), "older profiler"), ("p", "Perfetto"), ("o/1_results.otf2", "OTF2")]
    {
        project.probegate(&format!("trace {path}")).exits(2).says(name).says("--output-format csv");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_a_rounded_timestamp_gives_no_duration_and_says_so() {
    let report = kernel_report(&shared("captures/hardware/compute-mi300x-wide"), None, 0).unwrap();
    assert!(
        report
            .dispatches
            .iter()
            .all(|row| row.duration_ns.is_none() && row.counters["SQ_WAVES"] > 0.0)
    );
    has(&report.warnings[0], "lost their precision");
}

#[test]
fn a_forked_childs_own_range_has_none_of_its_parents_kernels() {
    for capture in ["6.4/fork-hip", "7.x/fork-hip", "7.x/fork-nohip"] {
        let inside = |region| {
            kernel_report(&captures("profiler").join(capture), Some(&Region::named(region)), 0)
                .unwrap()
                .inside
        };
        assert_eq!(inside("in_child"), 0, "{capture}");
        assert_eq!(inside("before"), 1, "{capture}");
    }
}

fn matmul_report(line: &str, flags: &str) -> Outcome {
    Project::new().probegate(&format!(
        "trace {} {flags}",
        repo(&format!("probes/recorded/{line}/matmul")).display()
    ))
}

#[test]
fn the_text_report_has_geometry_and_registers() {
    let new = matmul_report("rocm-7.2", "--region probe_region").exits(0).stdout;
    assert!(new.starts_with("rocprofv3 kernel profile (region 'probe_region' (2 of 3), 2 kernel dispatch(es), sorted by duration):\n"));
    has(
        &new,
        " us | VGPR  128 SGPR   96 LDS  64000 scratch      0 | items 303104x1x1 wg 256x1x1\n    Cijk_",
    );
    lacks(&new, "note:");
}

#[test]
fn the_text_report_has_one_note_on_missing_values() {
    let old = matmul_report("rocm-6.4", "--top 2").exits(0).stdout;
    assert!(old.starts_with(
        "rocprofv3 kernel profile (ALL kernels, 3 kernel dispatch(es), sorted by duration):\n"
    ));
    assert_eq!(old.matches("VGPR    ?").count(), 2);
    assert_eq!(old.matches("note:").count(), 1);
}

#[test]
fn the_text_report_of_a_misspelt_region_names_the_nearest() {
    matmul_report("rocm-7.2", "--region probe_regoin")
        .exits(1)
        .says("(ALL kernels — region 'probe_regoin' not found in the marker trace, 3 kernel")
        .says("the nearest are 'probe_region'");
}

#[test]
fn the_text_report_needs_a_region_regex_to_match_the_whole_name() {
    matmul_report("rocm-7.2", "--region-regex probe").exits(1);
    matmul_report("rocm-7.2", "--region-regex 'pro.*n'").exits(0).says("(2 of 3)");
}

#[test]
fn a_file_brings_in_the_others_of_its_own_process() {
    let file = find(&repo("probes/recorded/rocm-7.2/two-processes"), "kernel_trace");
    let report = kernel_report(&file, Some(&Region::named("probe_region")), 0).unwrap();
    assert_eq!(report.inside, 1);
    assert_eq!(report.total, 2);
    assert_eq!(report.dispatches[0].arch.as_deref(), Some("gfx942"));
}
