//! `prepare.inputs`: a later run starts from the saved result, with its own source.

use serde_json::json;

use super::case::{Backend, Case};
use crate::support::images::RUFF;
use crate::support::{Outcome, has, wait_for};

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
    a_mode_or_a_time_that_prepare_gave_a_source_file_is_kept,
    a_source_file_that_prepare_copied_counts_as_an_input,
    prepare_runs_again_if_a_job_changed_what_it_built_in_a_cache,
    a_stamp_in_a_cache_does_not_outlive_what_it_stands_for,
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
    assert_eq!(case.states().len(), 1);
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
    case.write("removed/file", "edited");
    runs_prepare(&case);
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
    let again = format!("{}/again", case.signals());
    let slow_once = format!("[ -e {again} ] || {{ touch {again}; echo waiting; sleep 100; }}");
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
    case.cache("c", "cache");
    set_prepare(&mut case, "mkdir build; cp deps/list build; cp deps/list cache");
    let gate = case.gate_to_wait_at("first");
    case.gate("g", "cat build/list cache/list");
    case.run("--only t/g").exits(0);
    let slow = case.start("run --parallel 1 --only t/first --only t/g --out ../slow");
    wait_for_log(&case, "../slow/t/first/stdout.log", "waiting");

    case.write("deps/list", "two\n");
    case.run_to("../out", "run --only t/g").exits(0);
    assert_eq!(case.stdout("g"), "two\ntwo\n");
    case.write(gate, "");
    assert!(was_reused(&case.finish(slow, "../slow").exits(0)));
    assert_eq!(case.read("../slow/t/g/stdout.log"), "one\none\n");
    case.run("--only t/g").exits(0);
    assert_eq!(case.stdout("g"), "two\ntwo\n");
}

fn a_mode_or_a_time_that_prepare_gave_a_source_file_is_kept(backend: Backend) {
    let mut case = with_inputs(backend);
    set_prepare(&mut case, "chmod 600 bulk/1; chmod 700 deps; touch -d @1000000000 bulk/2");
    case.gate("g", "stat -c %a bulk/1 deps; stat -c %Y bulk/2");
    for run in [runs_prepare, reuses] {
        run(&case);
        assert_eq!(case.stdout("g"), "600\n700\n1000000000\n");
    }
}

fn a_source_file_that_prepare_copied_counts_as_an_input(backend: Backend) {
    let mut case = with_inputs(backend);
    case.cache("c", "cache");
    let outside = if backend.has_containers() { "/opt" } else { "$HOME" };
    set_prepare(&mut case, &format!("cp a cache; cp b installed; cp -r package {outside}"));
    case.gate("g", &format!("cat cache/a installed {outside}/package/*"));
    for name in ["a", "b", "package/c", "other"] {
        case.write(name, name);
    }
    runs_prepare(&case);
    case.write("other", "edited");
    reuses(&case);
    for name in ["a", "b", "package/c", "package/new"] {
        case.write(name, name.to_uppercase());
        runs_prepare(&case);
    }
    assert_eq!(case.stdout("g"), "ABPACKAGE/CPACKAGE/NEW");
}

fn prepare_runs_again_if_a_job_changed_what_it_built_in_a_cache(backend: Backend) {
    let mut case = with_inputs(backend);
    case.cache("c", "cache");
    set_prepare(&mut case, "[ -e cache/built ] || echo >cache/built");
    case.gate("g", "echo >>cache/log");
    runs_prepare(&case);
    case.gate("g", "rm cache/built");
    reuses(&case);
    case.gate("g", "chmod +x cache/built");
    runs_prepare(&case).says("the cache at /workspace/cache changed");
    runs_prepare(&case).says("the cache at /workspace/cache changed");
}

