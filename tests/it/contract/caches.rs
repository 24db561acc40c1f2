//! Rule 3: only `prepare` and a job's own command change a lasting cache.

use serde_json::json;

use super::case::{Backend, Case};
use crate::support::running::started;
use crate::support::{Outcome, wait_for};

on_every_backend!(
    a_canary_sees_the_cache_and_does_not_change_it,
    a_wrapper_does_not_change_the_cache_in_a_control,
    with_no_cache_the_folder_is_empty_and_lasts_for_the_run,
    a_rerun_of_a_run_with_no_cache_has_none,
    jobs_get_what_prepare_built_after_it_removed_the_cached_folder,
    a_bisect_trial_gets_no_lasting_cache,
    no_secret_stays_in_a_cache,
    what_a_job_wrote_before_it_timed_out_does_not_stay,
    a_cache_is_a_real_folder_at_one_path,
);

const COUNT_RUNS: &str = "echo >>cache/runs; wc -l <cache/runs";

fn with_cache(backend: Backend) -> Case {
    let mut case = Case::small(backend);
    case.cache("c", "cache");
    case
}

fn a_canary_sees_the_cache_and_does_not_change_it(backend: Backend) {
    let mut case = with_cache(backend);
    case.as_another_user();
    let script = format!("{COUNT_RUNS}; touch cache/new; ! grep -H BAD bad");
    case.gate_with("g", &script, "canaries", json!({ "bad": "BAD" }));
    case.run("").exits(0);
    assert_eq!(case.stdout("g/canary-1"), "2\nbad:BAD\n");
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), "2\n");
}

fn a_wrapper_does_not_change_the_cache_in_a_control(backend: Backend) {
    let mut case = with_cache(backend);
    case.write("wrap.sh", format!("{COUNT_RUNS}; exec \"$@\""));
    case.target()["emulated"] = true.into();
    case.target()["wrap"] = json!(["sh", "wrap.sh"]);
    case.gate("g", "true");
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), "1\n");
}

fn with_no_cache_the_folder_is_empty_and_lasts_for_the_run(backend: Backend) {
    let mut case = with_cache(backend);
    case.prepare(COUNT_RUNS);
    case.gate("g", COUNT_RUNS);
    for (flags, count) in [("", "2\n"), ("--no-cache", "2\n"), ("", "4\n")] {
        case.run(flags).exits(0);
        assert_eq!(case.stdout("g"), count, "{flags}");
    }
}

fn a_rerun_of_a_run_with_no_cache_has_none(backend: Backend) {
    let mut case = with_cache(backend);
    case.gate("g", "echo >cache/built");
    case.run("").exits(0);
    case.gate("g", "cat cache/built");
    case.run("--no-cache").exits(1);
    case.run_to("../again", "run --rerun-failed ../out").exits(1);
}

fn jobs_get_what_prepare_built_after_it_removed_the_cached_folder(backend: Backend) {
    let mut case = with_cache(backend);
    // A mounted folder is emptied, and cannot itself be removed.
    case.prepare("rm -rf cache || true; mkdir -p cache; cp library cache/$(cat library)");
    case.gate("g", "ls cache/");
    for version in ["old\n", "new\n"] {
        case.write("library", version);
        case.run("").exits(0);
        assert_eq!(case.stdout("g"), version);
    }
}

fn a_bisect_trial_gets_no_lasting_cache(backend: Backend) {
    let mut case = with_cache(backend);
    case.suite["vars"] = json!({ "VERSION": "1" });
    let script = "[ -e cache/built ] || echo $VERSION >cache/built; [ $(cat cache/built) = 1 ]";
    case.gate("g", script)["env"] = json!({ "VERSION": "${{ vars.VERSION }}" });
    let search = case.start("bisect t/g --var VERSION 1 2 --out ../search");
    Outcome::new(search.wait_with_output().unwrap(), None).exits(0).says("first bad: 2");
    case.run("--set VERSION=2").exits(1);
}

fn no_secret_stays_in_a_cache(backend: Backend) {
    let mut case = with_cache(backend);
    case.secret("hunter2222");
    case.prepare("echo $TOKEN >cache/token; echo >>cache/downloads");
    let script = "grep -q $TOKEN cache/token; echo $TOKEN | tee mine >cache/key; wc -l <cache/downloads; ! grep -H BAD bad";
    case.gate_with("g", script, "canaries", json!({ "bad": "BAD" }));
    for count in ["1\n", "2\n"] {
        case.run("").exits(0);
        assert_eq!(case.stdout("g"), count);
        assert_eq!(case.sh("grep -rl hunter2222 ../aside/caches || true"), "");
    }
}

