//! Uses `probegate::trace` as another crate would, on real captures and on damaged copies of them.

use std::fs;
use std::path::{Path, PathBuf};

use probegate::trace::{
    Attribution, Flaw, FlawKind, KernelReport, KernelRow, KernelSummary, PatternError,
    PatternErrorKind, Region, Threads, TraceError, TraceErrorKind, kernel_report, report_by_kernel,
};
use tempfile::TempDir;

/// Three dispatches, of which the last two are inside `probe_region`.
const MATMUL: &str = "profiler/7.x/matmul-hip/nullgpu";
const KERNELS: &str = "10231_kernel_trace.csv";
const MARKERS: &str = "10231_marker_api_trace.csv";
const DATABASE: &str = "emulated/hip-7.2/basic/trace/vm/3109_results.db.gz";
const JSON: &str = "emulated/hip-7.2/basic/trace/vm/3109_results.json.gz";

fn capture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/captures").join(name)
}

fn region() -> Region {
    Region::named("probe_region")
}

fn report_of(path: &Path) -> KernelReport {
    kernel_report(path, Some(&region()), 0).unwrap()
}

fn error_of(path: &Path) -> TraceError {
    kernel_report(path, Some(&region()), 0).unwrap_err()
}

fn flaw_kinds(path: &Path) -> Vec<FlawKind> {
    report_of(path).flaws.iter().map(|flaw| flaw.kind).collect()
}

