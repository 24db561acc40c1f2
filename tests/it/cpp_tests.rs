//! The real GoogleTest and ctest: the cases inside each program are counted, and survive a crash.

use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::json;

use crate::first_error::causes;
use crate::support::{Outcome, Project, has, sh};

/// `MODE` says how it misbehaves, and `MANY` adds that many passing cases before the others.
const SOURCE: &str = r#"
#include <gtest/gtest.h>
#include <csignal>
#include <unistd.h>
static bool is(const char *mode) { auto own = getenv("MODE"); return own && !strcmp(own, mode); }
struct Many : testing::TestWithParam<int> {};
TEST_P(Many, Case) { if (is("no-gpu")) GTEST_SKIP(); }
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Many);
static int many() { return getenv("MANY") ? atoi(getenv("MANY")) : 0; }
INSTANTIATE_TEST_SUITE_P(All, Many, testing::Range(0, many()));
TEST(Sort, Empty) { static int runs; if (is("no-gpu")) GTEST_SKIP(); EXPECT_TRUE(runs++ || !is("first")); }
TEST(Sort, Keys) {
    if (is("no-gpu") || is("skip")) GTEST_SKIP() << "no device";
    if (is("crash")) raise(SIGSEGV);
    if (is("hang")) pause();
    if (is("exit")) exit(0);
    EXPECT_EQ(is("fail") ? 41 : 42, 42);
}
struct Last : testing::Test {
    static void SetUpTestSuite() { if (is("quit")) exit(0); }
    static void TearDownTestSuite() { EXPECT_FALSE(getenv("TEARDOWN")); }
};
TEST_F(Last, Case) { if (is("no-gpu")) GTEST_SKIP(); }
struct Setup : testing::Environment {
    void SetUp() { if (is("environment")) GTEST_SKIP(); }
    void TearDown() { EXPECT_FALSE(getenv("LEAK")); }
};
static int at_exit = atexit([] { if (getenv("SEGV")) raise(SIGSEGV); if (getenv("STATUS")) _exit(3); });
static auto *setup = testing::AddGlobalTestEnvironment(new Setup);
"#;

/// A project whose `CTestTestfile.cmake` is `tests`, with the program as `sort`.
pub fn project(tests: &str) -> Project {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
        // `scripts/mutants` starts a process for each test, and several at once.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        std::fs::write(folder.path().join("t.cpp"), SOURCE).unwrap();
        let name = sh(folder.path(), "cksum <t.cpp | tr -d ' '");
        let program = folder.path().with_file_name(format!("sort-{name}"));
        if !program.exists() {
            sh(
                folder.path(),
                &format!("g++ t.cpp -lgtest -lgtest_main && mv a.out ../sort-{name}"),
            );
        }
        program
    });
    let project = Project::new();
    std::fs::copy(&*PROGRAM, project.dir.join("sort")).unwrap();
    project.write("CTestTestfile.cmake", tests);
    project
}

pub const ONE_PROGRAM: &str = "add_test(sort ./sort)\nadd_test(smoke true)";
pub const CTEST: &str = "ctest --output-junit r.xml";
pub const DIRECT: &str = "./sort --gtest_output=xml:r.xml";
/// No flag can be added to the ctest in this.
pub const SCRIPT: &str = "sh -c 'true; ctest --output-junit r.xml'";

