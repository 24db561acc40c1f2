//! How jobs are shared out between shards: by their number, or by `--timings`.

use serde_json::json;

use crate::contract::case::{Backend, Case};
use crate::support::{Outcome, repo, resealed};

/// Gates that are called `a`, `b` and so on, on one target.
fn with_gates(count: u8) -> Case {
    let mut case = Case::small(Backend::Host);
    for name in (b'a'..b'a' + count).map(char::from) {
        case.gate(&name.to_string(), "true");
    }
    case
}

/// Runs the whole suite, and then changes the times in a copy of its `run.json`.
fn record_times(case: &Case, folder: &str, seconds: &[(&str, f64)]) {
    let mut run = case.run("").exits(0).run;
    for entry in run["jobs"].as_array_mut().unwrap() {
        let time = seconds.iter().find(|(id, _)| entry["id"] == *id).map_or(1.0, |it| it.1);
        entry["seconds"] = time.into();
        entry["overhead"] = 0.into();
    }
    case.write(format!("../{folder}/run.json"), resealed(run));
}

/// For each shard, the jobs that it would run.
fn shards(case: &Case, count: usize, flags: &str) -> Vec<String> {
    let jobs_of = |index| {
        let plan = case.start(&format!("plan --format json --shard {index}/{count} {flags}"));
        let plan = Outcome::new(plan.wait_with_output().unwrap(), None).exits(0).json();
        let running = plan["jobs"].as_array().unwrap().iter().filter(|job| job["skip"].is_null());
        let ids = running.map(|job| job["id"].as_str().unwrap());
        ids.filter(|id| !id.ends_with("/setup")).collect::<Vec<_>>().join(" ")
    };
    (1..=count).map(jobs_of).collect()
}

#[test]
fn skipped_jobs_do_not_count_towards_a_shard() {
    let mut case = with_gates(6);
    for name in ["a", "b", "c", "d"] {
        case.suite["gates"][name]["skip"] = "not here".into();
    }
    assert_eq!(shards(&case, 2, ""), ["t/e", "t/f"]);
    case.run_to("../s1", "run --shard 1/2").exits(0).has("t/d/exit", "skip", "not here");
    case.run_to("../s2", "run --shard 2/2").exits(0);
    assert_eq!(case.run_to("../merged", "merge ../s1 ../s2").verdicts(), case.run("").verdicts());
}

#[test]
fn a_long_job_gets_a_shard_to_itself() {
    let case = with_gates(4);
    record_times(&case, "times", &[("t/b", 3.0)]);
    assert_eq!(shards(&case, 2, "--timings ../times"), ["t/b", "t/a t/c t/d"]);
}

#[test]
fn a_target_that_is_slow_to_set_up_is_not_set_up_twice() {
    let mut case = with_gates(2);
    case.prepare("true");
    case.suite["targets"]["quick"] = json!({ "host": true });
    record_times(&case, "times", &[("t/setup", 100.0), ("quick/a", 30.0), ("quick/b", 30.0)]);
    assert_eq!(shards(&case, 2, "--timings ../times"), ["t/a t/b", "quick/a quick/b"]);
}

#[test]
fn a_new_job_is_taken_to_be_as_long_as_its_targets_usual_one() {
    let mut case = with_gates(3);
    record_times(&case, "times", &[("t/a", 10.0), ("t/b", 10.0), ("t/c", 30.0)]);
    for name in ["x", "y", "z"] {
        case.gate(name, "true");
    }
    assert_eq!(shards(&case, 2, "--timings ../times"), ["t/a t/c", "t/b t/x t/y t/z"]);
}

#[test]
fn timed_shards_replay_and_merge_without_the_run_that_timed_them() {
    let case = with_gates(4);
    record_times(&case, "times", &[("t/b", 3.0)]);
    case.run_to("../s1", "run --shard 1/2 --timings ../times").exits(0);
    let second = case.run_to("../s2", "run --shard 2/2 --timings ../times").exits(0);
    case.sh("rm -r ../times");
    assert_eq!(case.run_to("../again", "replay ../s2").verdicts(), second.verdicts());
    assert_eq!(case.run_to("../merged", "merge ../s1 ../s2").verdicts(), case.run("").verdicts());
}

#[test]
fn merge_refuses_shards_that_were_split_differently() {
    let case = with_gates(4);
    record_times(&case, "times", &[("t/b", 3.0)]);
    case.run_to("../s1", "run --shard 1/2").exits(0);
    case.run_to("../s2", "run --shard 2/2 --timings ../times").exits(0);
    let merged = case.run_to("../merged", "merge ../s1 ../s2").exits(4);
    merged.has("probegate/run/shards", "error unproved", "the same --timings");
}

#[test]
fn under_runtime_host_no_timed_shard_has_two_images() {
    let mut case = with_gates(3);
    case.suite["targets"]["u"] = json!({ "host": true });
    record_times(&case, "times", &[("t/a", 5.0), ("t/b", 5.0), ("t/c", 5.0), ("u/a", 5.0)]);
    case.suite["targets"] = json!({ "t": { "image": "one" }, "u": { "image": "two" } });
    let mixed = shards(&case, 2, "--timings ../times");
    assert!(mixed.iter().any(|jobs| jobs.contains("t/") && jobs.contains("u/")), "{mixed:?}");
    assert_eq!(
        shards(&case, 2, "--timings ../times --runtime host"),
        ["t/a t/b t/c", "u/a u/b u/c"]
    );
}

#[test]
fn a_run_in_which_nothing_ran_gives_no_timings() {
    let case = with_gates(1);
    case.run("--only nothing").exits(4);
    case.probegate("plan --shard 1/2 --timings ../out").exits(2).says("no job ran in that run");
}

#[test]
fn shards_of_schema_2_that_counted_skipped_jobs_still_merge() {
    let case = with_gates(0);
    case.sh(&format!("tar -xzf '{}'", repo("tests/stored/schema-2-shards.tar.gz").display()));
    let merged = case.run_to("../merged", "merge shard-1 shard-2").exits(0);
    merged.has("t/a/exit", "skip", "").has("t/c/exit", "pass", "").has("t/d/exit", "pass", "");
}

#[test]
fn a_job_that_failed_at_once_is_expected_to_take_as_long_as_on_other_targets() {
    let mut case = with_gates(2);
    case.suite["targets"]["u"] = json!({ "host": true, "env": { "BROKEN": "1" } });
    for name in ["a", "b"] {
        case.gate(name, "test -z \"$BROKEN\"");
    }
    let mut run = case.run("").exits(1).run;
    for entry in run["jobs"].as_array_mut().unwrap() {
        let is_whole = entry["id"] == "t/a" || entry["id"] == "t/b";
        entry["seconds"] = if is_whole { 100 } else { 1 }.into();
    }
    case.write("../broken/run.json", resealed(run));
    for jobs in shards(&case, 4, "--timings ../broken") {
        assert_eq!(jobs.split_whitespace().count(), 1, "{jobs}");
    }
}
