//! The real pytest, ctest, GoogleTest and Catch2: a report means what its runner meant, and an excuse
//! covers only what it names.

use serde_json::json;

use crate::support::images::PYTHON;
use crate::support::{Outcome, Place, Project, captures, has, lacks};

const TESTS: &str = "import pytest\nruns = [0]\n
def test_ok(): pass
def test_flaky():
    runs[0] += 1
    assert runs[0] > 2
def helper(): raise ValueError('deep ' + 'cause')
def test_bad(): helper()
";
const KNOWN: &str = "exit: known, junit.test_a.test_bad: known";

fn gate(command: &str, junit: &str, xfail: &str) -> Project {
    Project::plain(&format!(
        "gates: {{ g: {{ run: [sh, -c, \"{command}\"], expect: {{ junit: {{ path: r.xml, {junit} }} }}, xfail: {{ {xfail} }} }} }}"
    ))
}

fn pytest(source: &str, flags: &str, junit: &str, xfail: &str) -> (Project, Outcome) {
    let project =
        gate(&format!("pytest -p no:cacheprovider --junitxml r.xml {flags}"), junit, xfail);
    project.write("test_a.py", source);
    let run = project.run("");
    (project, run)
}

#[test]
#[ignore = "needs pytest with rerunfailures and xdist"]
fn a_rerun_is_one_test_and_is_shown_as_flaky() {
    for flags in ["--reruns 2", "--reruns 2 -n 2", "--reruns 2 -o junit_suite_name=other"] {
        let (project, run) = pytest(TESTS, flags, "min_passed: 2", KNOWN);
        let run = run
            .exits(0)
            .has("t/g/junit", "pass", "2 passed, 0 skipped and 0 failed")
            .says("(1 flaky)");
        let run = run.has("t/g/junit.test_a.test_flaky", "pass", "flaky: passed after 2").has(
            "t/g/junit.test_a.test_bad",
            "xfail",
            "",
        );
        assert_eq!(run.junit.matches("<flakyFailure").count(), 2);
        has(&project.read("out/summary.md"), "test\\_flaky, attempt 2");
    }
}

#[test]
#[ignore = "needs pytest with rerunfailures and xdist"]
fn a_rerun_does_not_count_towards_min_passed() {
    pytest(TESTS, "--reruns 2", "min_passed: 3", KNOWN).1.exits(1).has(
        "t/g/junit",
        "fail workload",
        "saw 2 passed",
    );
}

#[test]
#[ignore = "needs pytest"]
fn a_failed_case_keeps_its_traceback_in_every_report() {
    let (project, run) = pytest(TESTS, "-q -k bad >/dev/null", "", "");
    has(&run.exits(1).stdout, "def helper(): raise");
    for report in ["junit.xml", "run.json", "summary.md", "report.html"] {
        has(&project.read(&format!("out/{report}")), "def helper(): raise ValueError");
    }
}

#[test]
#[ignore = "needs pytest with xdist"]
fn no_xfail_covers_tests_that_never_ran() {
    let all = "exit: known, junit: known";
    let stop = |how: &str| format!("{TESTS}def test_stop(): {how}\ndef test_never(): pass\n");
    pytest(TESTS, "", "", all).1.exits(0);
    let cases = [
        (TESTS.to_owned(), "", "min_passed: 2", "too few tests passed"),
        (format!("import missing\n{TESTS}"), "", "", "could not be collected"),
        (stop("pytest.exit('GPU lost', 3)"), ">/dev/null 2>&1", "", "cut short"),
        (stop("raise KeyboardInterrupt"), "", "", "cut short"),
        (stop("__import__('os')._exit(1)"), "-n 1 --max-worker-restart 0", "", "cut short"),
        (TESTS.to_owned(), "-x", "", "cut short"),
        (TESTS.to_owned(), "-k nothing", "", "no test ran"),
    ];
    for (source, flags, junit, why) in cases {
        pytest(&source, flags, junit, all).1.exits(1).has("t/g/junit", "fail workload", why);
    }
    // With exit 0, only the nameless case shows it.
    pytest(&stop("pytest.exit('done', 0)"), "-k 'ok or stop'", "", "").1.exits(1).has(
        "t/g/junit.(no name)",
        "fail workload",
        "aborted",
    );
}

