//! A red run says what failed, why, and how to run it again, with each cause once.

use crate::support::{Outcome, Place, Project, has, lacks};

pub const PYTEST: &str = "run: [pytest, -q, -p, 'no:cacheprovider', --junitxml, r.xml], expect: { junit: { path: r.xml } }";

fn causes(ran: &Outcome) -> Vec<&str> {
    ran.stdout.lines().filter_map(|line| line.strip_prefix("cause: ")).collect()
}

#[test]
#[ignore = "needs pytest"]
fn a_test_that_fails_for_many_parameters_is_one_cause_and_hides_no_other() {
    let project = Project::plain(&format!("gates: {{ g: {{ {PYTEST} }} }}"));
    project.write(
        "test_a.py",
        "import pytest
def test_ok(): pass
@pytest.mark.parametrize('n', range(301))
def test_gemm(n): assert {}['bias'] if n == 300 else n == -1
def test_moe(): assert 7 == -1
",
    );
    let ran =
        project.run("").exits(1).says("tests: 1 passed, 302 failed; checks: 1 passed, 2 failed");
    assert_eq!(causes(&ran).len(), 3, "{}", ran.stdout);
    let ran = ran.says("red: 300 tests, such as test_a.test_gemm[0], of t/g");
    ran.says("cause: workload: KeyError: 'bias'").says("--only t/g -- -k 'test_gemm[300]'");
    let page = project.read("out/report.html");
    has(page.split("Targets by jobs").next().unwrap(), "def test_moe");
}

#[test]
#[ignore = "needs pytest"]
fn a_missing_module_is_one_cause_that_names_it() {
    let script = "script: { run: [python3, test_a.py], unproven: why }";
    let project = Project::plain(&format!("gates: {{ g: {{ {PYTEST} }}, {script} }}"));
    project.write("test_a.py", "import tabulate_x\n");
    project.write("test_b.py", "import tabulate_x\n");
    let ran = project.run("").exits(1);
    assert_eq!(causes(&ran), ["workload: the Python module `tabulate_x` is missing"]);
}

#[test]
#[ignore = "needs pytest and numpy"]
fn the_cause_of_a_numpy_assertion_says_what_was_asserted() {
    let project = Project::plain(&format!("gates: {{ g: {{ {PYTEST} }} }}"));
    project.write("test_a.py", "import numpy\ndef test_a(): numpy.testing.assert_allclose(1, 2)\n");
    has(causes(&project.run("").exits(1))[0], "AssertionError: Not equal to tolerance");
}

#[test]
fn commands_that_fail_with_one_status_are_told_apart_by_their_last_words() {
    let gate = "gates: { g: { matrix: { said: [\"in 'a': lost 1 row\", \"in 'b': lost 2 row\", no key] }, run: [sh, -c, 'echo $0 >&2; false', '${{ matrix.said }}'], expect: { output: { matches: [done] } } } }";
    let ran =
        Project::plain(gate).run("").exits(1).says("seen: in 'a': lost 1 row").says("seen: no key");
    assert_eq!(causes(&ran).len(), 2, "{}", ran.stdout);
}

#[test]
#[ignore = "needs ruff"]
fn the_end_of_a_linters_log_has_its_whole_last_finding() {
    let project = Project::plain("gates: { g: { run: [ruff, check, .], unproven: why } }");
    project.write("a.py", "a = 1\nb = 2\nc = lines\nd = 4\ne = 5\n");
    project.run("").exits(1).says("F821 Undefined name `lines`");
}

#[test]
fn a_setup_failure_is_printed_once_however_many_jobs_it_blocks() {
    let gate =
        "gates: { g: { matrix: { n: [1, 2, 3] }, run: [echo, '${{ matrix.n }}'], unproven: why } }";
    let project = Project::with_target(
        Place::Host,
        "prepare: { run: [sh, -c, 'echo no compiler; false'] }",
        gate,
    );
    let ran = project.run("").exits(1).says("of 3 jobs that it blocked").says("seen: no compiler");
    assert_eq!(causes(&ran).len(), 1, "{}", ran.stdout);
    lacks(&ran.stdout, "ERROR t/g");
    assert_eq!(ran.stdout.matches("t/g is not shown able to fail").count(), 1);
}

#[test]
fn one_cause_is_said_once_and_again_at_the_end_with_its_remedy() {
    let project = Project::built_in();
    std::fs::create_dir(project.sysroot()).unwrap();
    let said = project.run("--only '*/{matmul,queued,smoke}'").exits(3).said();
    assert_eq!(said.matches("no AMD GPU is here").count(), 2, "{said}");
    let end: Vec<_> = said.lines().rev().take(4).collect();
    has(end[3], "cause: runner: expected 1 gfx942 GPU");
    has(end[2], "fix: load amdgpu, or use a GPU runner");
    assert_eq!(project.read("out/summary.md").matches("###").count(), 2);
}

#[test]
fn a_failed_check_quotes_the_line_that_asks_for_it() {
    let project = Project::plain(
        "gates:\n  g:\n    run: [echo, a]\n    expect: { output: { matches: [a] } }\n    per_target:\n      t: { expect: { output: { matches: [b] } } }",
    );
    let line = "probegate.yaml:8: t: { expect: { output: { matches: [b] } } }";
    let run = project.run("").exits(1).says(line);
    assert_eq!(run.check("t/g/output")["suite_line"], line);
    for report in ["junit.xml", "summary.md", "report.html"] {
        has(&project.read(&format!("out/{report}")), line);
    }
}
