//! Gates that read their own output.

use crate::support::{Outcome, Project, has};

fn gate(script: &str, expect: &str) -> Project {
    let project =
        Project::plain(&format!("gates: {{ g: {{ run: [sh, job], expect: {{ {expect} }} }} }}"));
    project.write("job", script);
    project
}

fn pytest(tests: &str, bounds: &str) -> Outcome {
    let project = gate(
        "pytest -q --junitxml report.xml",
        &format!("junit: {{ path: report.xml, {bounds} }}"),
    );
    project.write("test_it.py", format!("import pytest\n{tests}"));
    project.run("")
}

#[test]
#[ignore = "needs pytest"]
fn the_real_pytests_cases_join_the_report_and_all_skipped_is_red() {
    let pass = "def test_a(): pass\n";
    let skip = "def test_b(): pytest.skip('no GPU')\n";
    let both = format!("{pass}{skip}");
    pytest(&both, "max_skipped: 1").exits(0).has("t/g/junit.test_it.test_a", "pass", "").has(
        "t/g/junit.test_it.test_b",
        "skip",
        "no GPU",
    );
    pytest(skip, "").exits(1).has("t/g/exit", "pass", "").has(
        "t/g/junit",
        "fail workload",
        "saw 0 passed, 1 skipped",
    );
    pytest(&both, "max_skipped: 0").exits(1).has("t/g/junit", "fail workload", "at most 0 skipped");
    pytest(&both, "min_passed: 2").exits(1).has("t/g/junit", "fail workload", "at least 2 passed");
    pytest(skip, "min_passed: 0").exits(4).has("t/g/junit", "error unproved", "cannot fail");
    pytest(&format!("{pass}def test_c(): assert 1 > 2\n"), "").exits(1).has(
        "t/g/junit.test_it.test_c",
        "fail workload",
        "assert 1 > 2",
    );
}

