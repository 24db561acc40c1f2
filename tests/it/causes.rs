//! A red run says what failed, why, and how to run it again, with each cause once.

use crate::support::{Outcome, Place, Project, has, lacks, utf8};

const PYTEST: &str = "run: [pytest, -q, -p, 'no:cacheprovider', --junitxml, r.xml], expect: { junit: { path: r.xml } }";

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
    ran.says("cause: workload: KeyError: 'bias'").says("rerun: probegate repro out t/g");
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
#[ignore = "needs pytest"]
fn history_names_a_newly_failing_test_once_for_all_its_parameters() {
    let project = Project::plain(&format!("gates: {{ g: {{ {PYTEST} }} }}"));
    let test =
        "import pytest\n@pytest.mark.parametrize('n', range(9))\ndef test_a(n): assert n >= 0\n";
    project.write("test_a.py", test);
    project.run_to("../before", "run").exits(0);
    project.edit("test_a.py", "n >= 0", "n > 100");
    project.run_to("../after", "run").exits(1);
    project.probegate("history ../before ../after").says("junit.test_a.test_a (9 cases)");
}

#[test]
fn commands_that_fail_with_one_status_are_told_apart_by_their_last_words() {
    let gate = "gates: { g: { matrix: { said: [\"in 'a': lost 1 row\", \"in 'b': lost 2 row\", no key] }, run: [sh, -c, 'echo $0 >&2; false', '${{ matrix.said }}'], expect: { output: { matches: [done] } } } }";
    let ran =
        Project::plain(gate).run("").exits(1).says("seen: in 'a': lost 1 row").says("seen: no key");
    assert_eq!(causes(&ran).len(), 2, "{}", ran.stdout);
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
fn compare_and_history_show_a_small_drift_and_the_reports_name_the_rocm_version() {
    let probe = "vars: { V: '1' }\nprobes: { p: { run: [echo, 'loss ${{ vars.V }}'], env: { CAPTURE: matmul }, expect: { metrics: { loss: { regex: 'loss (\\S+)' } } } } }";
    let mut project = Project::on(Place::Host, probe);
    project.edit("probegate.yaml", "rocm: '7.2',", "");
    let rocm = project.aside.join("rocm");
    project.set("ROCM_PATH", utf8(&rocm));
    for (out, version, loss) in [("../a", "7.13.0a1", "9.094508"), ("../b", "7.13.0a2", "9.094513")]
    {
        project.write("../aside/rocm/.info/version", version);
        project.run_to(out, &format!("run --set V={loss}")).exits(0);
    }
    has(&project.read("../b/report.html"), "t has ROCm 7.13.0a2");
    project
        .probegate("compare ../a ../b")
        .says("9.094508 -> 9.094513")
        .says("after: t had ROCm 7.13.0a2");
    project.probegate("history ../a ../b").says("9.094508").says("9.094513");
}

#[test]
fn history_puts_what_changed_first_and_keeps_noise_small() {
    let project = Project::plain(
        "vars: { RATE: '100', FLAKY: '0', EXIT: '0' }
gates:
  flaky: { run: [sh, -c, 'exit ${{ vars.FLAKY }}'], unproven: why }
  steady: { run: [echo, 'n 100.${{ vars.FLAKY }}'], expect: { metrics: { n: { regex: 'n (.+)' } } } }
  g: { run: [sh, -c, 'echo rate ${{ vars.RATE }}; exit ${{ vars.EXIT }}'], expect: { metrics: { rate: { regex: 'rate (.+)' } } } }",
    );
    for (night, set) in ["FLAKY=5", "FLAKY=0", "FLAKY=5", "RATE=81 --set EXIT=1"].iter().enumerate()
    {
        project.run_to(&format!("../{night}"), &format!("run --set {set}"));
    }
    let text = project.probegate("history ../0 ../1 ../2 ../3").exits(0).stdout;
    assert_eq!(
        text.split("\n\n").next().unwrap(),
        "What changed
  newly failing in t/g: exit
  moved in t/g: metric.rate is 81, from a median of 100 (-19.0%)
  flips in t/flaky: exit failed in 2 of 4 runs"
    );
    let page = project.probegate("history ../0 ../1 ../2 ../3 --format html").stdout;
    let (changed, steady) = page.split_once("steady</h2>").unwrap();
    has(changed, "g</h2>");
    has(steady, "stay within 2% (1)");
    has(steady, "metric.n, from 90.2 to 110");
}
