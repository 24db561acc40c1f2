//! `prepare.inputs`: a later run starts from the saved result, with its own source.

use serde_json::json;

use super::case::{Backend, Case};
use crate::support::images::RUFF;
use crate::support::{Outcome, lacks, wait_for};

on_every_backend!(
    jobs_get_todays_source_over_the_saved_result,
    a_changed_input_or_setting_runs_prepare_again_and_one_result_is_kept,
    a_source_file_that_prepare_changed_counts_as_an_input,
    a_deleted_folder_is_not_brought_back_by_what_prepare_wrote_in_it,
    a_failed_prepare_leaves_no_result_that_relies_on_a_cache,
    an_interrupted_prepare_is_not_reused,
    a_run_keeps_its_result_while_another_run_replaces_it,
    a_result_that_would_contain_a_secret_is_not_saved,
    clean_removes_the_saved_result,
);

/// Each run of `prepare` leaves another stamp, in the workspace and outside it.
const PREPARE: &str =
    "mkdir -p build; cat /proc/sys/kernel/random/uuid | tee $HOME/stamp >build/stamp";

fn with_inputs(backend: Backend) -> Case {
    let mut case = Case::new(backend);
    case.write("deps/list", "one\n");
    set_prepare(&mut case, PREPARE);
    case.gate("g", "cmp build/stamp $HOME/stamp");
    case
}

fn set_prepare(case: &mut Case, script: &str) {
    case.prepare(script);
    case.target()["prepare"]["inputs"] = json!(["deps/**", "prepare.sh"]);
}

fn was_reused(outcome: &Outcome) -> bool {
    outcome.check("t/setup/prepare")["message"].as_str().unwrap().starts_with("reused: ")
}

#[track_caller]
fn runs_prepare(case: &Case) -> Outcome {
    let outcome = case.run("").exits(0);
    assert!(!was_reused(&outcome), "{}", outcome.said());
    outcome
}

#[track_caller]
fn reuses(case: &Case) -> Outcome {
    let outcome = case.run("").exits(0);
    assert!(was_reused(&outcome), "{}", outcome.said());
    outcome
}

fn jobs_get_todays_source_over_the_saved_result(backend: Backend) {
    let mut case = with_inputs(backend);
    case.as_another_user();
    set_prepare(
        &mut case,
        &format!("{PREPARE}; echo $PWD >build/where; ln -s stamp build/link; touch edited"),
    );
    case.write("edited", "old\n");
    case.write("old/deleted", "");
    case.gate("g", "cat build/link");
    runs_prepare(&case);
    let stamp = case.stdout("g");

    case.write("edited", "new\n");
    case.write("added", "added\n");
    case.sh("rm -r old");
    let script =
        "[ ! -e old ]; [ $(cat build/where) = $PWD ]; cat $HOME/stamp build/link edited added
        echo >>build/stamp; mv build moved; ! grep -H BAD bad";
    case.gate_with("g", script, "canaries", json!({ "bad": "BAD" }));
    reuses(&case).says("reusing what `prepare` left");
    assert_eq!(case.stdout("g"), format!("{stamp}{stamp}new\nadded\n"));
    assert!(was_reused(&case.run_to("../again", "replay ../out").exits(0)));
}

fn a_changed_input_or_setting_runs_prepare_again_and_one_result_is_kept(backend: Backend) {
    let mut case = with_inputs(backend);
    runs_prepare(&case);
    case.write("deps/list", "two\n");
    runs_prepare(&case).says("deps/list changed since `prepare` ran");
    case.target()["env"] = json!({ "MODE": "debug" });
    runs_prepare(&case).says("its environment changed");
    assert!(!was_reused(&case.run("--no-cache").exits(0)));
    reuses(&case);
    assert_eq!(case.saved_results().len(), 1);
}

fn a_source_file_that_prepare_changed_counts_as_an_input(backend: Backend) {
    let mut case = with_inputs(backend);
    set_prepare(&mut case, "echo patched >>patched; chmod +x tool; rm -r removed");
    case.write("patched", "one\n");
    case.write("tool", "cat patched");
    case.write("removed/file", "");
    case.gate("g", "[ ! -e removed ]; ./tool");
    runs_prepare(&case);
    reuses(&case).says("jobs get them so: patched, removed/file");
    assert_eq!(case.stdout("g"), "one\npatched\n");
    case.write("patched", "two\n");
    runs_prepare(&case);
    assert_eq!(case.stdout("g"), "two\npatched\n");
}

