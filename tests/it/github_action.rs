//! The GitHub action's own script, run as its steps run it.

use serde_json::Value;

use crate::support::{BIN, Outcome, Project, has, lacks, repo};

fn steps_of_the_action() -> Vec<Value> {
    let action: Value =
        serde_yaml::from_slice(&std::fs::read(repo("action.yml")).unwrap()).unwrap();
    action["runs"]["steps"].as_array().unwrap().clone()
}

fn step(project: &Project, inputs: &[(&str, &str)]) -> Outcome {
    let defaults = [
        ("SUITE", "probegate.yaml"),
        ("SHARD", ""),
        ("SHARDS", ""),
        ("ARGS", ""),
        ("OUT", "out"),
        ("BINARY", BIN),
        ("ARTIFACT", ""),
    ];
    let mut command = project.program("bash");
    command
        .envs(defaults.iter().chain(inputs).map(|(name, value)| (format!("INPUT_{name}"), value)));
    command.env("RUNNER_TEMP", &project.aside).env("GITHUB_JOB", "gpu");
    command.env("GITHUB_OUTPUT", "../aside/output").env("GITHUB_STEP_SUMMARY", "../aside/summary");
    Outcome::new(command.arg(repo("scripts/github-action")).output().unwrap(), None)
}

/// Each value that the steps so far gave to an output.
fn outputs(project: &Project, name: &str) -> Vec<String> {
    let all = project.read("../aside/output");
    all.lines().filter_map(|line| line.strip_prefix(&format!("{name}="))).map(Into::into).collect()
}

#[test]
fn no_leg_of_a_matrix_and_no_second_use_overwrites_an_upload() {
    let project = Project::new();
    for input in [("JOB_INDEX", "0"), ("JOB_INDEX", "1"), ("JOB_INDEX", "1"), ("ARTIFACT", "own")] {
        step(&project, &[("COMMAND", "summary"), input]).exits(0);
    }
    let names = ["probegate-out-gpu-0", "probegate-out-gpu-1", "probegate-out-gpu-1-2", "own"];
    assert_eq!(outputs(&project, "artifact"), names);
    let steps = steps_of_the_action();
    assert_eq!(steps[1]["env"]["INPUT_JOB_INDEX"], "${{ strategy.job-index }}");
    assert_eq!(steps[2]["with"]["name"], "${{ steps.summary.outputs.artifact }}");
    assert_ne!(steps[2]["with"]["overwrite"], true);
}

#[test]
fn in_a_whole_workflow_neither_inputs_nor_output_become_commands() {
    let jobs = "gates: { a: { run: ['true'], unproven: why }, b: { run: [sh, -c, 'cat said; false'], expect: { output: { lacks: [mask] } } } }";
    let project = Project::plain(jobs);
    project.write("said", "::add-mask::x\n  ::stop-commands::y\r::error::z\n##[error]w\n");
    step(&project, &[("COMMAND", "plan"), ("SHARDS", "2")]).exits(0);
    let matrix: Value =
        serde_json::from_str(project.read("../aside/output").strip_prefix("matrix=").unwrap())
            .unwrap();
    let args = "--only\nt/*\n\n--only={t/a,$(touch ../aside/ran); `touch ../aside/ran`}";
    for (entry, code) in matrix["include"].as_array().unwrap().iter().zip([0, 1]) {
        let out = format!("../shards/{} $(touch ran)", entry["index"]);
        step(
            &project,
            &[
                ("COMMAND", "run"),
                ("SHARD", entry["shard"].as_str().unwrap()),
                ("OUT", &out),
                ("ARGS", args),
            ],
        )
        .exits(code);
    }
    let merged = step(&project, &[("COMMAND", "merge"), ("SHARDS", "../shards")]).exits(1).said();
    let commands: Vec<_> = merged
        .split(['\n', '\r'])
        .filter(|line| line.trim_start().starts_with("::") || line.contains("##["))
        .collect();
    assert_eq!(
        commands.iter().map(|line| line.split("::").nth(1).unwrap()).collect::<Vec<_>>(),
        ["error title=t/b/exit", "error title=t/b/output"]
    );
    step(&project, &[("COMMAND", "summary")]).exits(0);
    has(&project.read("../aside/summary"), "RED (exit 1)");
    assert_eq!(project.sh("find .. -name ran"), "");
}

