//! A gate's `junit` check, which reads the test report that the gate wrote.

use serde_json::json;

use crate::gates::gate;
use crate::support::{Outcome, Project};

/// A report with two passing cases called `a`, and then `last`.
fn report(attributes: &str, last: &str) -> String {
    format!("<testsuite {attributes}><testcase name='a'/><testcase name='a'/>{last}</testsuite>")
}

const LAST_PASSES: &str = "<testcase name='b'/>";
const LAST_ERRS_AND_SKIPS: &str = "<testcase name='b'><error message='boom'/><skipped/></testcase>";

/// A gate that writes this report, over an old copy of it.
fn writing(xml: &str) -> Project {
    let project = gate("cp new.xml r.xml", "junit: { path: r.xml }");
    project.write("r.xml", xml);
    project.write("new.xml", xml);
    project
}

#[test]
fn cases_with_one_name_are_counted_apart() {
    let run = writing(&report("tests='9'", LAST_PASSES)).run("").exits(0);
    run.has("t/g/junit", "pass", "3 passed").has("t/g/junit.a #2", "pass", "");
    // A report that counts fewer tests than it has cases has a case for each attempt.
    writing(&report("tests='1'", "")).run("").exits(0).has("t/g/junit", "pass", "1 passed");
}

#[test]
fn a_report_that_the_gate_did_not_write_is_an_error() {
    let project = gate("true", "junit: { path: r.xml }");
    project.write("r.xml", report("tests='9'", LAST_PASSES));
    let run = project.run("").exits(1).has("t/g/junit", "error workload", "did not write it");
    run.has("t/g/unchanged", "pass", "");
}

#[test]
fn a_broken_report_is_an_error() {
    let nested = "<testcase name='b'><failure/><testcase name='c'/></testcase>";
    for (xml, problem) in [
        (format!("<testsuite tests='9'>{LAST_PASSES}\n"), "line 2: it is cut short"),
        (format!("<html>{LAST_PASSES}</html>"), "no testsuite"),
        (report("tests='9'", "<error/>"), "outside any case"),
        (report("failures='0' errors='1'", LAST_PASSES), "none of its cases"),
        (report("tests='9'", nested), "a case within a case"),
    ] {
        writing(&xml).run("").exits(1).has("t/g/junit", "error workload", problem);
    }
}

#[test]
fn a_report_whose_only_case_did_not_run_is_red() {
    let project = writing("<testsuite><testcase name='a' status='notrun'/></testsuite>");
    project.run("").exits(1).has("t/g/junit.a", "skip", "disabled");
}

#[test]
fn a_cases_status_attribute_gives_its_result() {
    for (status, result) in [("disabled", "skip"), ("fail", "fail workload"), ("run", "pass")] {
        let case = format!("<testcase name='b' status='{status}'/>");
        writing(&report("tests='9'", &case)).run("").has("t/g/junit.b", result, "");
    }
}

#[test]
fn a_later_pass_with_the_same_name_does_not_hide_a_failure() {
    let cases = format!("<testcase name='b'><failure/></testcase>{LAST_PASSES}");
    writing(&report("tests='1'", &cases)).run("").exits(1).has("t/g/junit.b", "fail workload", "");
}

#[test]
fn a_skip_in_the_same_case_does_not_hide_an_error() {
    let run = writing(&report("tests='9'", LAST_ERRS_AND_SKIPS)).run("").exits(1);
    run.has("t/g/junit", "fail workload", "1 failed").has("t/g/junit.b", "fail workload", "boom");
}

#[test]
fn an_xfail_of_the_report_covers_only_its_failed_cases() {
    let project = writing(&report("tests='9'", LAST_ERRS_AND_SKIPS));
    project.set_key("gates/g/xfail/junit", "a known bug");
    project.run("").exits(0).has("t/g/junit.b", "xfail", "a known bug").has(
        "t/g/junit.a",
        "pass",
        "",
    );
}

