//! `probegate suggest`, and `profile --suggest`.

use serde_json::json;

use crate::support::{Place, Project, captures, has, lacks, repo, shared, utf8};

/// Returns what `suggest` prints for a recording, after checking that the probe passes with it.
fn passing_suggestion(recording: &std::path::Path, keys: &str) -> String {
    let project = Project::new();
    project.sh(&format!("ln -s '{}' ../aside/p", utf8(recording)));
    let suite = format!(
        "version: 1\ngpu: {{ arch: gfx942 }}\ntargets: {{ t: {{ host: true, recorded: ../aside }} }}\nprobes:\n  p:\n    run: [x]\n    {keys}\n"
    );
    project.write("probegate.yaml", &suite);
    let before = project.run("--recorded");
    let block = project.probegate("suggest out t/p").exits(0).stdout;
    project.write(
        "probegate.yaml",
        suite + &block.lines().map(|line| format!("    {line}\n")).collect::<String>(),
    );
    let after = project.run("--recorded");
    assert_eq!(after.red(), before.red(), "{block}{}", after.said());
    assert_eq!(
        after.checks().len() - before.checks().len(),
        block.lines().count() - 2 - block.matches("# ").count()
    );
    block
}

#[test]
fn what_suggest_prints_loads_and_passes() {
    let recorded = |name| repo("probes/recorded").join(name);
    let block = passing_suggestion(&recorded("rocm-7.2/disjoint"), "region: probe_region");
    assert!(block.lines().all(|line| line.len() < 140), "{block}");
    has(&passing_suggestion(&recorded("rocm-6.4/matmul"), "region: probe_region"), "match: 'Cijk_");
    lacks(&passing_suggestion(&recorded("rocm-7.2/matmul"), ""), "outside");
    has(
        &passing_suggestion(&captures("emulated/hip-7.2/two_gpus/trace"), "region: probe_region"),
        "gpus: 2",
    );
}

#[test]
fn suggest_tells_apart_any_names() {
    let project = Project::new();
    for names in [
        ["add", "add_one", "add_one<int>"],
        ["f<a b>(x)", "f<b a>(x)", "f<a b>(x, x)"],
        ["it's ${{ x }} #", "##[error]\u{1b}é\u{85}", "null"],
        ["<>", "1", " "],
    ] {
        project.sh(&format!(
            "rm -rf trace; mkdir trace; cp {}/*/*.csv trace",
            utf8(&captures("emulated/hip-7.2/basic/trace"))
        ));
        let file = project.sh("ls trace/*kernel_trace.csv");
        let rows: Vec<_> = project.read(&file).lines().map(str::to_owned).collect();
        for (row, name) in rows[1..].iter().zip(names) {
            let old_name = row.split('"').rev().nth(1).unwrap();
            let renamed = row.replacen(&format!("\"{old_name}\""), &format!("\"{name}\""), 1);
            project.edit(&file, row, &renamed);
        }
        assert_eq!(
            passing_suggestion(&project.dir.join("trace"), "region: probe_region")
                .matches("match:")
                .count(),
            3
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_suggestions_pass_on_traces_from_hardware() {
    let project = Project::new();
    let mut tried = 0;
    for folder in
        std::fs::read_dir(shared("captures/hardware")).unwrap().map(|entry| entry.unwrap().path())
    {
        let report = project.probegate(&format!("trace '{}' --format json", utf8(&folder)));
        if report.code == Some(0) && report.json()["warnings"] == json!([]) {
            passing_suggestion(&folder, "hip_trace: false");
            tried += 1;
        }
    }
    assert!(tried >= 5, "{tried}");
}

#[test]
fn suggest_refuses_a_job_that_has_no_whole_trace() {
    let jobs = "probes:
  cut: { run: ['true'], env: { CAPTURE: matmul, EDIT_TRACE: sed -i 2d */*kernel_trace.csv } }
  elsewhere: { run: ['true'], env: { CAPTURE: matmul }, region: other }
gates: { g: { run: ['true'], unproven: why } }";
    let project = Project::on(Place::Host, jobs);
    project.run("");
    for (job, problem) in [
        ("cut", "rows were lost"),
        ("elsewhere", "has no dispatch"),
        ("g", "is no probe"),
        ("h", "has no job"),
    ] {
        project.probegate(&format!("suggest out t/{job}")).exits(2).says(problem);
    }
}

#[test]
fn profile_prints_a_suggestion_for_its_command() {
    let project = Project::with_target(Place::Host, "env: { CAPTURE: matmul }", "");
    let profiled = project
        .probegate("profile --region probe_region --suggest --out ../aside/out -- true")
        .exits(0);
    assert!(profiled.stdout.starts_with("expect:\n  dispatches: 2\n"), "{}", profiled.stdout);
}

#[test]
fn nothing_is_suggested_from_a_probe_that_crashed_or_lost_a_process() {
    for (probe, why) in [
        ("run: ['false'], env: { CAPTURE: matmul }", "it ended in exit 1"),
        ("run: ['true'], env: { EMULATED: roll-call/hip-7.2/fork }", "not whole"),
    ] {
        let project = Project::on(Place::Host, &format!("probes: {{ p: {{ {probe} }} }}"));
        project.run("").exits(1);
        project.probegate("suggest out t/p").exits(2).says(why);
    }
}