#[test]
fn no_script_of_the_action_contains_an_expression() {
    let steps = steps_of_the_action();
    assert!(
        steps.iter().filter_map(|step| step["run"].as_str()).all(|script| !script.contains("${{"))
    );
}

#[test]
fn the_actions_upload_always_runs() {
    let steps = steps_of_the_action();
    let upload = steps
        .iter()
        .find(|step| step["uses"].as_str().is_some_and(|name| name.contains("upload-artifact")));
    has(upload.unwrap()["if"].as_str().unwrap(), "always()");
}

#[test]
fn a_name_that_github_refuses_travels_in_a_tar_and_merge_unpacks_it() {
    let script = "mkdir d:1; echo a >d:1/a.log; echo b >server-12:30:01.log";
    let project = Project::plain(&format!(
        "gates: {{ g: {{ run: [sh, -c, '{script}'], artifacts: ['**/*.log'], unproven: why }} }}"
    ));
    step(&project, &[("COMMAND", "run")]).exits(0);
    step(&project, &[("COMMAND", "summary")]).exits(0);
    let upload = &outputs(&project, "upload")[0];
    assert_eq!(project.sh(&format!("find '{upload}' -name '*:*'")), "");
    step(&project, &[("COMMAND", "merge"), ("SHARDS", upload), ("OUT", "../merged")]).exits(0);
    assert_eq!(project.read("../merged/t/g/files/server-12:30:01.log"), "b\n");
    assert_eq!(project.read("out/t/g/files/d:1/a.log"), "a\n");
}

#[test]
fn there_are_no_more_annotations_than_a_step_can_show() {
    let values: Vec<_> = (0..12).map(|n| n.to_string()).collect();
    let gate = format!(
        "gates: {{ g: {{ matrix: {{ n: [{}] }}, run: ['false', '${{{{ matrix.n }}}}'], unproven: why }} }}",
        values.join(", ")
    );
    let said = Project::plain(&gate).run("--annotate").exits(1).said();
    assert_eq!(said.matches("::error").count(), 10);
    has(&said, "3 more failures are in the summary");
}

#[test]
#[ignore = "needs curl"]
fn a_release_downloads_its_binary_and_checks_it_and_any_other_ref_builds() {
    let tag = concat!("v", env!("CARGO_PKG_VERSION"));
    let mut project = Project::new();
    let release = format!("server/o/r/releases/download/{tag}");
    project.write("probegate", "#!/bin/sh\necho the download ran\n");
    project.write("bin/cargo", "#!/bin/sh\necho cargo was asked to \"$1\"; exit 9\n");
    project.sh(&format!(
        "chmod +x probegate bin/cargo; mkdir -p {release}; tar -czf {release}/probegate-x86_64-linux.tar.gz probegate
        cd {release}; sha256sum *.gz >SHA256SUMS"
    ));
    let folder = project.dir.display().to_string();
    project.set("PATH", &format!("{folder}/bin:{}", std::env::var("PATH").unwrap()));
    project.set("GITHUB_SERVER_URL", &format!("file://{folder}/server"));
    project.set("GITHUB_ACTION_PATH", env!("CARGO_MANIFEST_DIR"));
    project.set("ACTION_REPOSITORY", "o/r");
    let mut run_at = |git_ref: &str, change: &str| {
        project.sh(&format!("rm -rf ../aside/probegate; cd {release}; {change}"));
        project.set("ACTION_REF", git_ref);
        step(&project, &[("COMMAND", "run"), ("BINARY", "")])
    };
    run_at("main", "").exits(9).says("cargo was asked to install");
    run_at(tag, "").exits(0).says("the download ran");
    for change in ["echo >>probegate-x86_64-linux.tar.gz", ": >SHA256SUMS", "rm SHA256SUMS"] {
        lacks(&run_at(tag, change).exits(3).says("its digest").said(), "the download ran");
    }
}
