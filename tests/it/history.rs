//! `probegate history`.

use crate::causes::PYTEST;
use crate::support::{Place, Project, Timed, has, lacks, repo, utf8};

#[test]
fn history_shows_every_run_in_every_format_and_gives_no_verdict() {
    let project = Timed::nightly_runs(&["1", "5"]);
    project.sh("mv ../aside/1 '=cmd|\"a,b\"<i>'; rm -r ../aside/0/t");
    let history = |format: &str| {
        project
            .probegate(&format!("history ../aside/0 '=cmd|\"a,b\"<i>' --format {format}"))
            .exits(0)
    };

    let runs = &history("json").json()["runs"];
    let job = &runs[1]["jobs"][1];
    assert_eq!(runs[0]["exit_code"], 0);
    assert_eq!(job["checks"]["metric.rate"], "fail");
    assert_eq!(job["measurements"]["region.total_ns"], 600_000.0);
    history("text").says("red (exit 1)  partial  t/p/metric.rate").says("600 us");

    let rows: Vec<_> = csv::Reader::from_reader(history("csv").stdout.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    assert!(rows.iter().any(
        |row| [&row[1], &row[7], &row[9]] == ["'=cmd|\"a,b\"<i>", "region.total_ns", "600000"]
    ));
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with(['=', '+', '-', '@'])));

    let page = history("html").stdout;
    for markup in ["<b>", "<i>", "<script"] {
        lacks(&page, markup);
    }
    assert_eq!(page.matches("<svg").count(), job["measurements"].as_object().unwrap().len());
    has(&page, "<title>600 us; ");
}

#[test]
fn history_refuses_a_folder_that_is_no_run() {
    let project = Timed::nightly_runs(&["1"]);
    project.probegate("history ../aside/0 ../aside").exits(2).says("run.json is missing");
}

#[test]
fn runs_of_the_first_release_are_measured_and_take_their_place_in_time() {
    let project = Timed::nightly_runs(&["1"]);
    let old = repo("tests/stored/schema-1");
    let history = project
        .probegate(&format!("history ../aside/0 {} --format json", utf8(&old)))
        .exits(0)
        .json();
    let runs = history["runs"].as_array().unwrap();
    assert_eq!(runs.last().unwrap()["folder"], "../aside/0");
    has(&runs[0].to_string(), "region.total_ns");
    project
        .probegate(&format!(
            "compare {0} {0} --max-slowdown 1%",
            runs[0]["folder"].as_str().unwrap()
        ))
        .exits(0);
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
fn a_small_drift_is_shown_with_its_digits_and_the_rocm_version_of_its_run() {
    let probe = "vars: { V: '1' }\nprobes: { p: { run: [echo, 'loss ${{ vars.V }}'], env: { CAPTURE: matmul }, expect: { metrics: { loss: { regex: 'loss (\\S+)' } } } } }";
    let mut project = Project::on(Place::Host, probe);
    project.remove_key("targets/t/rocm");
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
        .says("t: 7.13.0a1 -> 7.13.0a2");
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
    let parts: Vec<_> = text.split("\n\n").collect();
    assert!(
        parts[0].starts_with("Red now\n  newly failing in t/g: exit (since ../3, of "),
        "{text}"
    );
    assert_eq!(
        parts[1],
        "What changed
  moved in t/g: metric.rate is 81, from a median of 100 (-19.0%)
  flips in t/flaky: exit failed in 2 of 4 runs"
    );
    let page = project.probegate("history ../0 ../1 ../2 ../3 --format html").stdout;
    let (changed, steady) = page.split_once("steady</h2>").unwrap();
    has(changed, "g</h2>");
    has(steady, "stay within 2% (1)");
    has(steady, "metric.n, from 90.2 to 110");
}

#[test]
#[ignore = "needs pytest"]
fn an_old_failure_stays_red_since_its_first_run_whatever_partial_runs_follow() {
    let project = Project::plain(&format!(
        "gates: {{ g: {{ {PYTEST} }}, other: {{ run: ['true'], unproven: why }} }}"
    ));
    project.write("test_a.py", "def test_ok(): pass\ndef test_bug(): assert 1\n");
    project.run_to("../0", "run").exits(0);
    project.edit("test_a.py", "assert 1", "assert 0");
    project.run_to("../1", "run").exits(1);
    project.probegate("run --out ../2 --only t/g -- -k ok").exits(0);
    project.run_to("../3", "run --only t/other").exits(0);
    project.run_to("../4", "run").exits(1);
    let wanted = "Red now\n  failing in t/g: exit, junit, junit.test_a.test_bug (since ../1, of ";
    for runs in ["../0 ../1 ../2", "../0 ../1 ../2 ../3", "../0 ../1 ../2 ../3 ../4"] {
        project.probegate(&format!("history {runs}")).says(wanted);
    }
    project.write("test_a.py", "def test_ok(): pass\n");
    project.run_to("../5", "run").exits(0);
    project.probegate("history ../1 ../5").says("Nothing is red now");

    project.sh("mv ../1 'javascript:a #b'");
    let page = project.probegate("history ../0 'javascript:a #b' --format html").stdout;
    has(&page.replace("&#x2f;", "/"), r#"(since <a href="javascript%3Aa%20%23b/report.html">"#);
}

#[test]
fn a_failure_that_is_then_skipped_is_still_listed() {
    let gate = "gates: { g: { run: [sh, -c, 'exit 1'], unproven: a test } }";
    let project = Project::plain(gate);
    project.run_to("../aside/1", "run").exits(1);
    project.set_key("gates/g/skip", "it fails");
    project.run_to("../aside/2", "run");
    let history = project.probegate("history ../aside/1 ../aside/2").exits(0);
    history.says("failing in t/g: exit (now skipped)");
}

#[test]
fn a_red_job_that_vanishes_is_named() {
    let gate = "gates: { old: { run: [sh, -c, 'exit 1'], unproven: a test } }";
    let project = Project::plain(gate);
    project.run_to("../aside/1", "run").exits(1);
    project.edit("probegate.yaml", "old", "new");
    project.run_to("../aside/2", "run");
    project.probegate("history ../aside/1 ../aside/2").says("vanished while red in t/old: exit");
}
