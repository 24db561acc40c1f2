//! The `rerun:` line runs one failed test alone, and `--env` is what lets it.

use serde_json::json;

use crate::cpp_tests::{CTEST, DIRECT, ONE_PROGRAM, SCRIPT, project, run};
use crate::support::{Outcome, Project, has};

/// Runs the first `rerun:` line.
fn rerun(project: &Project, red: &Outcome) -> Outcome {
    let said = red.said();
    let (_, line) = said.split_once("rerun: probegate ").unwrap();
    project.finish(project.spawn(line.lines().next().unwrap()), "out")
}

#[test]
#[ignore = "needs ctest and GoogleTest"]
fn under_googletest_and_ctest() {
    let project = project(ONE_PROGRAM);
    let filtered = format!("{DIRECT} --gtest_filter=Sort.*");
    for command in [DIRECT, &filtered, CTEST] {
        for mode in ["fail", "crash"] {
            let red = run(&project, command, mode, json!({})).exits(1);
            rerun(&project, &red).exits(1).says("tests: 1 failed;").says("[partial]");
        }
    }
    let shards =
        json!({ "env": { "MODE": "fail", "GTEST_TOTAL_SHARDS": 2, "GTEST_SHARD_INDEX": 1 } });
    let red = run(&project, &format!("{CTEST} -I 1,1"), "", shards).exits(1);
    rerun(&project, &red).exits(1).says("tests: 1 failed;");
    let red = run(&project, SCRIPT, "fail", json!({})).exits(1);
    rerun(&project, &red).exits(1).says("tests: 1 passed, 1 failed;");
}

#[test]
#[ignore = "needs pytest"]
fn under_pytest_whatever_other_tests_are_called() {
    let project = Project::plain(
        "gates: { 'g': { run: [pytest, tests, --junitxml, r.xml], expect: { junit: { path: r.xml, min_passed: 5 } } } }",
    );
    project.write("tests/test_other.py", "def test_add(): pass");
    let source = |body| {
        format!(
            "import pytest\ndef test_add_more(): pass\n\
             @pytest.mark.parametrize('n', ['1', '10', 'a b, (c)', 'a b, (c) d'])\n\
             def test_add(n): assert n != '{body}'\n"
        )
    };
    for bad in ["1", "a b, (c)"] {
        project.write("tests/test_a.py", source(bad));
        let red = project.run("").exits(1);
        rerun(&project, &red).exits(1).says("tests: 1 failed;");
        project.write("tests/test_a.py", source("none"));
        rerun(&project, &red).exits(0).says("tests: 1 passed;");
    }
}

#[test]
fn it_keeps_the_suite_and_its_variables_and_a_replay_offers_repro() {
    let project = Project::new();
    project.write(
        "ci/other.yaml",
        "version: 1\nvars: { n: '0' }\ntargets: { t: { host: true } }\n\
         gates: { g: { matrix: { m: [a] }, run: [sh, -c, 'exit ${{ vars.n }}', '${{ matrix.m }}'], unproven: why } }",
    );
    let red = project.run("ci/other.yaml --set n=7").exits(1);
    rerun(&project, &red).exits(1).says("saw exit 7");
    project.probegate("replay out").exits(1).says("rerun: probegate repro out");
}

#[test]
fn env_makes_a_partial_run_that_is_stored_and_never_holds_a_secret() {
    let mut project = Project::plain(
        "gates: { g: { run: [sh, -c, 'test $A = 1'], env: { A: 1, T: { from_env: TOKEN } }, unproven: why } }",
    );
    project.set("TOKEN", "hunter22");
    project.run("").exits(0);
    project.run("--env A=2").exits(1).says("with A set").says("[partial]");
    project.probegate("replay out").exits(1);
    project.run_to("again", "run --rerun-failed out").exits(1);
    project.probegate("run --env A").exits(2).says("write NAME=VALUE");
    project.probegate("run --env ROCR_VISIBLE_DEVICES=1").exits(2).says("GPU assignment");
    project.probegate("run --env T=another").exits(2).says("TOKEN");
    let refused = project.run("--env A=hunter22").exits(2);
    has(&refused.said(), "contains the secret TOKEN");
    assert_eq!(project.sh("grep -rl hunter22 out || true"), "");
}

#[test]
fn it_brings_the_baseline() {
    let project = Project::new();
    project.write(
        "probegate.yaml",
        r"version: 1
targets: { old: { host: true, env: { M: 100 } }, new: { host: true, env: { M: 50 } } }
gates:
  g:
    run: [sh, -c, 'echo m $M']
    expect: { metrics: { m: { regex: 'm (\d+)' } } }
    baseline: { target: old, metrics: { m: { max_drop: 5% } } }",
    );
    rerun(&project, &project.run("").exits(1)).exits(1).says("50 against 100");
}
