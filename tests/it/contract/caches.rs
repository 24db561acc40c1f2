//! Rule 3: only `prepare` and a job's own command change a lasting cache.

use serde_json::json;

use super::case::{Backend, Case};
use crate::support::Outcome;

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
}