fn pytest(tests: &str, bounds: &str) -> Outcome {
    let project = gate(
        "pytest -q --junitxml report.xml",
        &format!("junit: {{ path: report.xml, {bounds} }}"),
    );
    project.write("test_it.py", format!("import pytest\n{tests}"));
    project.run("")
}

const PASSES: &str = "def test_a(): pass\n";

const SKIPS: &str = "def test_b(): pytest.skip('no GPU')\n";

#[test]
#[ignore = "needs pytest"]
fn the_real_pytests_cases_join_the_report() {
    pytest(&format!("{PASSES}{SKIPS}"), "max_skipped: 1")
        .exits(0)
        .has("t/g/junit.test_it.test_a", "pass", "")
        .has("t/g/junit.test_it.test_b", "skip", "no GPU");
}

#[test]
#[ignore = "needs pytest"]
fn a_report_in_which_every_test_skipped_fails() {
    pytest(SKIPS, "").exits(1).has("t/g/exit", "pass", "").has(
        "t/g/junit",
        "fail workload",
        "saw 0 passed, 1 skipped",
    );
}

#[test]
#[ignore = "needs pytest"]
fn a_report_past_its_bounds_fails() {
    pytest(&format!("{PASSES}{SKIPS}"), "max_skipped: 0").exits(1).has(
        "t/g/junit",
        "fail workload",
        "at most 0 skipped",
    );
    pytest(&format!("{PASSES}{SKIPS}"), "min_passed: 2").exits(1).has(
        "t/g/junit",
        "fail workload",
        "at least 2 passed",
    );
}

#[test]
#[ignore = "needs pytest"]
fn a_report_that_needs_no_pass_is_unproved() {
    pytest(SKIPS, "min_passed: 0").exits(4).has("t/g/junit", "error unproved", "cannot fail");
}

#[test]
#[ignore = "needs pytest"]
fn a_failed_case_is_named_with_its_message() {
    pytest(&format!("{PASSES}def test_c(): assert 1 > 2\n"), "").exits(1).has(
        "t/g/junit.test_it.test_c",
        "fail workload",
        "assert 1 > 2",
    );
}

#[test]
fn a_report_too_large_to_read_is_red() {
    let run = gate("truncate -s 257M r.xml", "junit: { path: r.xml }").run("");
    run.exits(1).has("t/g/junit", "error workload", "over the limit of 256 MiB");
}

#[test]
fn an_xfail_for_one_case_excuses_no_other() {
    let run = |a: &str, b: &str| {
        let project = gate("cp new.xml r.xml", "junit: { path: r.xml }");
        project.set_key("gates/g/xfail/junit.b", "a known bug");
        project.write(
            "new.xml",
            format!(
                "<testsuite><testcase name='ok'/><testcase name='a'>{a}</testcase>{b}</testsuite>"
            ),
        );
        project.run("")
    };
    let failing = "<testcase name='b'><failure/></testcase>";
    run("", failing).exits(0).has("t/g/junit.b", "xfail", "a known bug").has(
        "t/g/junit",
        "pass",
        "2 passed",
    );
    assert_eq!(run("<failure/>", failing).exits(1).red(), ["t/g/junit", "t/g/junit.a"]);
    run("", "<testcase name='b'/>")
        .exits(1)
        .has("t/g/junit.b", "fail workload", "but it passed")
        .has("t/g/junit", "pass", "3 passed");
    run("", "").exits(1).has("t/g/junit", "error workload", "no such case");
}

#[test]
fn junit_xml_stays_within_gitlabs_limit() {
    let project = gate("cp new.xml r.xml", "junit: { path: r.xml }");
    let case = format!("<testcase name='a'><failure message='{}'/></testcase>", "x".repeat(2000));
    project.write("new.xml", format!("<testsuite>{}</testsuite>", case.repeat(8000)));
    let run = project.run("").exits(1);
    assert!(
        run.junit.len() < 30_000_000 && run.junit.contains("junit.a #8000"),
        "{}",
        run.junit.len()
    );
    assert!(
        project.read("out/summary.md").len() < 1 << 20
            && project.read("out/report.html").len() < 5_000_000
    );
}

