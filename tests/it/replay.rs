//! `probegate replay`, which judges a stored run again. A damaged run folder is never green.

use serde_json::{Value, json};

use crate::support::{Outcome, Project, has, repo, resealed};

const SUMS: &str = "find moved -type f -exec cksum {} + | sort";

#[test]
fn a_moved_run_gives_the_same_verdicts_and_is_not_changed() {
    let mut project = Project::built_in();
    project.set_key("probes/disjoint/expect/ranges", 3);
    project.sh("truncate -s -9 probes/recorded/rocm-7.2/graph/*kernel*");
    let run = project.run("--recorded").exits(1);
    let sums = project.sh(&format!("mv out moved; rm -r probes probegate.yaml; {SUMS}"));
    project.set("DOCKER_HOST", "unix:///nowhere");
    project
        .probegate("replay moved")
        .exits(1)
        .says("[replay]")
        .says("probegate repro moved rocm-7.2/disjoint");
    let again = project.run_to("again", "replay moved");
    assert_eq!(again.verdicts(), run.verdicts());
    assert_eq!(again.run["replay"], true);
    for report in ["junit.xml", "summary.md", "report.html"] {
        has(&project.read(&format!("again/{report}")), "replay: an earlier run");
    }
    assert_eq!(project.run_to("third", "replay again").verdicts(), run.verdicts());
    for out in ["moved", "moved/within", "."] {
        project
            .probegate(&format!("replay moved --out {out}"))
            .exits(2)
            .says("would change the run");
    }
    assert_eq!(project.sh(SUMS), sums);
}

#[test]
fn a_replay_keeps_what_the_run_was_of() {
    let project = Project::built_in();
    project.set_key("source", "..");
    let run = project.run("--recorded --only '*/matmul' --shard 1/2 --sysroot probes").exits(0);
    let again = project.run_to("again", "replay out").exits(0);
    for key in ["selection", "sysroot", "source_digest", "suite_folder"] {
        assert_eq!(again.run[key], run.run[key], "{key}");
    }
    assert_eq!(again.run["jobs"], run.run["jobs"]);
    assert_eq!(again.run["probegate"], env!("CARGO_PKG_VERSION"));
    humantime::parse_rfc3339(again.run["started"].as_str().unwrap()).unwrap();
}

/// Judges the run in `out` by its suite with one key changed.
fn replay_with(project: &Project, key: &str, value: impl Into<Value>) -> Outcome {
    project.write("probegate.yaml", project.read("out/suite.yaml"));
    project.set_key(key, value);
    project.run_to("again", "replay out --suite probegate.yaml")
}

#[test]
fn another_suite_can_try_other_expectations() {
    let project = Project::built_in();
    project.run("--recorded").exits(0);
    let tighter = replay_with(&project, "probes/matmul/expect/dispatches/max", 1).exits(1);
    tighter.has("rocm-6.4/matmul/dispatches", "fail workload", "expected 1 dispatch inside, saw 2");
    let kernels = json!({ "fill": { "match": "fillBuffer", "inside": { "min": 1 } } });
    let other_kernel = replay_with(&project, "probes/matmul/expect/kernels", kernels).exits(0);
    other_kernel.has("rocm-6.4/matmul/kernel.fill", "pass", "");
}

#[test]
fn another_suite_cannot_judge_a_job_that_did_not_run() {
    let project = Project::built_in();
    project.run("--recorded").exits(0);
    let changed = replay_with(&project, "probes/matmul/run", json!(["python3", "probes/other.py"]));
    changed.exits(4).has("rocm-6.4/matmul/scoped", "error unproved", "command differed");
    let added = replay_with(&project, "probes/new/run", json!(["x"]));
    added.exits(4).has("rocm-6.4/new/trace", "error unproved", "no evidence");
}

#[test]
fn what_a_gate_did_not_leave_cannot_be_decided() {
    let project = Project::plain(
        "gates: { g: { run: [sh, -c, 'echo x >b; ! ls a*'], canaries: { a1: x } } }",
    );
    project.run("").exits(0);
    let replay = |key, value| replay_with(&project, key, value);
    replay("gates/g/canaries", json!({ "a1": "y" })).has(
        "t/g/canary.a1",
        "error unproved",
        "did not plant it",
    );
    replay("gates/g/canaries", json!({ "a2": "x" })).has(
        "t/g/canary.a2",
        "error unproved",
        "did not plant it",
    );
    replay("gates/g/expect/files", json!(["b"])).has(
        "t/g/files",
        "error unproved",
        "did not keep b",
    );
}

#[test]
fn another_timeout_is_judged_by_the_time_that_the_job_took() {
    let project = Project::plain(
        "gates:
  g: { run: [sleep, '0.3'], timeout: 9m, unproven: why }
  slow: { run: [sleep, '9'], timeout: 50ms, unproven: why }",
    );
    project.run("").exits(1);
    let replay = |key, timeout| replay_with(&project, key, timeout);
    replay("gates/g/timeout", "100ms").has("t/g/exit", "fail workload", "but it took");
    replay("gates/g/timeout", "8m").has("t/g/exit", "pass", "").has(
        "t/slow/exit",
        "fail workload",
        "slow rather than stuck",
    );
    replay("gates/slow/timeout", "1h").has("t/slow/exit", "error unproved", "cannot decide 1h");
}

