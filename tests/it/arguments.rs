//! `run --only JOB -- ARGS`.

use crate::support::Project;

#[test]
#[ignore = "needs pytest"]
fn arguments_pick_one_test_of_a_gate_whose_bounds_are_for_all() {
    let project = Project::plain(
        "gates:
  tests:
    run: [pytest, -p, 'no:cacheprovider', --junitxml, r.xml]
    canaries: { test_canary.py: 'def test_it(): assert False' }
    xfail: { exit: known, junit.test_a.test_bad: known }
    expect: { junit: { path: r.xml, min_passed: 2, max_skipped: 0 } }",
    );
    let tests = "import pytest\ndef test_gemm(): pass\ndef test_moe(): pass\ndef test_bad(): assert False\n";
    project.write("test_a.py", format!("{tests}def test_skip(): pytest.skip()\n"));
    let run = |out, words: &str| {
        project.finish(project.spawn(&format!("run --out {out} --only t/tests -- {words}")), out)
    };
    let ran = run("../one", "-k gemm").exits(0).says("[partial]").says("with `-k gemm` added");
    assert_eq!(ran.checks().len(), 4);
    assert_eq!(project.run_to("../again", "replay ../one").verdicts(), ran.verdicts());
    project.run_to("../repro", "repro ../one t/tests --yes").exits(0).has(
        "t/tests/junit",
        "pass",
        "1 passed",
    );
    run("../none", "-k skip").exits(1).has("t/tests/junit", "fail workload", "at least 1 passed");
}

#[test]
fn arguments_go_only_to_one_job_that_will_use_them() {
    let project = Project::plain(
        "gates:
  deaf: { run: [sh, -c, 'echo all'], unproven: why }
  passes: { run: [sh, -ec, 'echo \"$@\"'], expect: { output: { matches: [one two] } } }",
    );
    project.probegate("run --only t/passes -- one two").exits(0);
    project.probegate("run --only t/deaf -- one").exits(2).says("would ignore the arguments");
    project.probegate("run -- one two").exits(2).says("t/deaf, t/passes; name one with --only");
    project.probegate("run --only t/deaf -- probegate.yaml").exits(2).says("would ignore");
}

#[test]
fn a_shells_script_is_found_after_any_options() {
    let project = Project::plain(
        "gates:
  deaf: { run: [env, A=1, bash, -euo, pipefail, -c, 'echo all'], unproven: why }
  passes: { run: [bash, -e, -o, pipefail, -c, 'echo \"$@\"'], expect: { output: { matches: [one two] } } }",
    );
    project.probegate("run --only t/passes -- one two").exits(0);
    project.probegate("run --only t/deaf -- one").exits(2).says("would ignore the arguments");
}

#[test]
fn rerun_failed_keeps_the_arguments_unless_it_is_given_others() {
    let project = Project::plain("gates: { g: { run: [test, -n], unproven: why } }");
    project.probegate("run --out ../red --only t/g -- ''").exits(1);
    project.probegate("run --out ../again --rerun-failed ../red").exits(1);
    project.probegate("run --out ../other --rerun-failed ../red -- -x").exits(0);
}
