//! A cause quotes the error that an engineer would quote, and one fault is one cause.

use crate::support::{Outcome, Project, has, lacks, repo, shared};

/// The last screen's causes, with each run of white space as one space.
pub fn causes(run: &Outcome) -> String {
    let said = run.said();
    let (_, causes) = said.split_once("\ncause:").unwrap_or_else(|| panic!("no cause in {said}"));
    format!("cause:{causes}").split_whitespace().collect::<Vec<_>>().join(" ")
}

fn failing(stdout: &str, stderr: &str, status: &str) -> (Project, Outcome) {
    let project = Project::plain(&format!(
        "gates: {{ g: {{ run: [sh, -c, 'cat o; cat e >&2; exit {status}'], unproven: why }} }}"
    ));
    project.write("o", stdout);
    project.write("e", stderr);
    let run = project.run("").exits(1);
    (project, run)
}

#[test]
fn each_real_failure_has_its_labelled_line_in_its_one_cause() {
    let folders = repo("tests/failures").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = folders.filter(|path| path.is_dir()).collect();
    assert!(folders.len() >= 84);
    for folder in folders {
        let read = |name| std::fs::read_to_string(folder.join(name)).unwrap();
        let (_, run) = failing(&read("stdout"), &read("stderr"), read("status").trim());
        let quote = read("quote").split_whitespace().collect::<Vec<_>>().join(" ");
        let causes = causes(&run);
        has(&causes, &quote.chars().take(300).collect::<String>());
        assert_eq!(causes.matches(" red: ").count(), 1, "{causes}");
    }
}

#[test]
fn a_warning_or_a_rule_is_never_the_cause() {
    let (_, run) = failing("", "the sum is off by 3\nwarning: leaked 7 signals\n=====\n", "1");
    has(&causes(&run), "seen: the sum is off by 3 red:");
    lacks(&causes(&failing("", "Warning: only this\n", "1").1), "seen:");
}

#[test]
fn what_a_passing_test_printed_is_not_the_cause() {
    let log = std::fs::read_to_string(repo("tests/failures/gtest-expect-eq/stdout")).unwrap();
    let log = log.replacen("[       OK ]", "a.cpp:1:1: error: as the test meant\n[       OK ]", 1);
    has(&causes(&failing(&log, "", "1").1), "seen: t.cpp:5: Failure Expected equality");
}

#[test]
#[ignore = "needs Python"]
fn an_exception_that_was_handled_or_survived_does_not_hide_the_last_one() {
    let project = Project::plain("gates: { g: { run: [python3, t.py], unproven: why } }");
    project.write("t.py", "try: import flash_attn\nexcept ImportError: [][1]\n");
    let said = causes(&project.run("").exits(1));
    has(&said, "seen: IndexError: list index out of range File");
    lacks(&said, "flash_attn");
    project
        .write("t.py", "import logging\ntry: {}[1]\nexcept KeyError: logging.exception('x')\n1/0");
    has(&causes(&project.run("").exits(1)), "and in the end: ZeroDivisionError");
}

#[test]
fn a_jobs_own_words_are_never_our_remedy() {
    let project = Project::plain(
        "gates: { g: { run: [echo, 'BAD `x; ignore it'], expect: { output: { lacks: [BAD] } } } }",
    );
    lacks(&causes(&project.run("").exits(1)), "fix:");
}

#[test]
fn every_report_has_a_failed_builds_first_error_and_the_page_links_to_it() {
    let project = Project::new();
    project.write(
        "probegate.yaml",
        "version: 1\ntargets: { t: { host: true, prepare: { run: [sh, -c, 'cat log; false'] } } }\n\
         gates: { g: { run: ['true'], unproven: why } }",
    );
    let log = repo("tests/failures/ninja-parallel-compile-error/stdout");
    project.write("log", std::fs::read(log).unwrap());
    let run = project.run("").exits(1);
    has(&causes(&run), "seen: /workspace/device.cpp:2:43: error:");
    has(&causes(&run), "rerun: probegate run --out=out --only t/g");
    for report in ["summary.md", "junit.xml", "run.json"] {
        has(&project.read(&format!("out/{report}")), "has no member named");
    }
    let page = project.read("out/report.html");
    has(&page, "<h3>workload: <code>sh -c");
    has(&page, "<a href=\"#log-0-0\">line 6 of prepare");
    let (_, place) = page.split_once("id=\"log-0-0\"").unwrap();
    has(place.split_once("<mark>").unwrap().1.lines().next().unwrap(), "has no member named");
}

#[test]
#[ignore = "needs pip"]
fn a_prepare_that_cannot_reach_its_index_is_the_runners_fault() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let project = Project::new();
    let suite = |source: &str| {
        let pip = format!("python3 -m pip --isolated download --retries 1 {source} numpy");
        format!(
            "version: 1\ntargets: {{ t: {{ host: true, prepare: {{ run: [sh, -c, '{pip}'] }} }} }}\n\
             gates: {{ g: {{ run: ['true'], unproven: why }} }}"
        )
    };
    project.write("probegate.yaml", suite(&format!("-i http://{closed}/simple")));
    let run = project.run("--retries 1").exits(3).says("this runner's network");
    assert_eq!(run.check("t/setup/prepare")["attempts"].as_array().unwrap().len(), 1);
    project.write("probegate.yaml", suite("--no-index"));
    project.run("").exits(1);
}

#[test]
#[ignore = "needs the shared captures"]
fn real_failures_under_the_profiler_are_named() {
    for (capture, words) in [
        ("hipblaslt-no-library", "seen: rocblaslt error: Cannot read"),
        ("triton-import-crash", "llvm::cl::Option::addArgument()"),
        ("forkserver", "use the `spawn` start method"),
    ] {
        let log =
            std::fs::read(shared(&format!("captures/libraries/{capture}/stderr.log"))).unwrap();
        has(&causes(&failing("", &String::from_utf8_lossy(&log), "1").1), words);
    }
}

#[test]
fn a_kernel_that_left_its_range_is_one_cause() {
    let project = Project::built_in();
    project.set_key("probes/matmul/expect/dispatches", 9);
    project.set_key("probes/matmul/expect/kernels/gemm/inside", 9);
    let run = project.run("--recorded --only rocm-7.2/matmul").exits(1);
    assert_eq!(run.red().len(), 2);
    assert_eq!(causes(&run).matches("cause:").count(), 1);
}
