//! What a run says while it goes, and how it leads from red to the cause.

use crate::support::{Project, has, lacks};

#[test]
fn followed_output_is_named_by_job_and_neither_commands_nor_leaks() {
    let mut project = Project::plain(
        "gates: { g: { run: [sh, -c, 'cat said; printf \"%s\" \"$T\" | head -c 4; sleep 0.1; echo \"$T\" | tail -c +5; printf last >&2; ! ls bad'], \
         env: { T: { from_env: TOKEN } }, canaries: { bad: x } } }",
    );
    project.set("TOKEN", "hunter2hunter2");
    project.write("said", "::add-mask::x\n\x1b[31mred\x1b[0m\r::error::y\n##[error]z\n");
    let said = project
        .run("--follow")
        .exits(0)
        .says("t/g | ***\n")
        .says("t/g | last")
        .says("t/g canary-1 | bad")
        .said();
    assert!(
        !said.lines().any(|line| line.trim_start().starts_with("::") || line.contains("##[")),
        "{said}"
    );
    lacks(&said, "hunt");
    lacks(&project.run("").said(), "t/g |");
}

#[test]
fn a_long_job_has_a_heartbeat() {
    let project = Project::plain("gates: { g: { run: [sleep, '1'], unproven: why } }");
    project.run("--heartbeat 200ms").exits(0).says("still going: t/g (");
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
    ["junit.xml", "summary.md", "report.html"]
        .iter()
        .for_each(|report| has(&project.read(&format!("out/{report}")), line));
}

#[test]
fn the_commit_is_on_record_and_repro_says_what_to_check_out() {
    let project = Project::plain("gates: { g: { run: [cat, data], unproven: why } }");
    let commit = "git add probegate.yaml data; git -c user.name=t -c user.email=t@example.org commit -qm change; git rev-parse HEAD";
    let first = project.sh(&format!("git init -q; echo 1 >data; {commit}"));
    assert_eq!(project.run("").run["git"], serde_json::json!({ "commit": first, "dirty": false }));
    assert_eq!(project.run("").says(&format!("commit: {first}\n")).run["git"]["dirty"], false);
    project.sh(&format!("echo 2 >data; {commit}"));
    project.run_to("../again", "repro out t/g --yes").says(&format!("run `git checkout {first}`"));
    for change in ["touch new", "rm new; echo 3 >data"] {
        project.sh(change);
        assert_eq!(project.run("").says("with uncommitted changes").run["git"]["dirty"], true);
    }
}

#[test]
#[ignore = "needs Docker"]
fn repro_takes_another_image_and_compare_names_both() {
    use crate::support::images::{ROCM, RUFF};
    let project = Project::on(
        crate::support::Place::Docker,
        "gates: { g: { run: [ruff, --version], unproven: why } }",
    );
    project.run("").exits(1);
    project
        .run_to("../mended", &format!("repro out t/g --image {}", *RUFF))
        .exits(0)
        .says("differs: image was");
    let compared = project.probegate("compare out ../mended").exits(0);
    compared.says(&format!("before: t ran {}", *ROCM)).says(&format!("after: t ran {}", *RUFF));
}

#[test]
fn a_header_is_found_after_a_banner_and_never_in_a_body() {
    let project = Project::built_in();
    let report = |flags: &str| {
        project.probegate(&format!("trace probes/recorded/rocm-7.2/matmul {flags}")).stdout
    };
    let scoped = report("--region probe_region");
    let unscoped = report("--region other");
    let body = unscoped.split_once('\n').unwrap().1;
    let gate = "gates: { g: { run: [cat, said], expect: { header: { region: probe_region } } } }";
    for (said, code) in
        [(scoped.clone(), 0), (format!("{unscoped}{scoped}"), 1), (format!("{body}{scoped}"), 1)]
    {
        let project = Project::plain(gate);
        project.write("said", format!("=====\nrocprofv3 agent profiler\n\n{said}RESULT: PASS\n"));
        project.run("").exits(code);
    }
}
