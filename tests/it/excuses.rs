//! `xfail` and `flaky` share one rule. It is tried on the real pytest, ctest and GoogleTest, run
//! directly, from a script and from make.

use serde_json::json;

use crate::support::{Outcome, Project};

const KEYS: [&str; 2] = ["xfail", "flaky"];

/// A project whose test `known` fails, and whose other tests pass.
struct Tests {
    project: Project,
    command: &'static str,
    known: &'static str,
    status: u8,
    stop_early: &'static str,
}

impl Tests {
    fn run(&self, key: &str, run: &[&str], also_exit: bool) -> Outcome {
        let mut gate = json!({ "run": run, "expect": { "junit": { "path": "r.xml" } }, key: { self.known: "a bug" } });
        if also_exit {
            gate["xfail"]["exit"] = "for that test".into();
        }
        self.project.set_key("gates/g", gate);
        self.project.run("")
    }

    fn script(&self, key: &str, script: &str, also_exit: bool) -> Outcome {
        self.project.write("ci.sh", script.replace("TESTS", self.command));
        self.run(key, &["sh", "ci.sh"], also_exit)
    }

    fn follow_the_rule(&self) {
        let direct: Vec<_> = self.command.split(' ').collect();
        let stopping = [&direct[..], &[self.stop_early]].concat();
        let goes_on = format!("TESTS || [ $? = {} ]", self.status);
        self.project.write("Makefile", format!("test:\n\t{}\n\tfalse\n", self.command));
        for key in KEYS {
            self.run(key, &direct, false).exits(0).has("t/g/exit", "pass", "lets fail");
            self.run(key, &direct, true).exits(0).has("t/g/exit", "xfail", "lets fail");
            self.run(key, &stopping, false).exits(1).has("t/g/junit", "fail workload", "cut short");
            self.run(key, &["make"], false).exits(1).has(
                "t/g/exit",
                "fail workload",
                "let the script go on",
            );
            self.script(key, "TESTS && false", false).exits(1).has("t/g/junit", "pass", "");
            self.script(key, &goes_on, false).exits(0);
            self.script(key, "TESTS", true).exits(0);
            let crash = "TESTS; sh -c 'kill -SEGV $$'; exit 1";
            self.script(key, crash, true).exits(1).has("t/g/exit", "fail workload", "crashed");
        }
    }
}

fn pytest(more: &str) -> Tests {
    let project = Project::plain("");
    let tests = format!("def test_ok(): pass\ndef test_known(): assert 0\n{more}");
    project.write("test_a.py", tests);
    let command = "pytest -q -p no:cacheprovider --junitxml r.xml";
    Tests { project, command, known: "junit.test_a.test_known", status: 1, stop_early: "-x" }
}

#[test]
#[ignore = "needs pytest"]
fn under_pytest() {
    pytest("def test_last(): pass\n").follow_the_rule();
}

#[test]
#[ignore = "needs ctest"]
fn under_ctest() {
    let project = Project::plain("");
    project.write(
        "CTestTestfile.cmake",
        "add_test(ok true)\nadd_test(known false)\nadd_test(last true)\n",
    );
    let command = "ctest --output-junit r.xml";
    let tests = Tests {
        project,
        command,
        known: "junit.known.known",
        status: 8,
        stop_early: "--stop-on-failure",
    };
    tests.follow_the_rule();
    tests.project.edit("CTestTestfile.cmake", "false", "sh -c \"kill -SEGV $$\"");
    tests.script("xfail", "TESTS", true).exits(1).has(
        "t/g/junit.known.known",
        "fail workload",
        "crashed",
    );
}

#[test]
#[ignore = "needs g++ and GoogleTest"]
fn under_googletest() {
    let project = Project::plain("");
    project.write(
        "t.cc",
        "#include <gtest/gtest.h>\nTEST(A, ok) {} TEST(A, known) { FAIL(); } TEST(A, last) {}",
    );
    project.write("wrapper", "#!/bin/sh\n./tests \"$@\" && false");
    project.sh("g++ t.cc -lgtest -lgtest_main -o tests; chmod +x wrapper");
    let command = "./tests --gtest_output=xml:r.xml";
    let tests = Tests {
        project,
        command,
        known: "junit.A.known",
        status: 1,
        stop_early: "--gtest_fail_fast",
    };
    tests.follow_the_rule();
    tests.run("xfail", &["./wrapper", "--gtest_output=xml:r.xml"], false).exits(1);
}

#[test]
#[ignore = "needs pytest"]
fn no_excuse_covers_a_shared_fixtures_teardown() {
    let tests = pytest(
        "import pytest\n@pytest.fixture(scope='session', autouse=True)\ndef leaks(): yield; assert 0\n",
    );
    for key in KEYS {
        tests.script(key, "TESTS || true", false).exits(1).has(
            "t/g/junit.test_a.test_known",
            "fail workload",
            "teardown",
        );
    }
}