/// `more` is laid over the gate.
pub fn run(project: &Project, command: &str, mode: &str, more: serde_json::Value) -> Outcome {
    let mut gate = json!({
        "run": shlex::split(command).unwrap(),
        "env": { "MODE": mode },
        "expect": { "junit": { "path": "r.xml", "max_skipped": 0 } },
    });
    gate.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let suite =
        json!({ "version": 1, "targets": { "t": { "host": true } }, "gates": { "g": gate } });
    project.write("probegate.yaml", suite.to_string());
    project.run("")
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn the_cases_inside_a_program_are_counted_however_much_it_prints() {
    let project = project(ONE_PROGRAM);
    for command in [CTEST, SCRIPT, &format!("{CTEST} --repeat until-fail:2")] {
        for (many, passes) in [(0, 4), (200, 204)] {
            let with =
                |mode| run(&project, command, "", json!({ "env": { "MODE": mode, "MANY": many } }));
            let counts = format!("{passes} passed, 0 skipped and 0 failed (1 by ctest's own count");
            with("").exits(0).has("t/g/junit", "pass", &counts).has(
                "t/g/junit.sort.Sort.Keys",
                "pass",
                "",
            );
            with("skip").exits(1).has("t/g/junit", "fail workload", " 1 skipped");
            with("no-gpu").exits(1).has("t/g/junit", "fail workload", "saw 1 passed");
            with("environment").exits(1).has("t/g/junit", "fail workload", "saw 1 passed");
        }
    }
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn googletests_own_flags_do_not_change_the_count() {
    for flag in ["--gtest_brief=1", "--gtest_color=yes", "--gtest_repeat=3", "--gtest_shuffle"] {
        let project = project(&format!("add_test(sort ./sort {flag})"));
        run(&project, CTEST, "", json!({})).exits(0).has(
            "t/g/junit",
            "pass",
            "3 passed, 0 skipped",
        );
        run(&project, CTEST, "skip", json!({})).exits(1).says("saw 2 passed, 1 skipped");
        run(&project, CTEST, "environment", json!({})).exits(1).says("saw 0 passed, 3 skipped");
    }
    let project = project("add_test(sort ./sort --gtest_filter=Typo.*)");
    run(&project, CTEST, "", json!({})).exits(1).has("t/g/junit.sort.sort", "skip", "ran no test");
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn output_that_is_cut_with_no_report_behind_it_is_unproved() {
    let project = project("add_test(sort ./sort --gtest_output=xml:own.xml)");
    let many = json!({ "env": { "MODE": "skip", "MANY": 200 } });
    run(&project, SCRIPT, "", many).exits(4).says("--test-output-size-passed");
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn a_discovered_case_is_counted_once_and_ctests_names_still_excuse() {
    let each = ["Sort.Empty", "Sort.Keys"]
        .map(|it| format!("add_test({it} ./sort --gtest_filter={it})\n"));
    let discovered = project(&each.concat());
    run(&discovered, CTEST, "", json!({})).exits(0).says("tests: 2 passed;");
    run(&discovered, CTEST, "fail", json!({ "xfail": { "junit.Sort.Keys.Sort.Keys": "x" } }))
        .exits(0);
    let whole = project(ONE_PROGRAM);
    for key in ["xfail", "flaky"] {
        for name in ["junit.sort.sort", "junit.sort.Sort.Keys"] {
            let listed = json!({ key: { name: "x" } });
            run(&whole, CTEST, "fail", listed.clone()).exits(0);
            run(&whole, CTEST, "crash", listed.clone()).exits(1);
            run(&whole, CTEST, "", listed).exits(if key == "xfail" { 1 } else { 0 });
        }
    }
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn the_reports_that_a_glob_matches_are_read_together() {
    let project = project("add_test(sort ./sort)");
    let with = |script: &str, mode| {
        let more = json!({ "expect": { "junit": { "path": "xml/*.xml" } } });
        run(&project, &format!("sh -c 'export GTEST_OUTPUT=xml:xml/; {script}'"), mode, more)
    };
    with("ctest --repeat until-fail:3", "").exits(0).says("tests: 3 passed;");
    with("ctest --output-junit xml/ctest.xml", "").exits(0).says("tests: 3 passed;");
    with("cp sort scan; ./sort; ./scan", "").exits(0).says("tests: 6 passed;");
    with("./sort; head -c 300 xml/sort.xml >xml/cut.xml", "")
        .exits(1)
        .says("xml/cut.xml cannot be read");
    let lost = with("cp sort scan; ./sort; MODE=crash ./scan; true", "").exits(1);
    has(&causes(&lost), "Sort.Keys was running");
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn a_crash_or_a_timeout_keeps_the_finished_tests_and_names_the_running_one() {
    let project = project("add_test(smoke true)\nadd_test(sort ./sort)");
    for (command, mode, finished, running) in [
        (DIRECT, "crash", "Sort.Empty", "`Sort.Keys` was running"),
        (DIRECT, "exit", "Sort.Empty", "Sort.Keys was running"),
        (DIRECT, "hang", "Sort.Empty", "`Sort.Keys` was running"),
        (CTEST, "crash", "sort.Sort.Empty", "Sort.Keys was running when sort ended in SEGFAULT"),
        (CTEST, "exit", "sort.Sort.Empty", "Sort.Keys was running when sort exited"),
        (CTEST, "hang", "smoke.smoke", "`sort` was running"),
        (&format!("{CTEST} --timeout 1"), "hang", "sort.Sort.Empty", "sort ended in Timeout"),
    ] {
        let run = run(&project, command, mode, json!({ "timeout": "4s" })).exits(1);
        let causes = causes(&run.has(&format!("t/g/junit.{finished}"), "pass", ""));
        has(&causes, running);
        assert_eq!(causes.matches("cause:").count(), 1, "{causes}");
    }
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn an_assertions_cause_has_its_place_and_its_values() {
    let project = project(ONE_PROGRAM);
    for command in [DIRECT, CTEST, SCRIPT] {
        let causes = causes(&run(&project, command, "fail", json!({})).exits(1));
        has(&causes, "cause: workload: t.cpp:17: Expected equality of these values: seen:");
        has(&causes, "Which is: 41 42 red: the test ");
    }
    run(&project, DIRECT, "fail", json!({}));
    has(&project.read("out/report.html"), "<mark>t.cpp:17: Failure");
}

#[test]
#[ignore = "needs ctest and pytest"]
fn a_pytest_inside_ctest_that_skips_everything_is_a_skip() {
    let project = project("add_test(py pytest)");
    project.write("test_a.py", "import pytest\ndef test_a(): pytest.skip('no GPU')");
    run(&project, CTEST, "", json!({})).exits(1).has("t/g/junit.py.py", "skip", "ran no test");
}

#[test]
#[ignore = "needs GoogleTest"]
fn a_failure_in_an_early_repeat_is_kept() {
    let project = project("");
    let script = format!("sh -c '{DIRECT} --gtest_repeat=2; true'");
    run(&project, &script, "first", json!({})).exits(1).has(
        "t/g/junit.Sort.Empty",
        "fail workload",
        "",
    );
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn a_report_that_is_elsewhere_or_behind_a_link_is_pointed_to() {
    let project = project("");
    project.write("build/CTestTestfile.cmake", "add_test(a true)");
    run(&project, "ctest --test-dir build --output-junit r.xml", "", json!({}))
        .exits(1)
        .says("fix: it wrote `build/r.xml`");
    let linked = "sh -c 'mkdir $HOME/o; ln -s $HOME/o logs; ./sort --gtest_output=xml:logs/r.xml'";
    let more = json!({ "expect": { "junit": { "path": "logs/*.xml" } }, "env": { "HOME": project.aside } });
    run(&project, linked, "", more).exits(1).says("`logs` is a link");
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn a_listed_case_hides_nothing_else_that_its_program_did() {
    let listed = |name: &str| json!({ "xfail": { "junit.sort.Sort.Keys": "x" }, "env": { "MODE": "fail", name: "1" }, "expect": { "junit": { "path": "r.xml" } } });
    let plain = project(ONE_PROGRAM);
    run(&plain, CTEST, "", listed("NOTHING")).exits(0);
    has(&causes(&run(&plain, CTEST, "", listed("TEARDOWN")).exits(1)), "TEARDOWN");
    run(&plain, CTEST, "", listed("GTEST_FAIL_FAST")).exits(1).says("cut short");
    let strict = project(
        "add_test(sort ./sort)\nset_tests_properties(sort PROPERTIES FAIL_REGULAR_EXPRESSION Last.Case)",
    );
    run(&strict, CTEST, "", listed("NOTHING")).exits(1).says("FAIL_REGULAR_EXPRESSION");
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn a_program_that_shows_no_case_is_no_pass() {
    let mistyped = project("add_test(sort ./sort --gtest_filters=A.*)");
    run(&mistyped, CTEST, "", json!({})).exits(1).has("t/g/junit.sort.sort", "skip", "");
    let quiet = project("add_test(sort sh -c \"./sort >log\")");
    run(&quiet, SCRIPT, "no-gpu", json!({})).exits(1).says("saw 0 passed");
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn a_program_that_is_run_as_two_tests_has_two_results() {
    let project = project("add_test(a ./sort)\nadd_test(b env MODE=skip ./sort)");
    let run = run(&project, SCRIPT, "", json!({ "env": { "MANY": 200 } })).exits(1);
    run.has("t/g/junit.a.Sort.Keys", "pass", "").has("t/g/junit.b.Sort.Keys", "skip", "");
}

#[test]
#[ignore = "needs pytest"]
fn a_pytest_that_hangs_is_one_cause_that_names_the_test() {
    let project = Project::new();
    project.write("test_a.py", "import time\ndef test_a(): pass\ndef test_hang(): time.sleep(99)");
    let causes =
        causes(&run(&project, "pytest -v --junitxml r.xml", "", json!({ "timeout": "9s" })));
    has(&causes, "while `test_a.test_hang` was running");
    assert_eq!(causes.matches("cause:").count(), 1, "{causes}");
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn ranks_that_run_at_once_are_one_program() {
    let project = project("add_test(sort sh ranks.sh)");
    // Each rank's lines in turn, as an MPI launcher may merge them.
    project.write("ranks.sh", "./sort >a; ./sort >b; sed 1,6d a >rest; head -6 a; cat b rest");
    run(&project, CTEST, "", json!({})).exits(0).says("tests: 3 passed;");
}

#[test]
#[ignore = "needs ctest, GoogleTest and pytest"]
fn a_listed_case_hides_no_other_program() {
    let project = project("add_test(a ./sort)\nadd_test(b env MODE=crash ./sort)");
    let env = json!({ "MODE": "fail", "GTEST_OUTPUT": "xml:xml/" });
    let globbed = json!({ "env": env, "xfail": { "junit.Sort.Keys": "x" }, "expect": { "junit": { "path": "xml/*.xml" } } });
    run(&project, "ctest", "", globbed).exits(1).has("t/g/junit.b.b", "fail workload", "");
    project.edit("CTestTestfile.cmake", "crash", "exit");
    let strict = json!({ "env": { "GTEST_OUTPUT": "xml:xml/" }, "expect": { "junit": { "path": "xml/*.xml", "max_skipped": 0 } } });
    run(&project, "ctest", "", strict).exits(1).says("1 skipped");
    project.write("CTestTestfile.cmake", "add_test(a sh -c \"./sort || pytest\")");
    project.write("test_a.py", "def test_a(): assert 0");
    let listed = json!({ "xfail": { "junit.a.Sort.Keys": "x" } });
    run(&project, CTEST, "fail", listed.clone()).exits(1).has("t/g/junit.a.a", "fail workload", "");
    project.write("CTestTestfile.cmake", "add_test(a ./sort)");
    run(&project, CTEST, "fail", listed).exits(0);
    project.run("--env GTEST_FILTER=Sort.Keys").has("t/g/junit.a.Sort.Keys", "xfail", "");
}

/// Runs this script as ctest's one test. ctest's status is lost, so that only `junit` can be red.
fn inside_ctest(script: &str, more: serde_json::Value) -> Outcome {
    let project = project("add_test(sort sh test.sh)");
    project.write("test.sh", script);
    let command = format!("sh -c '{CTEST} --test-output-size-passed 100000; true'");
    run(&project, &command, "", more)
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn passing_cases_hide_nothing_else_that_their_test_did() {
    for (script, said) in [
        ("./sort; MODE=quit ./sort", "exited before its last case"),
        ("./sort; MODE=fail ./sort; true", "ctest did not fail its program"),
        ("./sort; MODE=environment ./sort", "3 skipped"),
        ("STATUS=1 ./sort", "failed outside its cases"),
    ] {
        inside_ctest(script, json!({})).exits(1).says(said);
    }
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn a_listed_case_does_not_hide_how_its_program_ended() {
    let listed = || json!({ "xfail": { "junit.sort.Sort.Keys": "x" }, "env": { "MODE": "fail" } });
    inside_ctest("./sort --gtest_brief=1", listed()).exits(0);
    inside_ctest("MODE=exit ./sort", listed()).exits(1).says("Sort.Keys was running");
    inside_ctest("LEAK=1 ./sort", listed()).exits(1).says("LEAK");
    inside_ctest("SEGV=1 exec ./sort", listed()).exits(1).says("outside its cases");

    let mut direct = listed();
    direct["xfail"] = json!({ "junit.Sort.Keys": "x" });
    direct["env"]["STATUS"] = "1".into();
    run(&project(""), DIRECT, "", direct).exits(1).says("exit 3 is not how googletest says");

    let strict = project(
        "add_test(sort ./sort)\nset_tests_properties(sort PROPERTIES FAIL_REGULAR_EXPRESSION Last.Case)",
    );
    let hidden = "sh -c 'ctest --output-junit r.xml >log; true'";
    run(&strict, hidden, "", listed()).exits(1).says("FAIL_REGULAR_EXPRESSION");
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn one_good_report_does_not_cover_another() {
    let with = |tests: &str, script: &str, xfail| {
        let junit = json!({ "path": "xml/*.xml", "max_skipped": 0 });
        let more = json!({ "expect": { "junit": junit }, "xfail": xfail });
        let command = format!("sh -c 'export GTEST_OUTPUT=xml:xml/; {script}; true'");
        run(&project(tests), &command, "", more).exits(1)
    };
    with("", "./sort; MODE=fail ./sort", json!({})).has("t/g/junit.Sort.Keys", "fail workload", "");
    with("", "./sort; ./sort --gtest_filter=Typo.*", json!({})).says("1 skipped");
    with("add_test(a env STATUS=1 ./sort)", "ctest", json!({})).has(
        "t/g/junit.a.a",
        "fail workload",
        "",
    );
    let twice = "unset GTEST_OUTPUT; mkdir xml; MODE=fail ctest --output-junit xml/1.xml; ctest --output-junit xml/2.xml";
    with(ONE_PROGRAM, twice, json!({})).has("t/g/junit.sort.Sort.Keys", "fail workload", "");
    let crashes = "add_test(a env MODE=fail SEGV=1 ./sort)";
    let listed = json!({ "junit.Sort.Keys": "x", "junit.a.a": "x" });
    with(crashes, "ctest", listed).has("t/g/junit.a.a", "fail workload", "crashed");
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn a_test_whose_output_is_cut_never_gets_anothers_report() {
    let by_name = project(
        "add_test(sort sh -c \"seq 2000; MODE=skip ./sort\")\nadd_test(scan sh -c \"seq 2000; ./scan\")",
    );
    by_name.sh("cp sort scan");
    let ran = run(&by_name, SCRIPT, "", json!({})).exits(1);
    ran.has("t/g/junit.sort.Sort.Keys", "skip", "").has("t/g/junit.scan.Sort.Keys", "pass", "");
    let no_report = json!({ "env": { "GTEST_OUTPUT": "xml:own.xml" } });
    run(&by_name, SCRIPT, "", no_report).exits(4).says("--test-output-size-passed");

    let many = json!({ "env": { "MANY": 200 } });
    let by_cases = project(
        "add_test(a env MODE=skip ./sort --gtest_filter=-Sort.Empty)
        add_test(b ./sort --gtest_filter=-Sort.Keys)",
    );
    run(&by_cases, SCRIPT, "", many).exits(1).has("t/g/junit.a.Sort.Keys", "skip", "");
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn a_shuffled_run_of_the_same_cases_hides_no_skip() {
    let project = project(
        "add_test(a env MODE=skip ./sort --gtest_shuffle --gtest_random_seed=1)
        add_test(b ./sort --gtest_shuffle --gtest_random_seed=7)",
    );
    let many = json!({ "env": { "MANY": 200 } });
    run(&project, SCRIPT, "", many).exits(4).says("--test-output-size-passed");
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn anothers_report_does_not_show_what_ctests_tests_printed() {
    let expect = json!({ "junit": { "path": "r.xml" }, "output": { "lacks": ["NaN"] } });
    let project = project("add_test(a echo NaN)");
    let ran = run(&project, &format!("sh -c 'ctest; {DIRECT}'"), "", json!({ "expect": expect }));
    ran.exits(4).has("t/g/output", "error unproved", "ctest kept");
}
