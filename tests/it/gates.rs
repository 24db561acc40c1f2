//! The checks of a gate's output and files, and the warnings about a gate.

use crate::support::{Place, Project, has};

pub fn gate(script: &str, expect: &str) -> Project {
    let project =
        Project::plain(&format!("gates: {{ g: {{ run: [sh, job], expect: {{ {expect} }} }} }}"));
    project.write("job", script);
    project
}

#[test]
fn a_shell_operator_that_no_shell_would_read_is_refused() {
    let project = Project::plain("gates: { g: { run: [echo, '&&', 'false'], unproven: why } }");
    project.run("").exits(2).says("`&&` would be passed as an argument");
}

#[test]
fn a_gate_that_says_it_had_no_gpu_is_red_though_it_exits_0() {
    let run = |script: &str, matches: &str| {
        let gate = format!(
            "run: [sh, job], gpu: {{ count: 1 }}, expect: {{ output: {{ matches: [{matches}] }} }}"
        );
        let project = Project::on(Place::Host, &format!("gates: {{ g: {{ {gate} }} }}"));
        project.write("job", script);
        project.run("")
    };
    let missing = "echo No HIP GPUs are available; echo done";
    run(missing, "done").exits(3).has("t/g/exit", "error runner", "may not have used its GPU");
    run(&format!("{missing} PASSED"), "done").exits(4);
    run("echo Memory access fault by GPU node-1; echo done", "done").exits(4);
    // Neither is a line of source code that a traceback quotes.
    for before in ["    'cuda':", "it's said:"] {
        run(&format!("echo \"{before} No HIP GPUs are available\"; echo done"), "done").exits(3);
    }
    run(missing, "No HIP GPUs are available").exits(0);
    run("echo HIP out of memory; echo done", "done").exits(0);
}

#[test]
fn warnings_stay_with_their_run() {
    let project = Project::plain(
        "gates: { g: { run: ['true'], env: { HSA_OVERRIDE_GFX_VERSION: 9.4.2 }, unproven: why } }",
    );
    project.sh("ln -s ../aside shared; ln -s probegate.yaml own");
    let run = project.run("").exits(0).says("warning: HSA_OVERRIDE_GFX_VERSION");
    for run in [run, project.run_to("again", "replay out"), project.run_to("merged", "merge out")] {
        run.says("source: 3 files from .").says("do not get their files: shared\n");
    }
}

#[test]
fn each_check_of_a_gates_output_or_files_gives_its_verdict_and_has_a_control() {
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
fn the_control_of_unchanged_uses_a_file_that_was_read_back() {
    let project =
        Project::plain("gates: { g: { run: [cp, probegate.yaml, a], expect: { files: [a] } } }");
    let run = project.run("").exits(0);
    let control = run.check("t/g/unchanged")["control"].as_str().unwrap();
    has(control, "probegate.yaml, as it was read back");
}

#[test]
fn every_report_shows_an_unproven_gate() {
    let project = Project::plain("gates: { g: { run: ['true'], unproven: it only formats } }");
    project.run("").exits(0).says("t/g is not shown able to fail (`unproven`): it only formats");
    for report in ["junit.xml", "run.json", "summary.md", "report.html"] {
        has(&project.read(&format!("out/{report}")), "it only formats");
    }
}