#[test]
#[ignore = "needs pytest"]
fn a_listed_test_does_not_reject_a_canary_or_block_a_baseline() {
    let Tests { project, command, known, .. } = pytest("def test_rate(): print('\\nrate: 5')\n");
    project.set_key("targets/old", json!({ "host": true }));
    for key in KEYS {
        project.set_key("gates/g", json!({
            "run": ["sh", "-c", format!("{command} -v -s")],
            "expect": { "junit": { "path": "r.xml" }, "metrics": { "m": { "regex": r"^rate: (\d)" } } },
            "canaries": { "test_bad.py": "def test_it(): assert 0", "test_fine.py": "def test_it(): pass" },
            key: { known: "a bug" },
        }));
        if key == "flaky" {
            project.set_key(
                "gates/g/baseline",
                json!({ "target": "old", "metrics": { "m": { "max_drop": "5%" } } }),
            );
        }
        let run = project.run("").exits(4);
        assert_eq!(run.red(), ["t/g/canary.test_fine.py", "old/g/canary.test_fine.py"]);
    }
}

#[test]
#[ignore = "needs pytest"]
fn a_listed_test_may_be_in_one_job_of_a_matrix_or_be_run_alone() {
    let Tests { project, known, .. } = pytest("");
    project.write("test_b.py", "def test_ok(): pass\n");
    project.set_key(
        "gates/g",
        json!({
            "matrix": { "file": ["a", "b"] },
            "run": ["pytest", "--junitxml", "r.xml", "test_${{ matrix.file }}.py"],
            "expect": { "junit": { "path": "r.xml" } },
            "flaky": { known: "a bug" },
        }),
    );
    project.run("").exits(0);
    project.edit("test_a.py", "assert 0", "pass");
    project.probegate("run --only t/g+a -- -k known").exits(0);
}

#[test]
#[ignore = "needs pytest"]
fn no_excuse_covers_a_pytest_that_stops_unseen_or_dies_at_its_end() {
    let tests = pytest("def test_last(): assert 0\n");
    tests.script("flaky", "TESTS -x >log || true", false).exits(1).says("cut short");
    let tests = pytest("");
    tests.project.write("conftest.py", "def pytest_unconfigure(): 1 / 0");
    let direct: Vec<_> = tests.command.split(' ').collect();
    tests.run("flaky", &direct, false).exits(1).says("pytest itself ended in an exception");
    tests.project.write("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 1");
    tests.run("flaky", &direct, false).exits(1).says("a hook failed the session");
}

#[test]
#[ignore = "needs ctest"]
fn no_excuse_covers_a_crash_behind_a_wrapper_or_behind_a_hidden_summary() {
    let project = Project::plain("");
    project.write("CTestTestfile.cmake", "add_test(ok true)\nadd_test(known bash wrapper)\n");
    project.write("wrapper", "sh -c 'kill -SEGV $$'; exit 1");
    let tests = Tests {
        project,
        command: "ctest --output-junit r.xml",
        known: "junit.known.known",
        status: 8,
        stop_early: "",
    };
    tests.script("flaky", "TESTS || true", false).exits(1).says("it crashed");
    tests.project.write("wrapper", "sleep 9");
    let hidden = "ctest --timeout 1 --output-junit r.xml >log || true";
    tests.run("flaky", &["sh", "-c", hidden], false).exits(1).says("or timed out");
}

#[test]
#[ignore = "needs pytest"]
fn a_script_that_goes_on_still_rejects_a_canary() {
    let tests = pytest("");
    tests.script("xfail", "TESTS || true", false).exits(0);
    tests.project.set_key("gates/g/canaries", json!({ "test_c.py": "def test_c(): assert 0\n" }));
    tests.project.run("").exits(0).has("t/g/canary.test_c.py", "pass", "rejected");
}

#[test]
#[ignore = "needs pytest"]
fn a_wrappers_status_is_not_the_runners() {
    let tests = pytest("");
    tests.project.set_key("targets/t/wrap", json!(["env"]));
    let direct: Vec<_> = tests.command.split(' ').collect();
    tests.run("flaky", &direct, false).exits(1).says("not the test runner itself");
}

#[test]
#[ignore = "needs ctest"]
fn no_excuse_covers_a_ctest_that_stops_in_silence() {
    let project = Project::plain(
        "gates: { g: { run: [ctest, -Q, --stop-on-failure, --output-junit, r.xml], xfail: { junit.known.known: a bug }, expect: { junit: { path: r.xml } } } }",
    );
    let tests = "add_test(ok true)\nadd_test(known false)\nadd_test(never false)\n";
    project.write("CTestTestfile.cmake", tests);
    project.run("").exits(1).has("t/g/exit", "fail workload", "told to stop at a failure");
}

#[test]
#[ignore = "needs pytest"]
fn a_pytest_that_stops_before_any_failure_is_red() {
    let project = Project::plain(
        "gates: { g: { run: [pytest, --junitxml, r.xml], expect: { junit: { path: r.xml } } } }",
    );
    project.write("test_a.py", "def test_ok(): pass\ndef test_never(): assert 0");
    project
        .write("conftest.py", "import pytest\ndef pytest_runtest_logfinish(): pytest.exit('', 0)");
    project.run("").exits(1).has("t/g/junit", "fail workload", "cut short");
}