fn a_deleted_folder_is_not_brought_back_by_what_prepare_wrote_in_it(backend: Backend) {
    let mut case = with_inputs(backend);
    set_prepare(&mut case, "for file in */*.py; do cp $file ${file}c; done");
    case.write("kept/a.py", "");
    case.write("deleted/b.py", "");
    case.gate("g", "ls */*.pyc");
    runs_prepare(&case);
    case.sh("rm -r deleted");
    runs_prepare(&case);
    assert_eq!(case.stdout("g"), "kept/a.pyc\n");
}

fn a_failed_prepare_leaves_no_result_that_relies_on_a_cache(backend: Backend) {
    let mut case = with_inputs(backend);
    case.cache("c", "cache");
    set_prepare(&mut case, "cp deps/list cache/built; grep one deps/list");
    case.gate("g", "cmp deps/list cache/built");
    runs_prepare(&case);
    case.write("deps/list", "broken\n");
    case.run("").exits(1);
    case.run("").exits(1);
    case.write("deps/list", "one\n");
    runs_prepare(&case);
}

fn an_interrupted_prepare_is_not_reused(backend: Backend) {
    let mut case = with_inputs(backend);
    case.shared_folder("shared");
    let slow_once = "[ -e shared/again ] || { touch shared/again; echo waiting; sleep 100; }";
    set_prepare(&mut case, &format!("{slow_once}; {PREPARE}"));
    let run = case.start("run --out ../out");
    wait_for_log(&case, "../out/t/setup/prepare/stdout.log", "waiting");
    case.sh(&format!("kill -INT {}", run.id()));
    case.finish(run, "../out").exits(130);
    runs_prepare(&case);
}

fn wait_for_log(case: &Case, log: &str, text: &str) {
    wait_for(text, || {
        std::fs::read_to_string(case.dir.join(log)).is_ok_and(|it| it.contains(text))
    });
}

fn a_run_keeps_its_result_while_another_run_replaces_it(backend: Backend) {
    let mut case = with_inputs(backend);
    case.shared_folder("shared");
    set_prepare(&mut case, "mkdir build; cp deps/list build");
    case.gate("first", "echo waiting; until [ -e shared/go ]; do sleep 0.1; done");
    case.gate("g", "cat build/list");
    case.gate("release", "touch shared/go");
    case.run("--only t/g").exits(0);
    let slow = case.start("run --parallel 1 --only t/first --only t/g --out ../slow");
    wait_for_log(&case, "../slow/t/first/stdout.log", "waiting");

    case.write("deps/list", "two\n");
    case.run_to("../out", "run --only t/g --only t/release").exits(0);
    assert_eq!(case.stdout("g"), "two\n");
    assert!(was_reused(&case.finish(slow, "../slow").exits(0)));
    assert_eq!(case.read("../slow/t/g/stdout.log"), "one\n");
    assert!(was_reused(&case.run("--only t/g").exits(0)));
    assert_eq!(case.saved_results().len(), 1);
}

fn a_result_that_would_contain_a_secret_is_not_saved(backend: Backend) {
    let mut case = with_inputs(backend);
    case.secret("hunter2-token");
    case.suite["gates"]["g"]["env"] = case.target().as_object_mut().unwrap().remove("env").unwrap();
    case.write("token", "hunter2-token");
    set_prepare(&mut case, &format!("{PREPARE}; cp token build"));
    runs_prepare(&case).says("the result of `prepare` was not saved");
    assert_eq!(case.saved_results(), [""; 0]);
}

#[test]
fn a_result_that_is_in_use_during_a_clean_is_not_reused_afterwards() {
    let mut case = with_inputs(Backend::Host);
    case.keep_caches_apart();
    let go = case.aside.join("go");
    case.gate(
        "slow",
        &format!("echo waiting; until [ -e '{}' ]; do sleep 0.1; done", go.display()),
    );
    case.run("--only t/g").exits(0);
    let slow = case.start("run --only t/slow --out ../slow");
    wait_for_log(&case, "../slow/t/slow/stdout.log", "waiting");
    let cleaned = case.probegate("clean --caches");
    case.write(&go, "");
    case.finish(slow, "../slow").exits(0);
    cleaned.says("a run is using it");
    runs_prepare(&case);
}