#[test]
fn a_missing_stale_or_broken_report_is_red() {
    let run = |script: &str, xml: &str| {
        let project = gate(script, "junit: { path: r.xml }");
        project.write("r.xml", xml);
        project.write("new.xml", xml);
        project.run("")
    };
    let copy = "cp new.xml r.xml";
    let good = "<testsuite tests='9'><testcase name='a'/><testcase name='a'/><testcase name='b'/></testsuite>";
    run(copy, good).exits(0).has("t/g/junit", "pass", "3 passed").has("t/g/junit.a #2", "pass", "");
    run("true", good).exits(1).has("t/g/junit", "error workload", "did not write it").has(
        "t/g/unchanged",
        "pass",
        "",
    );
    run(copy, &good.replace("</testsuite>", "\n")).exits(1).has(
        "t/g/junit",
        "error workload",
        "line 2: it is cut short",
    );
    run(copy, "<html><testcase name='a'/></html>").exits(1).has(
        "t/g/junit",
        "error workload",
        "no testsuite",
    );
    run(copy, &good.replace("<testcase name='b'/>", "<error/>")).exits(1).has(
        "t/g/junit",
        "error workload",
        "outside any case",
    );
    run(copy, "<testsuite><testcase name='a' status='notrun'/></testsuite>").exits(1).has(
        "t/g/junit.a",
        "skip",
        "disabled",
    );
    for (status, result) in [("disabled", "skip"), ("fail", "fail workload"), ("run", "pass")] {
        run(copy, &good.replace("name='b'", &format!("name='b' status='{status}'"))).has(
            "t/g/junit.b",
            result,
            "",
        );
    }
    run(copy, &good.replace("tests='9'", "failures='0' errors='1'")).exits(1).has(
        "t/g/junit",
        "error workload",
        "none of its cases",
    );
    let failed = "<testcase name='b'><failure/></testcase>";
    let nested = good.replace(
        "<testcase name='b'/>",
        &failed.replace("</testcase>", "<testcase name='c'/></testcase>"),
    );
    run(copy, &nested).exits(1).has("t/g/junit", "error workload", "a case within a case");
    let twice = good
        .replace("tests='9'", "tests='1'")
        .replace("<testcase name='b'/>", &format!("{failed}<testcase name='b'/>"));
    run(copy, &twice).exits(1).has("t/g/junit.b", "fail workload", "");
    let hidden = good.replace(
        "<testcase name='b'/>",
        "<testcase name='b'><error message='boom'/><skipped/></testcase>",
    );
    run(copy, &hidden).exits(1).has("t/g/junit", "fail workload", "1 failed").has(
        "t/g/junit.b",
        "fail workload",
        "boom",
    );

    let excused = gate(copy, "junit: { path: r.xml } }, xfail: { junit: a known bug");
    excused.write("new.xml", hidden);
    excused.run("").exits(0).has("t/g/junit.b", "xfail", "a known bug").has(
        "t/g/junit.a",
        "pass",
        "",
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
        let project =
            gate("cp new.xml r.xml", "junit: { path: r.xml } }, xfail: { junit.b: a known bug");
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
fn what_could_hide_a_failure_is_warned_of() {
    let project = Project::plain(
        "gates: { g: { run: [echo, '&&', 'false'], env: { HSA_OVERRIDE_GFX_VERSION: 9.4.2 }, unproven: why } }",
    );
    project.sh("ln -s ../aside shared; ln -s probegate.yaml own");
    let run = project
        .run("")
        .exits(0)
        .says("`&&` is passed as an argument")
        .says("warning: HSA_OVERRIDE_GFX_VERSION");
    for run in [run, project.run_to("again", "replay out"), project.run_to("merged", "merge out")] {
        run.says("source: 3 files from .").says("do not get their files: shared\n");
    }
}

#[test]
fn output_flags_files_and_header_each_fail_and_prove_that_they_can() {
    let header = |scope: &str| {
        format!(
            "echo \"rocprofv3 kernel profile ({scope} kernel dispatch(es), sorted by duration):\""
        )
    };
    let pass = "pass";
    let fail = "fail workload";
    let cases = [
        (
            "echo 8/8 checks passed",
            "output: { matches: [8/8 checks passed, { regex: '^\\d/8' }], lacks: [Traceback] }",
            pass,
        ),
        ("echo 7/8 checks passed", "output: { matches: [8/8 checks passed] }", fail),
        (
            "echo 'Traceback (most recent call last)' >&2",
            "output: { lacks: ['Traceback (most recent call last)'] }",
            fail,
        ),
        ("echo error 42", "output: { lacks: [{ regex: 'error \\d+', example: error 1 }] }", fail),
        (
            "echo fine",
            "output: { lacks: [{ regex: 'error \\d+', example: error 1 }, '[ FAILED ]'] }",
            pass,
        ),
        (
            "echo fine",
            "output: { lacks: [{ regex: 'eror \\d+', example: error 1 }] }",
            "error unproved",
        ),
        ("echo '[ FAILED ]'", "output: { matches: ['[ PASSED ]'] }", fail),
        ("true", "output: { lacks: [Traceback] }", "error unproved"),
        ("true", "output: { matches: [done] }", fail),
        ("echo anything", "output: { matches: [{ regex: '.*' }] }", "error unproved"),
        (
            "echo '[-p P] --path=P, --list-nodes'",
            "flags: { has: [--path, -p], lacks: [--nodes, --list] }",
            pass,
        ),
        ("echo --path --other", "flags: { has: [--path] }", pass),
        ("echo aabb", "output: { matches: [ab] }", pass),
        ("echo --list-nodes", "flags: { has: [--nodes] }", fail),
        ("echo '[--nodes]'", "flags: { lacks: [--nodes] }", fail),
        ("true", "flags: { lacks: [--nodes] }", "error workload"),
        ("mkdir w; echo x >w/a; echo y >old", "files: [w/a, ./old]", pass),
        ("touch a", "files: [a]", fail),
        ("true", "files: [old]", fail),
        (&header("region 'r' (1 of 2), 1"), "header: { region: r }", pass),
        (&header("region 'r' (2 of 2), 2"), "header: { region: r, all_inside: true }", pass),
        (&header("region 'r' (2 of 2), 2"), "header: { region: r }", fail),
        (&header("region 'r' (0 of 2), 0"), "header: { region: r }", fail),
        (&header("region 'r' (0 of 0), 0"), "header: { region: r, all_inside: true }", fail),
        (&header("region 'rr' (1 of 2), 1"), "header: { region: r }", fail),
        (&header("ALL kernels — region 'r' matched no dispatch, 2"), "header: { region: r }", fail),
    ];
    for (script, expect, result) in cases {
        let project = gate(script, expect);
        let id = format!("t/g/{}", expect.split(':').next().unwrap());
        project.write("old", "stale");
        let run = project.run("").has(&id, result, "");
        assert_eq!(run.red().len(), usize::from(result != pass), "{script}");
        if result == pass {
            has(run.check(&id)["control"].as_str().unwrap(), "failed, as it must");
        }
    }
}

#[test]
fn every_report_shows_an_unproven_gate() {
    let project = Project::plain("gates: { g: { run: ['true'], unproven: it only formats } }");
    project.run("").exits(0).says("t/g is not shown able to fail (`unproven`): it only formats");
    for report in ["junit.xml", "run.json", "summary.md", "report.html"] {
        has(&project.read(&format!("out/{report}")), "it only formats");
    }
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