/// A copy of the matmul capture, with one of its files edited.
fn edited_matmul(file: &str, edit: impl FnOnce(&str) -> String) -> TempDir {
    let copy = TempDir::new().unwrap();
    for entry in capture(MATMUL).read_dir().unwrap() {
        let entry = entry.unwrap();
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    let path = copy.path().join(file);
    let text = fs::read_to_string(&path).unwrap();
    fs::write(path, edit(&text)).unwrap();
    copy
}

/// `number` counts from 1, and the header is line 1.
fn without_line(text: &str, number: usize) -> String {
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    lines.remove(number - 1);
    lines.concat()
}

#[test]
fn a_report_lists_the_dispatches_of_a_region() {
    let report = report_of(&capture(MATMUL));
    assert_eq!(report.total, 3);
    assert_eq!(report.attribution, Some(Attribution::Launch));
    let rows: &[KernelRow] = &report.dispatches;
    assert_eq!(rows.len(), 2);
    assert!(rows[0].name.starts_with("Cijk_"), "{}", rows[0].name);
}

#[test]
fn a_region_can_leave_out_the_launches_of_other_threads() {
    let path = capture("profiler/7.x/two-threads-hip");
    let own = region().threads(Threads::Own);
    assert_eq!(report_of(&path).inside, 3);
    assert_eq!(kernel_report(&path, Some(&own), 0).unwrap().inside, 1);
}

#[test]
fn a_report_by_kernel_summarises_every_kernel_with_the_slowest_first() {
    let report = report_by_kernel(&capture(MATMUL), Some(&region()), 1).unwrap();
    let kernels: Vec<KernelSummary> = report.kernels.unwrap();
    let inside: Vec<_> = kernels.iter().map(|kernel| kernel.inside).collect();
    assert_eq!(inside, [1, 1, 0]);
    assert_eq!(kernels[0].name, report.dispatches[0].name);
    assert_eq!(kernels[0].total_ns, report.dispatches[0].duration_ns);
}

#[test]
fn a_region_can_be_a_regular_expression() {
    let region = Region::from_regex("probe_.*").unwrap();
    assert_eq!(kernel_report(&capture(MATMUL), Some(&region), 0).unwrap().inside, 2);
}

#[test]
fn a_pattern_that_is_valid_only_inside_a_group_is_a_syntax_error() {
    let error: PatternError = Region::from_regex("a)|(b").unwrap_err();
    assert_eq!(error.kind(), PatternErrorKind::Syntax);
}

#[test]
fn a_pattern_that_compiles_to_too_much_is_too_large() {
    let error = Region::from_regex("(a{1000}){1000}").unwrap_err();
    assert_eq!(error.kind(), PatternErrorKind::TooLarge);
}

#[test]
fn a_missing_path_is_not_found() {
    let path = capture("no-such-folder");
    let error = error_of(&path);
    assert_eq!(error.kind(), TraceErrorKind::NotFound);
    assert_eq!(error.path(), path);
}

#[test]
fn an_empty_folder_is_not_found() {
    let folder = TempDir::new().unwrap();
    assert_eq!(error_of(folder.path()).kind(), TraceErrorKind::NotFound);
}

#[test]
fn a_link_that_leads_nowhere_is_an_io_error() {
    let folder = TempDir::new().unwrap();
    std::os::unix::fs::symlink("nowhere", folder.path().join(KERNELS)).unwrap();
    assert_eq!(error_of(folder.path()).kind(), TraceErrorKind::Io);
}

#[test]
fn another_tools_csv_is_unsupported() {
    let error = error_of(&capture("code-objects/expected.csv"));
    assert_eq!(error.kind(), TraceErrorKind::Unsupported);
}

#[test]
fn a_cut_row_is_damage_with_a_file_and_a_line() {
    let copy = edited_matmul(KERNELS, |text| text[..text.len() - 40].to_owned());
    let error = error_of(copy.path());
    assert_eq!(error.kind(), TraceErrorKind::Damaged);
    assert_eq!(error.path(), copy.path().join(KERNELS));
    assert_eq!(error.line(), Some(4));
}

#[test]
fn a_cut_gzip_file_is_damage() {
    for name in [JSON, DATABASE] {
        let folder = TempDir::new().unwrap();
        let bytes = fs::read(capture(name)).unwrap();
        let copy = folder.path().join(Path::new(name).file_name().unwrap());
        fs::write(copy, &bytes[..bytes.len() - 100]).unwrap();
        assert_eq!(error_of(folder.path()).kind(), TraceErrorKind::Damaged, "{name}");
    }
}

#[test]
fn an_endless_row_is_over_the_limit() {
    let copy = edited_matmul(KERNELS, |text| text.to_owned() + &"x".repeat(5 << 20));
    assert_eq!(error_of(copy.path()).kind(), TraceErrorKind::OverLimit);
}

#[test]
fn a_database_with_rows_in_its_journal_is_still_being_written() {
    let folder = TempDir::new().unwrap();
    fs::copy(capture(DATABASE), folder.path().join("3109_results.db")).unwrap();
    fs::write(folder.path().join("3109_results.db-wal"), "rows").unwrap();
    assert_eq!(error_of(folder.path()).kind(), TraceErrorKind::StillBeingWritten);
}

#[test]
fn a_range_whose_start_a_spreadsheet_rounded_cannot_scope() {
    let copy = edited_matmul(MARKERS, |text| text.replace("2862728883729", "2.8627E+12"));
    assert_eq!(error_of(copy.path()).kind(), TraceErrorKind::CannotScope);
}

#[test]
fn a_complete_trace_has_no_flaw() {
    assert_eq!(flaw_kinds(&capture(MATMUL)), []);
}

#[test]
fn a_row_lost_from_the_middle_is_a_flaw_and_a_warning() {
    let copy = edited_matmul(KERNELS, |text| without_line(text, 3));
    let report = report_of(copy.path());
    let flaw: &Flaw = &report.flaws[0];
    assert_eq!(flaw.kind, FlawKind::Damage);
    assert!(report.warnings.contains(&flaw.message), "{:?}", report.warnings);
}

#[test]
fn a_lost_last_row_leaves_a_launch_undispatched() {
    let copy = edited_matmul(KERNELS, |text| without_line(text, 4));
    assert_eq!(flaw_kinds(copy.path()), [FlawKind::Undispatched]);
}

#[test]
fn a_forked_child_with_no_trace_is_a_lost_process() {
    let path = capture("emulated/roll-call/hip-7.2/fork");
    assert_eq!(flaw_kinds(&path), [FlawKind::LostProcess]);
}

#[test]
fn flaws_add_no_field_to_the_json_form() {
    let report = report_of(&capture("emulated/roll-call/hip-7.2/fork"));
    let json = serde_json::to_value(&report).unwrap();
    assert!(json.get("warnings").is_some());
    assert!(json.get("flaws").is_none());
}