#[test]
#[ignore = "needs pytest"]
fn an_xfail_of_exit_alone_covers_no_collection_error() {
    let project = Project::plain(
        "gates: { g: { run: [pytest, -p, no:cacheprovider], xfail: { exit: known }, unproven: why } }",
    );
    project.write("test_a.py", TESTS);
    project.run("").exits(0);
    project.write("test_b.py", "import missing\n");
    project.run("").exits(1).has("t/g/exit", "fail workload", "could not be collected");
}

#[test]
#[ignore = "needs pytest"]
fn only_a_failed_tests_own_words_blame_the_runner() {
    let run = |failure: &str| {
        let project = Project::on(
            Place::Host,
            "gates: { g: { run: [pytest, -rA, --junitxml, r.xml], gpu: { count: 1 }, expect: { junit: { path: r.xml } } } }",
        );
        project.write("test_a.py", format!("def test_a(): print('HW Exception by GPU node-2')\ndef test_b(): raise OSError('{failure}')\n"));
        project.run("")
    };
    run("wrong result").exits(1).has("t/g/exit", "fail workload", "reset it");
    run("reason :GPU Hang").exits(3).has("t/g/exit", "error runner", "reset it");
}

#[test]
#[ignore = "needs ctest"]
fn a_ctest_that_could_not_start_is_no_skip() {
    let run = |more: &str| {
        let project =
            gate("ctest --output-junit r.xml >/dev/null 2>&1", "", "exit: known, junit: known");
        let tests = "add_test(ok true)\nadd_test(bad sh -c \"echo its own words; false\")
            add_test(skip sh -c \"exit 77\")\nset_tests_properties(skip PROPERTIES SKIP_RETURN_CODE 77)
            add_test(off true)\nset_tests_properties(off PROPERTIES DISABLED 1)\n";
        project.write("CTestTestfile.cmake", format!("{tests}{more}"));
        project.run("")
    };
    run("").exits(0).has("t/g/junit", "xfail", "1 passed, 2 skipped and 1 failed").has(
        "t/g/junit.bad.bad",
        "xfail",
        "its own words",
    );
    run("add_test(gone /no/such)\n").exits(1).has(
        "t/g/junit.gone.gone",
        "fail workload",
        "could not start",
    );
    run("add_test(needs true)\nset_tests_properties(needs PROPERTIES REQUIRED_FILES /no/such)\n")
        .exits(1);
}

#[test]
#[ignore = "needs g++ and GoogleTest"]
fn googletest_is_counted_by_test() {
    let project = gate(
        "./tests --gtest_output=xml:r.xml --gtest_filter=$FILTER",
        "",
        "exit: known, junit.A.bad: known",
    );
    project.write(
        "tests.cc",
        "#include <gtest/gtest.h>
        TEST(A, ok) {} TEST(A, skip) { GTEST_SKIP(); } TEST(A, DISABLED_off) {}
        TEST(A, bad) { EXPECT_EQ(1, 2); EXPECT_EQ(30, 40); }
        struct B : testing::Test { static void SetUpTestSuite() { FAIL(); } }; TEST_F(B, never) {}",
    );
    project.sh("g++ tests.cc -lgtest -lgtest_main -o tests");
    project.set_key("gates/g/env/FILTER", "A.*");
    project.run("").exits(0).has("t/g/junit", "pass", "1 passed, 2 skipped").has(
        "t/g/junit.A.bad",
        "xfail",
        "30\n  40",
    );
    project.set_key("gates/g/env/FILTER", "*");
    project.run("").exits(1).has("t/g/exit", "fail workload", "the excuse does not cover this");
}

#[test]
#[ignore = "needs pytest"]
fn a_failed_case_is_the_last_to_go_from_a_large_report() {
    let (project, _) = pytest(TESTS, "-k 'ok or bad'", "", "");
    // The real report, with its one pass repeated under long names.
    let real = project.read("out/t/g/files/r.xml");
    let pass = regex::Regex::new(r#"<testcase [^>]*name="test_ok"[^>]*/>"#)
        .unwrap()
        .find(&real)
        .unwrap()
        .as_str();
    let passes: String =
        (0..50_000).map(|n| pass.replace("test_ok", &format!("{n:0>480}"))).collect();
    project.write("../aside/big.xml", real.replace(pass, &passes));
    let project_of_copy = gate(&format!("cp {}/big.xml r.xml", project.aside.display()), "", "");
    let run = project_of_copy.run("").exits(1);
    assert!(run.junit.len() < 30_000_000);
    has(&run.junit, "deep cause");
    has(&run.junit, "only run.json has 49000 more cases");
    lacks(&run.junit, &format!("{:0>480}", 49_999));
}

#[test]
#[ignore = "needs ruff"]
fn a_gate_that_always_fails_must_still_report_its_canary() {
    let run = |command: &str, canary: &str| {
        let gate = format!(
            "{{ run: {command}, xfail: {{ exit: a known finding }}, canaries: {{ canary.py: \"{canary}\" }} }}"
        );
        let project = Project::plain(&format!("gates: {{ g: {gate} }}"));
        project.write("known.py", "import sys\n");
        project.run("")
    };
    let ruff = "[ruff, check, --no-cache]";
    run(ruff, "import os\\n").exits(0).has("t/g/canary.canary.py", "pass", "");
    run(ruff, "x = 1\\n").exits(4);
    for chatter in ["checking $f", "$f: $(wc -l <$f) lines"] {
        let lister = format!("[sh, -c, 'for f in *.py; do echo \"{chatter}\"; done; false']");
        run(&lister, "fine\\n").exits(4).has(
            "t/g/canary.canary.py",
            "error unproved",
            "fails without it too",
        );
    }
}

#[test]
#[ignore = "needs g++ and GoogleTest"]
fn tests_that_googletests_environment_skips_have_not_passed() {
    let project = gate("TZ=$ZONE ./tests --gtest_output=xml:r.xml", "", "");
    project.write(
        "tests.cc",
        "#include <gtest/gtest.h>
        struct Gpu : testing::Environment { void SetUp() override { GTEST_SKIP(); } };
        auto* gpu = testing::AddGlobalTestEnvironment(new Gpu);
        TEST(A, never) { FAIL(); }",
    );
    project.sh("g++ tests.cc -lgtest -lgtest_main -o tests");
    project.set_key("gates/g/matrix/zone", json!(["UTC", "PST8"]));
    project.set_key("gates/g/env/ZONE", "${{ matrix.zone }}");
    let run = project.run("").exits(1);
    let run = run.has("t/g+UTC/junit", "fail workload", "0 passed, 1 skipped");
    run.has("t/g+PST8/junit", "fail workload", "0 passed, 1 skipped");
}

#[test]
#[ignore = "needs g++ and Catch2"]
fn a_failure_that_catch2_allows_is_a_skip() {
    let project = gate("./tests -r junit -o r.xml $ONLY", "", "");
    project.write(
        "tests.cc",
        r#"#define CATCH_CONFIG_MAIN
        #include <catch2/catch.hpp>
        TEST_CASE("good") { REQUIRE(1 == 1); }
        TEST_CASE("may", "[!mayfail]") { REQUIRE(1 == 2); }
        TEST_CASE("should", "[!shouldfail]") { REQUIRE(1 == 2); }
        TEST_CASE("bad") { REQUIRE(1 == 2); }"#,
    );
    project.sh("g++ tests.cc -o tests");
    project.run("").exits(1).has("t/g/junit", "fail workload", "1 passed, 2 skipped and 1 failed");
    project.set_key("gates/g/env/ONLY", "exclude:bad");
    project.run("").exits(0);
}

const HANGS: &str = "import time
def test_ok(): pass
def test_bad(): assert 1 == 2
def test_deadlock(): time.sleep(600)
";

#[test]
#[ignore = "needs Docker and pytest"]
fn a_timeout_keeps_the_tests_that_finished_and_shows_where_it_hung() {
    for target in [json!({ "host": true }), json!({ "image": *PYTHON })] {
        // The shell dies of INT at once, while pytest is still writing.
        let project = gate("pytest -p no:cacheprovider --junitxml r.xml; exit", "", "");
        project.set_key("targets/t", target);
        project.set_key("gates/g/timeout", "15s");
        project.write("test_a.py", HANGS);
        let run = project.run("").exits(1).has("t/g/exit", "fail workload", "a timeout");
        let run = run.has("t/g/junit.test_a.test_ok", "pass", "");
        run.has("t/g/junit.test_a.test_bad", "fail workload", "1 == 2").says("test_a.py:4");
    }
}

#[test]
#[ignore = "needs pytest"]
fn an_abort_in_native_code_shows_the_fatal_error_and_the_test_that_died() {
    let source = "import os\ndef launch(): os.abort()\ndef test_scatter(): launch()\n";
    let (_, run) = pytest(source, "", "", "");
    let run = run.exits(1).has("t/g/exit", "fail workload", "Fatal Python error: Aborted");
    run.has("t/g/exit", "fail workload", "line 3 in test_scatter");
}

#[test]
#[ignore = "needs pytest"]
fn tests_that_skip_for_want_of_the_gpu_that_they_were_given_blame_the_runner() {
    let gate = "gates: { g: { run: [pytest, -p, 'no:cacheprovider', --junitxml, r.xml], gpu: { count: 1 }, expect: { junit: { path: r.xml } } } }";
    let project = Project::on(Place::Host, gate);
    for (reason, code) in [("No HIP GPUs are available", 3), ("not today", 1)] {
        project
            .write("test_a.py", format!("import pytest\ndef test_it(): pytest.skip('{reason}')\n"));
        project.run("").exits(code);
    }
}

#[test]
fn lacks_sees_the_output_that_ctest_keeps_only_in_its_report() {
    let project = gate("cat stdout.log; cp files/report.xml r.xml", "", "");
    project.sh(&format!("cp -R '{}'/. .", captures("emulated/live/race-under-ctest").display()));
    project.set_key("gates/g/expect/output/lacks", json!(["RACE type="]));
    project.run("").exits(1).has(
        "t/g/output",
        "fail workload",
        "test report contains, saw: RACE type=LDS",
    );
    project.set_key("gates/g/expect/output/lacks", json!(["RACE type=VGPR"]));
    project.run("").exits(0);
}

/// A gate that forbids `999`, with a report if its command names one.
fn forbidding(command: &str) -> Project {
    let project = Project::plain("gates: { g: { expect: { output: { lacks: ['999 '] } } } }");
    project.set_key("gates/g/run", shlex::split(command).unwrap());
    if command.contains("r.xml") {
        project.set_key("gates/g/expect/junit/path", "r.xml");
    }
    project
}

#[test]
#[ignore = "needs ctest"]
fn lacks_sees_all_that_ctests_tests_print_or_is_unproved() {
    for (command, forbidden, healthy) in [
        ("ctest --output-junit r.xml", 1, 0),
        ("ctest", 1, 0),
        ("sh -c 'ctest --output-junit r.xml; true'", 4, 4),
        ("sh -c 'ctest; true'", 4, 4),
        ("sh -c 'ctest -V --output-junit r.xml; true'", 1, 0),
        ("sh -c 'ctest -V; ctest --output-junit r.xml'", 1, 4),
    ] {
        let project = forbidding(command);
        for (last, code) in [(1000, forbidden), (900, healthy)] {
            project
                .write("CTestTestfile.cmake", format!("add_test(chatty seq -f \"%g \" {last})\n"));
            project.run("").exits(code);
        }
    }
}

#[test]
#[ignore = "needs pytest with xdist"]
fn lacks_sees_what_pytest_captures_or_is_unproved() {
    for (command, forbidden, healthy) in [
        ("pytest -q --junitxml r.xml", 1, 0),
        ("sh -c 'pytest -n 1; true'", 1, 0),
        ("env -u PYTEST_ADDOPTS -u PYTHONPATH pytest --junitxml r.xml", 4, 4),
        ("env -u PYTEST_ADDOPTS -u PYTHONPATH pytest -rP", 1, 0),
    ] {
        let project = forbidding(command);
        for (number, code) in [(1000, forbidden), (9, healthy)] {
            project.write("test_a.py", format!("def test_ok(): print({number} - 1, 'x')\n"));
            project.run("").exits(code);
        }
    }
}