#[test]
fn each_target_keeps_its_own_saved_result() {
    let mut case = with_inputs(Backend::Host);
    case.suite["targets"]["u"] = case.target().clone();
    case.run("--only t/g").exits(0);
    case.run("--only u/g").exits(0);
    assert_eq!(case.saved_results().len(), 2);
}

#[test]
fn an_input_that_becomes_executable_runs_prepare_again() {
    let case = with_inputs(Backend::Host);
    runs_prepare(&case);
    case.sh("chmod +x deps/list");
    runs_prepare(&case);
}

#[test]
fn a_file_of_git_can_be_an_input() {
    let mut case = with_inputs(Backend::Host);
    case.sh("git init -q -b one");
    case.suite["with_git"] = true.into();
    case.target()["prepare"]["inputs"] = json!([".git/HEAD"]);
    runs_prepare(&case);
    reuses(&case);
    case.sh("git symbolic-ref HEAD refs/heads/two");
    runs_prepare(&case);
}

#[test]
fn an_old_file_behind_a_link_does_not_count_when_prepare_is_reused() {
    let mut case = with_inputs(Backend::Host);
    case.cache("c", "cache");
    case.sh("ln -s cache results");
    case.gate_that_must_write("g", "results/file", "[ -e cache/file ] || echo new >cache/file");
    runs_prepare(&case);
    assert!(was_reused(&case.run("").exits(1)));
}

#[test]
fn clean_keeps_a_folder_that_only_looks_like_a_saved_result() {
    let mut case = with_inputs(Backend::Host);
    case.keep_caches_apart();
    let digits = "0123456789abcdef";
    for ending in [format!("{digits}-mine"), format!("{digits}-abc"), format!("mine-{digits}")] {
        case.write(format!("../aside/caches/probegate/probegate-prepared-{ending}/file"), "");
    }
    case.probegate("clean --caches");
    assert_eq!(case.saved_results().len(), 3);
}

fn clean_removes_the_saved_result(backend: Backend) {
    let mut case = with_inputs(backend);
    case.keep_caches_apart();
    runs_prepare(&case);
    let name = case.saved_results().remove(0);
    case.probegate("clean --caches").says(&format!("removed the saved result of `prepare` {name}"));
    assert_eq!(case.saved_results(), [""; 0]);
    if backend.is_engine() {
        lacks(&case.sh("docker images; docker volume ls"), &name);
    }
    runs_prepare(&case);
}

#[test]
#[ignore = "needs Docker"]
fn another_image_runs_prepare_again_on_the_engine() {
    let mut case = with_inputs(Backend::Engine);
    runs_prepare(&case);
    case.target()["image"] = RUFF.as_str().into();
    runs_prepare(&case).says("the image changed");
}

#[test]
fn a_pattern_that_matches_nothing_turns_reuse_off() {
    let mut case = with_inputs(Backend::Host);
    case.target()["prepare"]["inputs"] = json!(["prepare.sh", "dpes/**"]);
    runs_prepare(&case);
    runs_prepare(&case).says("`dpes/**` in its `inputs` matches no file");
}

#[test]
fn the_file_behind_a_linked_input_is_an_input() {
    let case = with_inputs(Backend::Host);
    case.sh("echo one >real; ln -sf ../real deps/list");
    runs_prepare(&case);
    case.write("real", "two\n");
    runs_prepare(&case).says("real changed");
}

#[test]
fn a_saved_path_is_rewritten_for_another_temporary_folder_if_it_fits() {
    let mut case = with_inputs(Backend::Host);
    set_prepare(&mut case, "echo $PWD >where");
    case.gate("g", "[ $(cat where) = $PWD ]");
    runs_prepare(&case);
    case.sh("mkdir ../aside/t ../aside/a-much-longer-name");
    for (folder, is_reused) in [("t", true), ("a-much-longer-name", false)] {
        let mut run = case.command("run --out ../out");
        let outcome =
            case.finish(run.env("TMPDIR", case.aside.join(folder)).spawn().unwrap(), "../out");
        assert_eq!(was_reused(&outcome.exits(0)), is_reused, "{folder}");
    }
}