fn what_a_job_wrote_before_it_timed_out_does_not_stay(backend: Backend) {
    let mut case = with_cache(backend);
    case.prepare("echo >>cache/built");
    case.gate("g", "mkdir cache/lock; echo half >cache/object; sleep 600")["timeout"] = "2s".into();
    case.run("").exits(1);
    case.gate("g", "ls cache; wc -l <cache/built");
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), "built\n2\n");
}

/// CMake refuses a build folder that has moved, and `cd build; cmake ..` must find the source.
fn a_cache_is_a_real_folder_at_one_path(backend: Backend) {
    let mut case = with_cache(backend);
    let check = "cd -P cache; [ -e ../g.sh ]; [ -e where ] || pwd -P >where; pwd -P | cmp - where";
    case.prepare(check);
    for name in ["g", "h"] {
        let script = format!("({check}) || exit 0; echo same; ! grep -H BAD bad");
        case.gate_with(name, &script, "canaries", json!({ "bad": "BAD" }));
    }
    for flags in ["--parallel 2", "--parallel 1"] {
        case.run(flags).exits(0);
    }
}

#[test]
#[ignore = "needs Docker, Apptainer and root"]
fn a_new_cache_starts_with_what_the_image_has_at_its_place() {
    for backend in [Backend::engine(), Backend::apptainer()] {
        let mut case = Case::small(backend);
        case.cache("c", "/opt/rocm");
        case.gate("g", "cat /opt/rocm/.info/version; echo 8.0.0 >/opt/rocm/.info/version");
        for version in ["7.2.0\n", "8.0.0\n"] {
            case.run("").exits(0);
            assert_eq!(case.stdout("g"), version);
        }
    }
}

#[test]
fn after_a_fresh_clone_only_a_changed_file_is_newer_than_the_build() {
    let mut case = with_cache(Backend::Host);
    case.gate("g", "find . -name '*.c' -newer cache/built || true; touch cache/built");
    case.sh("echo 1 | tee same.c edited.c");
    case.run("").exits(0);
    case.sh("rm *.c; echo 1 >same.c; echo 2 >edited.c; touch -d 2001-01-01 edited.c");
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), "./edited.c\n");
    case.sh("echo 1 >edited.c");
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), "./edited.c\n");
}

#[test]
fn a_source_file_that_a_job_patched_is_newer_than_what_it_built() {
    let mut case = with_cache(Backend::Host);
    case.sh("touch patched.c same.c");
    case.gate("g", "echo patch >patched.c; touch -d tomorrow cache/built; : >patched.c");
    case.run("").exits(0);
    case.gate("g", "find . -name '*.c' -newer cache/built");
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), "./patched.c\n");
}

#[test]
fn what_a_killed_runs_job_writes_reaches_no_later_run() {
    let mut case = with_cache(Backend::Host);
    let stop = format!("{}/stop", case.signals());
    let script = format!(
        "echo half >cache/object; echo began
        for _ in $(seq 2000); do [ ! -e '{stop}' ] || break; echo half >cache/object; sleep 0.05; done"
    );
    case.gate("slow", &script);
    case.gate("g", "sleep 0.2; [ ! -e cache/object ]");
    case.write("probegate.yaml", case.suite.to_string());
    let mut killed = started(&case, "../killed", "--only t/slow", &["slow"]);
    killed.kill().and_then(|()| killed.wait()).unwrap();
    case.run_to("../out", "run --only t/g").exits(0);
    assert_eq!(case.states().len(), 2, "the state in which the job still writes was used");
    case.write(stop, "");
    wait_for("a run to recover the state", || {
        case.run_to("../out", "run --only t/g").exits(0);
        case.sh("find ../aside/caches -name in-use.json").is_empty()
    });
}

#[test]
fn a_build_variable_that_changes_back_empties_the_cache_again() {
    let mut case = with_cache(Backend::Host);
    case.gate("g", "mkdir cache/built");
    for flags in ["-O1", "-O2", "-O1"] {
        case.project_mut().set("CFLAGS", flags);
        case.run("").exits(0);
    }
}

#[test]
fn no_secret_stays_in_a_private_copy_of_a_cache() {
    let mut case = with_cache(Backend::Host);
    case.secret("hunter2222");
    case.prepare("echo $TOKEN >cache/token");
    case.gate("g", "true");
    let shell = case.start("shell -- test -s cache/token");
    Outcome::new(shell.wait_with_output().unwrap(), None).exits(0);
    assert_eq!(case.sh("grep -rl hunter2222 ../aside/caches || true"), "");
}

#[test]
#[ignore = "needs Docker"]
fn a_link_in_a_containers_cache_leads_to_no_file_of_the_runner() {
    let mut case = with_cache(Backend::engine());
    case.write("../aside/runners/file", "not the job's");
    let link = format!("ln -s '{}/runners' cache/link", case.aside.display());
    case.gate_that_must_write("g", "cache/link/file", &link);
    case.run("").exits(1).has("t/g/files", "fail workload", "cache/link/file");
}
