//! `--runtime host`, where the machine already is the target's image.

use serde_json::{Value, json};

use crate::contract::case::{Backend, Case};
use crate::support::{Outcome, has, lacks, utf8};

/// A suite with the targets `old` and `new`, on a machine that has ROCm 7.2.
fn two_images() -> Case {
    let mut case = Case::small(Backend::Host);
    case.suite["targets"] = json!({
        "old": { "image": "example/rocm:6.4" },
        "new": { "image": "example/rocm:7.2", "rocm": "7.2" },
    });
    case.gate("g", "true");
    case.write("../aside/rocm/.info/version", "7.2.0");
    let rocm = utf8(&case.aside.join("rocm")).to_owned();
    case.project_mut().set("ROCM_PATH", &rocm);
    case.project_mut().set("PROBEGATE_RUNTIME", "host");
    case
}

fn one_image() -> Case {
    let mut case = two_images();
    case.suite["targets"] = json!({ "t": { "image": "example/rocm:7.2" } });
    let home = utf8(&case.aside).to_owned();
    case.project_mut().set("HOME", &home);
    case
}

fn command(case: &Case, arguments: &str) -> Outcome {
    Outcome::new(case.start(arguments).wait_with_output().unwrap(), None)
}

#[test]
fn each_planned_shard_runs_in_its_image_and_they_merge_into_the_matrix() {
    let case = two_images();
    let matrix = command(&case, "plan --format github").exits(0).json();
    let entries = matrix["include"].as_array().unwrap();
    let images: Vec<_> = entries.iter().map(|entry| &entry["image"]).collect();
    assert_eq!(images, ["example/rocm:6.4", "example/rocm:7.2"]);
    for entry in entries {
        let shard = entry["shard"].as_str().unwrap();
        case.run_to(&format!("../s{}", entry["index"]), &format!("run --shard {shard}")).exits(0);
    }
    let note =
        "declared and not verified, under --runtime host: example/rocm:6.4, example/rocm:7.2";
    let merged = case.run_to("../merged", "merge ../s1 ../s2").exits(0).says(note);
    let merged =
        merged.has("old/g/exit", "pass", "").has("new/setup/image", "pass", "not verified");
    has(&merged.junit, note);
    has(&case.read("../merged/report.html"), "not verified");
    case.probegate("replay ../merged").exits(0).says(note);
}

#[test]
fn two_images_in_one_run_are_bad_input() {
    two_images().run("").exits(2).says("different images of old and new");
}

#[test]
fn a_baseline_on_another_image_is_bad_input() {
    let mut case = two_images();
    let gate =
        case.gate_with("g", "echo 1", "expect", json!({ "metrics": { "n": { "regex": "(1)" } } }));
    gate["baseline"] = json!({ "target": "old", "metrics": { "n": { "max_drop": "5%" } } });
    case.run("--shard 2/2").exits(2).says("A baseline on another image");
}

#[test]
fn the_rocm_version_is_still_checked() {
    let case = two_images();
    case.write("../aside/rocm/.info/version", "6.4.1");
    case.run("--only new/g").exits(1).has("new/setup/rocm", "fail workload", "found 6.4.1");
}

#[test]
fn a_matrix_whose_shard_would_have_two_images_is_refused() {
    command(&two_images(), "plan --format github --shards 1").exits(2).says("no single image");
}

#[test]
fn under_docker_such_a_shard_has_no_image() {
    let matrix = command(&two_images(), "plan --format github --shards 1 --runtime docker");
    assert_eq!(matrix.exits(0).json()["include"][0]["image"], Value::Null);
}

#[test]
fn bisect_refuses_candidates_that_would_all_run_in_this_image() {
    command(&one_image(), "bisect t/g a:1 a:2 --out ../search").exits(2).says("the same image");
}

#[test]
fn a_job_has_the_machines_own_home() {
    let mut case = one_image();
    case.write("../aside/settings", "the image's\n");
    case.gate("g", "cat $HOME/settings");
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), "the image's\n");
}

#[test]
fn an_editable_install_leads_to_each_jobs_own_copy() {
    let mut case = one_image();
    case.prepare("echo built >library; echo $PWD >$HOME/editable");
    for name in ["a", "b"] {
        case.gate(name, &format!("echo {name} >>library; cat $(cat $HOME/editable)/library"));
    }
    case.run("--parallel 2").exits(0);
    assert_eq!([case.stdout("a"), case.stdout("b")], ["built\na\n", "built\nb\n"]);
}

#[test]
fn a_path_in_a_containers_workspace_is_refused() {
    let mut case = one_image();
    case.target()["env"] = json!({ "DATA": "/data/workspace:/workspaces" });
    case.run("").exits(0);
    case.suite["gates"]["g"]["env"] = json!({ "CFLAGS": "-O2 -I/workspace/include" });
    case.run("").exits(2).says("the source is not at /workspace");
}

#[test]
fn in_a_shell_an_editable_install_leads_to_the_checkout() {
    let mut case = one_image();
    case.prepare("echo $PWD >$HOME/editable");
    command(&case, "shell -- sh -c 'touch $(cat $HOME/editable)/written'").exits(0);
    assert!(case.dir.join("written").exists());
}

#[test]
fn prepare_runs_every_time_since_the_next_pod_lacks_what_it_installed() {
    let mut case = one_image();
    case.prepare("echo >$HOME/installed");
    case.target()["prepare"]["inputs"] = json!(["prepare.sh"]);
    case.gate("g", "rm $HOME/installed");
    case.run("").exits(0);
    lacks(&case.run("").exits(0).said(), "reus");
}

#[test]
fn settings_that_only_the_pod_can_apply_are_reported() {
    let mut case = one_image();
    case.target()["container"] = json!({ "shm": "16g" });
    case.cache("pip", "/root/.cache/pip");
    case.run("").exits(0).says("does not apply container.shm, caches.pip;");
}

#[test]
fn a_mount_in_the_workspace_is_refused() {
    let mut case = one_image();
    case.target()["container"] = json!({ "mounts": ["/data:/workspace/data"] });
    case.run("").exits(2).says("nothing can be mounted at /workspace/data");
}

#[test]
fn repro_does_not_take_this_machine_for_the_image_unless_it_is_told() {
    let mut case = one_image();
    case.gate("g", "false");
    case.run("").exits(1);
    has(&case.probegate("repro ../out t/g --print").exits(0).stdout, "env -u");
    case.project_mut().env.retain(|(name, _)| name != "PROBEGATE_RUNTIME");
    has(&case.probegate("repro ../out t/g --print").exits(0).stdout, "docker create");
}