#[test]
fn a_missing_cut_or_edited_file_is_named() {
    let project = Project::built_in();
    project.run("--recorded --only '*7.2/matmul'").exits(0);
    let cases = [
        ("rm run.json", "run.json is missing"),
        ("truncate -s -99 run.json", "run.json: it was cut or edited"),
        ("sed -i 0,/pass/s//skip/ run.json", "run.json: it was cut or edited"),
        ("sed -i 's/\"schema\": 3/\"schema\": 4/' run.json", "schema 4, which is newer"),
        ("sed -i s/gfx942/gfx950/ expanded-suite.json", "expanded-suite.json was cut or edited"),
        ("sed -i s/max:.4/max:\\ 5/ suite.yaml", "suite.yaml was cut or edited"),
        ("rm suite.yaml", "suite.yaml is missing"),
        ("rm -r $J", "matmul/job.json is missing"),
        ("sed -i s/recorded/live/ $J/job.json", "job.json was cut or edited"),
        ("sed -i '$d' $J/trace/*kernel*", "kernel_trace.csv was cut or edited"),
        ("rm $J/trace/*hip*", "hip_api_trace.csv is missing"),
        ("touch $J/trace/more.csv", "more.csv was added"),
        ("rm -r $J/trace; ln -s $PWD/../out/$J/trace $J", "trace is not a plain file"),
        ("rm -r rocm-7.2; ln -s ../out/rocm-7.2 .", "leads out of the run folder"),
        ("ln -sf ../out/suite.yaml .", "suite.yaml is not a plain file"),
    ];
    for (damage, said) in cases {
        project.sh(&format!("rm -rf bad; cp -R out bad; cd bad; J=rocm-7.2/matmul; {damage}"));
        for command in
            ["replay bad", "compare out bad", "merge bad --out merged", "repro bad rocm-7.2/matmul"]
        {
            project.probegate(command).exits(2).says(said);
        }
    }
}

#[test]
fn a_path_in_run_json_cannot_reach_outside_even_with_a_right_digest() {
    let project = Project::built_in();
    project.run("--recorded --only '*7.2/matmul'").exits(0);
    project.sh("cp -R out/rocm-7.2/matmul elsewhere");
    let mut run = project.json("out/run.json");
    run["jobs"][0]["folder"] = "../elsewhere".into();
    project.write("out/run.json", resealed(run));
    project.probegate("replay out").exits(2).says("../elsewhere, which leads out");
}

/// Never rewrite what is in tests/stored: it stands for every run that users have stored.
/// Replays a stored run into `again`, which must give each check the same status and cause.
fn replays_alike(project: &Project, stored: &str) {
    let results = |folder: &str| -> Vec<_> {
        let run = project.json(&format!("{folder}/run.json"));
        let checks = run["checks"].as_array().unwrap().iter();
        checks.map(|check| ["id", "status", "cause"].map(|key| check[key].clone())).collect()
    };
    project.run_to("again", &format!("replay {stored}")).exits(1);
    assert_eq!(results("again"), results(stored));
}

#[test]
fn a_schema_2_run_folder_still_replays_compares_and_charts() {
    let project = Project::new();
    project.sh(&format!("tar -xzf '{}'", repo("tests/stored/schema-2.tar.gz").display()));
    replays_alike(&project, "schema-2");
    project.probegate("replay schema-2").says("an earlier release judged this run as exit ");
    project.probegate("compare schema-2 again --max-slowdown 0%").exits(0);
    project.probegate("history schema-2 --format csv").exits(0).says("speed.ratio");
}

#[test]
fn a_schema_1_run_folder_still_replays_and_compares() {
    let project = Project::new();
    let stored = repo("tests/stored/schema-1").display().to_string();
    replays_alike(&project, &stored);
    project.probegate(&format!("compare {stored} again")).exits(0);
    project
        .probegate(&format!("compare {stored}:new {stored}:old"))
        .exits(1)
        .says("queued/kernel.gemm: pass -> fail");
}

#[test]
fn runs_whose_suites_are_refused_today_still_open_and_keep_their_verdicts() {
    let project = Project::new();
    let stored = repo("tests/stored/6564708.tar.gz");
    project.sh(&format!("tar -xzf '{}' --strip-components 1", stored.display()));
    for suite in ["plain", "shard-1"] {
        project.probegate(&format!("plan {suite}/suite.yaml")).exits(2);
    }
    let again = project.run_to("again", "replay plain").exits(0).says("pytest kept what");
    assert_eq!(project.run_to("twice", "replay again").verdicts(), again.verdicts());
    project.run_to("merged", "merge shard-1 shard-2").exits(0).has("t/g+2/output", "pass", "");
    project.probegate("compare plain again").exits(0);
    project.probegate("history plain merged again").exits(0);
}

#[test]
fn exit_is_unproved_if_its_control_is_not_on_record() {
    let project = Project::plain("gates: { g: { run: ['true'], unproven: why } }");
    project.run("").exits(0);
    project.edit_record("out", "t/g", |record| record["exit_control"] = serde_json::Value::Null);
    let again = project.run_to("again", "replay out").exits(4);
    again.has("t/g/exit", "error unproved", "no failing command was tried");
}