#[test]
fn a_status_that_is_not_known_to_be_a_pass_is_none() {
    let run = |attributes: &str| {
        writing(&report("", &format!("<testcase name='b' {attributes}/>"))).run("")
    };
    run("status='run' result='skipped'").exits(0).has("t/g/junit.b", "skip", "");
    run("status='aborted'").exits(1).has("t/g/junit", "error workload", "the status `aborted`");
}

#[test]
fn the_controls_break_the_report_itself() {
    let project = writing(&report("", LAST_PASSES));
    project.set_key("gates/g/expect/junit/max_skipped", 2);
    let run = project.run("").exits(0);
    assert_eq!(
        run.check("t/g/junit")["control"],
        "failed, as it must, with every test in the report skipped; and with a failed test added; and with 3 skips added"
    );
    assert_eq!(project.read("out/t/g/files/r.xml"), project.read("new.xml"));
}

#[test]
fn a_report_is_read_in_the_encoding_that_it_declares() {
    let project = Project::plain(
        "gates: { g: { run: [cp, in.xml, r.xml], expect: { junit: { path: r.xml } } } }",
    );
    let report = |encoding: &str| {
        format!(
            r#"<?xml version="1.0" encoding="{encoding}"?><testsuite><testcase name="café"/></testsuite>"#
        )
    };
    let latin_1: Vec<_> = report("ISO-8859-1").chars().map(|c| c as u8).collect();
    for bytes in [latin_1, report("UTF-16").into_bytes()] {
        project.write("in.xml", bytes);
        project.run("").exits(0).check("t/g/junit.café");
    }
    let unmarked: Vec<_> = report("UTF-16").encode_utf16().flat_map(u16::to_le_bytes).collect();
    project.write("in.xml", unmarked);
    project.run("").exits(1).says("it is not UTF-8");
}

#[test]
fn an_xfail_of_a_check_that_passes_is_red_unless_a_listed_test_may_explain_it() {
    let failing = "<testcase name='b'><failure/></testcase>";
    for (check, keys) in [
        ("exit", json!({})),
        ("exit", json!({ "xfail/junit.b": "a bug" })),
        ("unchanged", json!({ "flaky/junit.b": "a race" })),
    ] {
        let project = writing(&report("", failing));
        project.set_key(&format!("gates/g/xfail/{check}"), "a bug");
        for (key, value) in keys.as_object().unwrap() {
            project.set_key(&format!("gates/g/{key}"), value.clone());
        }
        project.run("").has(&format!("t/g/{check}"), "fail workload", "but it passed");
    }
}

#[test]
fn a_flaky_test_that_happens_to_fail_rejects_no_canary() {
    let project = gate("sh ci.sh", "junit: { path: r.xml }");
    project.write("passed.xml", report("", LAST_PASSES));
    project.write("failed.xml", report("", LAST_ERRS_AND_SKIPS));
    project
        .write("ci.sh", "cp passed.xml r.xml; ls planted || exit 0; cp failed.xml r.xml; exit 1");
    project.set_key("gates/g/flaky/junit.b", "a race");
    project.set_key("gates/g/canaries/planted", "bad");
    project.run("").exits(4).has("t/g/canary.planted", "error unproved", "lets fail");
}

#[test]
#[ignore = "needs ctest and pytest"]
fn the_middle_of_a_long_output_under_ctest_is_searched_for_skips() {
    let project = Project::plain(
        "gates: { g: { run: [ctest, --test-output-size-passed, '1000000', --output-junit, r.xml], expect: { junit: { path: r.xml } } } }",
    );
    project.write("CTestTestfile.cmake", "add_test(a sh t.sh)");
    project.write("t.sh", "seq 30000; PYTEST_ADDOPTS= pytest -q test_a.py; seq 30000");
    project.write("test_a.py", "import pytest\ndef test_a(): pytest.skip()");
    project.run("").exits(1).says("skipped");
}
