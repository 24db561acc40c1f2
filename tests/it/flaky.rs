//! `flaky`, with the real pytest and ctest.

use crate::support::{Project, has};

fn gate(command: &str, junit: &str) -> Project {
    Project::plain(&format!(
        "gates: {{ g: {{ run: [sh, -c, '{command}'], flaky: {{ 'junit.*racy*': issue 812 }}, expect: {{ junit: {{ path: r.xml, {junit} }} }} }} }}"
    ))
}

fn pytest(flags: &str, junit: &str, racy: &str, other: &str) -> Project {
    let project = gate(&format!("pytest -p no:cacheprovider --junitxml r.xml {flags}"), junit);
    let tests = format!(
        "import os\ndef test_ok(): pass\ndef test_other(): {other}\ndef test_racy(): {racy}\n"
    );
    project.write("test_a.py", tests);
    project
}

#[test]
#[ignore = "needs pytest"]
fn a_flaky_test_may_pass_or_fail_and_every_report_lists_it() {
    let project = pytest("", "", "assert False", "pass");
    let ran = project.run_to("../failed", "run").exits(0).has("t/g/junit", "pass", "2 passed");
    let ran = ran
        .has("t/g/junit.test_a.test_racy", "xfail", "issue 812")
        .has("t/g/exit", "pass", "exit 1");
    assert_eq!(project.run_to("../again", "replay ../failed").verdicts(), ran.verdicts());
    for report in ["summary.md", "report.html", "junit.xml"] {
        has(&project.read(&format!("../failed/{report}")), "known to be flaky (issue 812)");
    }
    project.edit("test_a.py", "assert False", "pass");
    let ran =
        project.run_to("../passed", "run").exits(0).says("and passed: junit.test_a.test_racy");
    ran.has("t/g/junit", "pass", "2 passed");
    project.probegate("compare ../passed ../failed").exits(0);
}

#[test]
#[ignore = "needs pytest with xdist"]
fn a_flaky_test_does_not_count_towards_min_passed() {
    pytest("", "min_passed: 3", "pass", "pass").run("").exits(1).has(
        "t/g/junit",
        "fail workload",
        "saw 2",
    );
}

#[test]
#[ignore = "needs pytest with xdist"]
fn flaky_does_not_cover_another_tests_failure() {
    pytest("", "", "assert False", "assert False").run("").exits(1).has(
        "t/g/exit",
        "fail workload",
        "",
    );
}

#[test]
#[ignore = "needs pytest with xdist"]
fn a_flaky_test_that_did_not_run_is_an_error() {
    pytest("-k ok", "", "pass", "pass").run("").exits(1).has(
        "t/g/junit",
        "error workload",
        "no such case",
    );
}

#[test]
#[ignore = "needs pytest with xdist"]
fn flaky_does_not_cover_a_crash_or_a_run_that_stopped_early() {
    for (flags, racy) in [
        ("-x", "assert False"),
        ("; kill -SEGV $$", "assert False"),
        ("", "os.abort()"),
        ("-n 1", "os.abort()"),
    ] {
        pytest(flags, "", racy, "pass").run("").exits(1).has("t/g/exit", "fail workload", "");
    }
}

#[test]
#[ignore = "needs pytest-timeout"]
fn flaky_does_not_cover_a_test_that_timed_out() {
    let project = pytest("--timeout 3", "", "__import__('time').sleep(60)", "pass");
    project.run("").exits(1).has("t/g/junit.test_a.test_racy", "fail workload", "Timeout");
}

#[test]
#[ignore = "needs pytest"]
fn flaky_does_not_cover_a_fault_of_the_runner() {
    let fault = "raise RuntimeError('HIP error: uncorrectable ECC error encountered')";
    let project = pytest("", "", fault, "pass");
    project.machine(&[("gfx942", 1)]);
    project.set_key("gpu/arch", "gfx942");
    project.set_key("gates/g/gpu/count", 1);
    project.run("").exits(3).has("t/g/exit", "error runner", "");
}

#[test]
#[ignore = "needs ctest"]
fn flaky_covers_a_ctest_failure_but_no_crash_or_timeout() {
    for (script, code) in
        [("exit 1", 0), ("kill -SEGV $$", 1), ("kill -ABRT $$", 1), ("sleep 30", 1)]
    {
        let project = gate("ctest --timeout 3 --output-junit r.xml", "");
        project.write("racy.sh", script);
        project.write("CTestTestfile.cmake", "add_test(ok true)\nadd_test(racy sh racy.sh)\n");
        project.run("").exits(code);
    }
}

#[test]
#[ignore = "needs ctest"]
fn flaky_does_not_cover_a_gpu_whose_memory_others_hold() {
    let project = gate("ctest --output-junit r.xml", "");
    project.write("racy.sh", "echo HIP out of memory; exit 1");
    project.write("CTestTestfile.cmake", "add_test(ok true)\nadd_test(racy sh racy.sh)\n");
    project.machine(&[("gfx942", 1)]);
    project.set_key("gpu/arch", "gfx942");
    project.set_key("gates/g/gpu/count", 1);
    let device = "../aside/sysroot/sys/class/drm/renderD128/device";
    project.write(format!("{device}/mem_info_vram_total"), "100");
    for (used, code) in [("94", 3), ("5", 0)] {
        project.write(format!("{device}/mem_info_vram_used"), used);
        project.run("").exits(code);
    }
}