fn a_stamp_in_a_cache_does_not_outlive_what_it_stands_for(backend: Backend) {
    let mut case = with_inputs(backend);
    case.cache("c", "cache");
    let install = "[ -e cache/done ] || { echo >$HOME/installed; touch cache/done; }";
    set_prepare(&mut case, &format!("{install}; grep -v broken deps/list"));
    case.gate("g", "cat $HOME/installed");
    runs_prepare(&case);
    for (list, status) in [("two", 0), ("broken", 1), ("three", 0)] {
        case.write("deps/list", list);
        case.run("").exits(status);
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_prepare_whose_work_lies_in_a_mount_is_not_reused() {
    let mut case = with_inputs(Backend::engine());
    case.shared_folder("shared");
    set_prepare(&mut case, "cp deps/list shared");
    case.gate("g", "true");
    runs_prepare(&case);
    runs_prepare(&case);
}

fn a_result_that_would_contain_a_secret_is_not_saved(backend: Backend) {
    let mut case = with_inputs(backend);
    case.secret("hunter2-token");
    case.suite["gates"]["g"]["env"] = case.target().as_object_mut().unwrap().remove("env").unwrap();
    case.write("token", "hunter2-token");
    set_prepare(&mut case, &format!("{PREPARE}; cp token build"));
    runs_prepare(&case).says("the result of `prepare` was not saved");
    assert_eq!(case.sh("grep -rl hunter2-token ../aside/caches || true"), "");
}

#[test]
fn clean_keeps_a_state_that_is_in_use() {
    let mut case = with_inputs(Backend::Host);
    case.hide_the_engine();
    let gate = case.gate_to_wait_at("first");
    let slow = case.start("run --parallel 1 --out ../slow");
    wait_for_log(&case, "../slow/t/first/stdout.log", "waiting");
    let cleaned = case.probegate("clean --caches");
    case.write(gate, "");
    case.finish(slow, "../slow").exits(0);
    cleaned.says("a run is using it");
    reuses(&case);
}

#[test]
fn clean_removes_the_state_of_a_checkout_that_is_gone() {
    let mut case = with_inputs(Backend::Host);
    case.hide_the_engine();
    runs_prepare(&case);
    case.probegate("clean").exits(0).says("nothing to clean");
    case.sh("rm probegate.yaml");
    case.probegate("clean").exits(0).says("removed the state of t");
    assert_eq!(case.sh("ls ../aside/caches/probegate"), "");
}

#[test]
fn on_a_host_an_inherited_variable_is_a_setting_unless_each_run_has_its_own() {
    let mut case = with_inputs(Backend::Host);
    case.secret("hunter2222");
    runs_prepare(&case);
    case.project_mut().set("GITHUB_RUN_ID", "2");
    reuses(&case);
    case.project_mut().set("GPU_ARCHS", "gfx950");
    runs_prepare(&case).says("the variable GPU_ARCHS changed");
}

#[test]
fn on_a_host_a_prepare_whose_work_lies_on_the_machine_is_not_reused() {
    let mut case = with_inputs(Backend::Host);
    let prefix = case.aside.join("venv").display().to_string();
    case.sh(&format!("mkdir -p '{prefix}/lib/python3.12/site-packages'"));
    case.project_mut().set("VIRTUAL_ENV", &prefix);
    case.gate("g", "true");
    let editable = "mkdir egg-info; pwd >$VIRTUAL_ENV/lib/python3.12/site-packages/mine.pth";
    for script in ["true", editable] {
        set_prepare(&mut case, script);
        runs_prepare(&case);
        runs_prepare(&case);
    }
}

#[test]
fn a_target_keeps_the_states_of_its_last_two_rocm_versions() {
    let mut case = with_inputs(Backend::Host);
    let rocm = case.aside.join("rocm").display().to_string();
    case.project_mut().set("ROCM_PATH", &rocm);
    for (version, is_reused) in
        [("6", false), ("7", false), ("6", true), ("8", false), ("6", true), ("7", false)]
    {
        case.write("../aside/rocm/.info/version", version);
        assert_eq!(was_reused(&case.run("").exits(0)), is_reused, "{version}");
    }
    assert_eq!(case.states().len(), 2);
}

#[test]
fn prepare_runs_again_if_a_file_that_it_found_up_to_date_is_gone() {
    let mut case = with_inputs(Backend::Host);
    case.cache("c", "cache");
    case.gate("g", "touch cache/built");
    runs_prepare(&case);
    set_prepare(&mut case, "mkdir made; [ -e cache/built ] || touch cache/built");
    case.gate("g", "cat cache/built");
    runs_prepare(&case);
    case.sh("rm bulk/1");
    runs_prepare(&case);
}

#[test]
fn a_source_file_that_was_stored_before_it_was_known_to_be_a_secret_does_not_stay() {
    let mut case = with_inputs(Backend::Host);
    case.write(".env", "hunter2222");
    case.project_mut().set("OTHER", "another-secret");
    case.target()["env"] = json!({ "TOKEN": { "from_env": "OTHER" } });
    runs_prepare(&case);
    case.secret("hunter2222");
    runs_prepare(&case);
    assert_eq!(case.sh("grep -rl hunter2222 ../aside/caches || true"), "");
}

#[test]
fn each_target_keeps_its_own_saved_result() {
    let mut case = with_inputs(Backend::Host);
    case.suite["targets"]["u"] = case.target().clone();
    case.run("--only t/g").exits(0);
    case.run("--only u/g").exits(0);
    assert_eq!(case.states().len(), 2);
}

#[test]
#[ignore = "needs Docker"]
fn a_target_that_is_opened_after_another_has_its_own_state() {
    let mut case = Case::small(Backend::engine());
    // It has no image to look up, so it is opened first.
    case.suite["targets"]["u"] = json!({ "host": true });
    case.gate("g", "true");
    case.run("").exits(0);
    assert_eq!(case.states().len(), 2);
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
    case.hide_the_engine();
    let digits = "0123456789abcdef";
    for ending in
        [format!("{digits}-mine-0"), format!("{digits}-01234567"), format!("mine-{digits}")]
    {
        case.write(format!("../aside/caches/probegate/probegate-state-{ending}/file"), "");
    }
    case.probegate("clean --caches").exits(0);
    assert_eq!(case.states().len(), 3);
}

fn clean_removes_the_saved_result(backend: Backend) {
    let mut case = with_inputs(backend);
    if backend.is_engine() {
        set_prepare(&mut case, &format!("{PREPARE}; touch /installed"));
    } else {
        case.project_mut().set("DOCKER_HOST", "unix:///nowhere");
    }
    runs_prepare(&case);
    let state = case.states().remove(0);
    let has_image = || backend.is_engine() && !case.images_of(&state).is_empty();
    assert_eq!(has_image(), backend.is_engine());
    case.probegate("clean --caches").says("removed the state of t in");
    assert_eq!((case.states().len(), has_image()), (0, false));
    runs_prepare(&case);
}

#[test]
#[ignore = "needs Docker"]
fn an_image_is_committed_only_if_prepare_changed_something_outside_its_folders() {
    let mut case = with_inputs(Backend::engine());
    case.cache("c", "/opt/deep/cache");
    for (script, check, is_committed) in [
        ("touch /tmp/a /opt/deep/cache/b; rm /tmp/a", "[ -e /opt/deep/cache/b ]", false),
        ("mkdir /opt/empty", "[ -d /opt/empty ]", true),
        ("rm /bin/rocprofv3", "[ ! -e /bin/rocprofv3 ]", true),
        ("chmod 700 /tmp", "[ $(stat -c %a /tmp) = 700 ]", true),
    ] {
        set_prepare(&mut case, script);
        case.gate("g", check);
        runs_prepare(&case);
        assert_eq!(
            case.images_of(&case.states()[0]).lines().count(),
            usize::from(is_committed),
            "{script}"
        );
    }
}

#[test]
#[ignore = "needs Docker"]
fn another_image_runs_prepare_again_on_the_engine() {
    let mut case = with_inputs(Backend::Engine);
    runs_prepare(&case);
    case.target()["image"] = RUFF.as_str().into();
    runs_prepare(&case);
    assert_eq!(case.states().len(), 2);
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
fn an_input_that_leads_out_of_the_source_turns_reuse_off() {
    let case = with_inputs(Backend::Host);
    case.sh("ln -s ../../aside deps/library");
    runs_prepare(&case);
    runs_prepare(&case).says("its input deps/library is a link that leads out");
}

#[test]
fn a_later_run_has_the_paths_that_prepare_saw_wherever_its_temporary_folder_is() {
    let mut case = with_inputs(Backend::Host);
    set_prepare(&mut case, "pwd -P | cksum >where");
    case.gate("g", "pwd -P | cksum | cmp - where");
    runs_prepare(&case);
    let elsewhere = case.aside.display().to_string();
    case.project_mut().set("TMPDIR", &elsewhere);
    reuses(&case);
}

fn control_ran(case: &Case) -> bool {
    case.read("../out/debug.log").contains("exit-control starts")
}

#[test]
#[ignore = "needs Docker"]
fn the_control_of_exit_runs_again_only_if_its_image_or_its_settings_change() {
    let mut case = with_inputs(Backend::engine());
    set_prepare(&mut case, "touch /installed");
    case.gate("g", "true");
    case.run("").exits(0);
    assert!(control_ran(&case));
    case.run("").exits(0);
    assert!(!control_ran(&case));
    has(&case.read("../out/run.json"), "the sandbox on this image and engine at 20");
    assert_eq!(case.json("../out/t/g/job.json")["rocm"], "7.2.0");

    case.run("--no-cache").exits(0);
    assert!(control_ran(&case));
    case.target()["container"]["shm"] = "32m".into();
    case.run("").exits(0);
    assert!(control_ran(&case));
    set_prepare(&mut case, "echo 9.0.0 >/opt/rocm/.info/version");
    case.run("").exits(0);
    assert_eq!(case.json("../out/t/g/job.json")["rocm"], "9.0.0");

    case.target()["wrap"] = json!(["sh", "wrap.sh"]);
    for (wrapper, status) in [("\"$@\"", 0), ("\"$@\"; true", 4)] {
        case.write("wrap.sh", wrapper);
        case.run("").exits(status);
    }
    case.target()["wrap"] = json!([]);

    // A mount may hold ROCm, or the shell itself.
    case.signals();
    for _ in 0..2 {
        case.run("").exits(0);
        assert!(control_ran(&case));
    }
}

/// A host project whose `prepare` has run once.
fn prepared_by(script: &str, check: &str) -> Case {
    let mut case = Case::small(Backend::Host);
    case.cache("c", "cache");
    case.sh("mkdir deps; touch deps/list empty; ln -s deps link");
    set_prepare(&mut case, script);
    case.gate("g", check);
    runs_prepare(&case);
    case
}

#[test]
fn a_stamp_is_known_by_its_name_or_by_being_empty() {
    for (script, check) in [
        ("[ -e cache/ok ] || { echo >made; touch cache/ok; }", "[ -e made ]"),
        ("[ -e cache/done ] || { rm empty; echo >cache/done; }", "[ ! -e empty ]"),
    ] {
        let case = prepared_by(script, check);
        case.write("deps/list", "two");
        runs_prepare(&case);
    }
}

#[test]
fn an_empty_source_file_that_prepare_copied_counts_as_an_input() {
    let case = prepared_by("cp empty $HOME", "cmp empty $HOME/empty");
    case.write("empty", "no longer");
    runs_prepare(&case);
}

#[test]
fn a_link_that_prepare_pointed_elsewhere_stays_so() {
    prepared_by("ln -sfn empty link", "[ $(readlink link) = empty ]");
}

#[test]
fn a_saved_result_that_has_been_cut_short_is_not_reused() {
    let case = prepared_by("echo whole >made", "true");
    case.sh(&format!("truncate -s 2 '{}/prepared/layer/workspace/made'", case.states()[0]));
    runs_prepare(&case).says("its saved result changed");
}

#[test]
fn the_rocm_that_a_host_targets_own_variables_name_selects_its_state() {
    let mut case = with_inputs(Backend::Host);
    case.target()["env"] = json!({ "ROCM_PATH": case.aside.join("rocm") });
    for version in ["6", "7"] {
        case.write("../aside/rocm/.info/version", version);
        runs_prepare(&case);
    }
}

#[test]
fn every_file_that_prepare_removed_stays_removed() {
    prepared_by("rm empty link", "[ ! -e empty ]; [ ! -L link ]");
}

#[test]
fn a_lost_file_that_is_no_input_takes_what_jobs_built_and_leaves_the_rest() {
    let case = prepared_by("echo >cache/prepared", "mkdir cache/built; echo >cache/built/a");
    case.sh("rm empty");
    reuses(&case);
}
