//! `baseline.max_slowdown`, and the check `speed`.

use serde_json::json;

use crate::support::{Outcome, Place, Project, Timed, has, lacks};

const ID: &str = "t/p/speed";
const DROP_A_ROW: &str = "sed -i 2d */*kernel_trace.csv";
const RENAME_THE_GEMM: &str = "sed -i s/Cijk_/Other_/ */*kernel_trace.csv";
/// Adds the HIP log of a process that left no trace.
const LOSE_A_PROCESS: &str = "echo started >${AMD_LOG_LEVEL_FILE}_999";

fn timed() -> Timed {
    Timed::on(Place::Host)
}

fn measured(ran: &Outcome, name: &str) -> f64 {
    let job = ran.run["jobs"].as_array().unwrap().iter().find(|job| job["id"] == "t/p").unwrap();
    job["measurements"][name].as_f64().unwrap()
}

/// Judges the run in `out` by the suite as it is now.
fn replay(project: &Project) -> Outcome {
    project.run_to("again", "replay out --suite probegate.yaml")
}

#[test]
fn equal_targets_take_turns_on_one_gpu_and_pass_in_six_rounds() {
    let project = timed()
        .workload("t", "echo t $ROCR_VISIBLE_DEVICES >>$LOG")
        .workload("stable", "echo s $ROCR_VISIBLE_DEVICES >>$LOG");
    let seen = "ratio 1.000 (interval 1.000 to 1.000), 200 us against 200 us, in 6 rounds; \
                the smallest slowdown that this run could have caught is 5.0%";
    let ran = project.run("--gpus 3").exits(0).has(ID, "pass", seen);
    let ran = ran.has(ID, "pass", "kernel.gemm: ratio");
    has(ran.check(ID)["control"].as_str().unwrap(), "scaled to 10% slower");
    assert!(ran.checks().iter().all(|check| check["id"] != "stable/p/speed"));
    let order = project.read("../aside/log").replace(" 3\n", "");
    has(&order, "tsttssttsstts");
    assert_eq!(order.len(), 14);
    assert_eq!(project.run_to("again", "replay out").verdicts(), ran.verdicts());
    assert_eq!(project.read("again/report.html").matches("<title>round ").count(), 24);
}

#[test]
fn the_plan_lists_the_rounds() {
    timed().probegate("plan").says("baseline-round-1");
}

#[test]
fn a_slower_kernel_fails_even_where_the_region_as_a_whole_does_not() {
    let project = timed().gemm_time("t", "1.5").other_time("t", "0.5");
    let ran = project
        .run("")
        .exits(1)
        .has(ID, "fail workload", "slower than stable, saw kernel.gemm: ratio 1.500")
        .says(r#""baseline": {"#);
    assert_eq!(measured(&ran, "speed.ratio"), 1.0);
    assert_eq!(measured(&ran, "speed.kernel.gemm.ratio"), 1.5);
    assert_eq!(measured(&ran, "speed.rounds"), 6.0);
}

#[test]
fn a_replay_can_change_the_limit_but_not_the_baseline() {
    let project = timed().gemm_time("t", "1.5");
    project.run("").exits(1);
    project.set_key("probes/p/baseline/max_slowdown", "60%");
    replay(&project).exits(0);
    project.set_key("targets/stable/env/OTHER_TIME", 2);
    replay(&project).has(ID, "error unproved", "the baseline's environment differed");
    project.set_key("probes/p/baseline/target", "t");
    replay(&project).exits(4).says("stable/p");
}

#[test]
fn a_replay_cannot_ask_for_more_rounds_than_were_run() {
    let project = timed();
    project.run("").exits(0);
    project.set_key("probes/p/baseline/rounds/min", 10);
    replay(&project).has(ID, "error unproved", "that run took 6 rounds");
}

#[test]
fn a_baseline_that_breaks_its_own_bound_on_time_gives_no_time() {
    let project = timed().gemm_time("stable", "5");
    project.set_key("probes/p/expect/kernels/gemm/median/max", "300us");
    project.run("--shard 1/2").exits(4).has(ID, "error unproved", "it fails `kernel.gemm`");
}

#[test]
fn a_kernel_that_the_suite_lets_one_target_rename_is_still_timed() {
    timed()
        .gemm_time("t", "5")
        .edit_trace("t", RENAME_THE_GEMM)
        .with("probes/p/per_target/t/xfail/kernel.gemm", "it was renamed")
        .run("")
        .has(ID, "fail workload", "the region: ratio 3.000")
        .has(ID, "fail workload", "only one target ran them: gemm");
}

#[test]
fn noise_that_outlasts_the_rounds_is_unproved() {
    let project = timed().gemm_times("t", &[1.0, 0.7, 1.4]).with("probes/p/baseline/rounds/max", 8);
    let ran = project.run("").exits(4).has(ID, "error unproved", "too noisy to tell");
    assert_eq!(measured(&ran, "speed.rounds"), 8.0);
}

#[test]
fn one_slow_round_takes_more_rounds_and_then_passes() {
    let mut times = [1.0; 16];
    times[4] = 1.3;
    let ran = timed().gemm_times("t", &times).run("").exits(0);
    assert_eq!(measured(&ran, "speed.rounds"), 10.0);
}

#[test]
fn each_side_runs_in_what_its_own_target_prepared() {
    timed()
        .with("targets/t/prepare/run", json!(["sh", "-c", "echo 2 >time"]))
        .with("targets/stable/prepare/run", json!(["sh", "-c", "echo 1 >time"]))
        .gemm_time_from("t", "cat $OLDPWD/time")
        .gemm_time_from("stable", "cat $OLDPWD/time")
        .run("")
        .exits(1)
        .has(ID, "fail workload", "kernel.gemm: ratio 2.000");
}

#[test]
fn rounds_can_be_fixed() {
    let project = timed().with("probes/p/baseline/rounds", 7);
    assert_eq!(measured(&project.run("").exits(0), "speed.rounds"), 7.0);
    project.set_key("probes/p/baseline/rounds", 8);
    replay(&project).exits(4).says("that run took 7 rounds");
}

#[test]
fn a_baseline_that_fails_is_no_fault_of_the_target() {
    for (project, why) in [
        (
            timed().workload("stable", "exit 7"),
            "the baseline stable/p gave no time in baseline-round-1/",
        ),
        (timed().edit_trace("stable", DROP_A_ROW), "rows were lost"),
        (timed().edit_trace("stable", "rm */*marker*"), "no kernel ran inside"),
        (timed().env("stable", "BROKEN_PROFILER", "gone"), "the baseline stable/p could not run"),
    ] {
        project.run("").has(ID, "error unproved", why);
    }
}

#[test]
fn a_baseline_that_fails_a_kernel_check_gives_no_time_unless_that_is_a_known_failure() {
    let project = timed().edit_trace("stable", RENAME_THE_GEMM);
    project.run("--shard 1/2").exits(4).has(ID, "error unproved", "it fails `kernel.gemm`");
    project.set_key("probes/p/per_target/stable/xfail/kernel.gemm", "renamed");
    project.run("").exits(0);
}

#[test]
fn a_baseline_that_is_not_selected_is_an_error() {
    let ran = timed().run("--only 't/*'").exits(4);
    ran.has(ID, "error unproved", "the baseline stable/p was not selected");
}

#[test]
fn a_baseline_that_is_skipped_is_an_error() {
    let project = timed().with("probes/p/per_target/stable/skip", "too old");
    project.run("").exits(4).has(ID, "error unproved", "is skipped: too old");
}

#[test]
fn a_round_may_lose_a_process_only_if_that_is_accepted() {
    let project = timed().edit_trace("t", LOSE_A_PROCESS);
    project.run("").has(ID, "error workload", "process 999");
    project.set_key("probes/p/accept_lost", "a helper");
    project.run("").exits(0);
}

#[test]
fn a_round_may_not_lose_a_row_even_if_lost_processes_are_accepted() {
    let project = timed().edit_trace("t", DROP_A_ROW).with("probes/p/accept_lost", "a helper");
    project.run("").has(ID, "error workload", "rows were lost");
}

#[test]
fn a_target_that_fails_at_first_is_not_timed() {
    timed().workload("t", "exit 7").run("").exits(1).has(ID, "error workload", "blocked by exit");
}

#[test]
fn a_target_that_fails_in_a_later_round_is_not_timed_as_fast() {
    timed()
        .workload("t", "echo >>$LOG; test $(wc -l <$LOG) != 7")
        .run("")
        .exits(1)
        .has(ID, "error workload", "the workload gave no time in round-6/")
        .has("t/p/exit", "pass", "");
}

#[test]
fn a_kernel_that_runs_in_only_some_rounds_is_unproved() {
    let rename_once = format!("echo >>$LOG; test $(wc -l <$LOG) != 4 || {RENAME_THE_GEMM}");
    timed()
        .edit_trace("t", &rename_once)
        .with("probes/p/expect/kernels/gemm/inside", json!({ "max": 1 }))
        .run("")
        .exits(4)
        .has(ID, "error unproved", "ran in only some rounds");
}

#[test]
fn a_shard_a_rerun_and_a_repro_each_bring_the_baseline() {
    let project = timed().gemm_time("t", "2");
    let shard =
        project.run_to("../aside/s1", "run --shard 1/2").exits(1).has(ID, "fail workload", "ratio");
    assert!(shard.checks().iter().all(|check| check["id"] != "stable/p/exit"));
    assert_eq!(project.run_to("again", "replay ../aside/s1").verdicts(), shard.verdicts());
    project.run_to("../aside/s2", "run --shard 2/2").exits(0);
    let merged = project.run_to("merged", "merge ../aside/s1 ../aside/s2");
    assert_eq!(merged.red(), [ID]);
    assert_eq!(project.run_to("again", "replay merged").verdicts(), merged.verdicts());

    assert_eq!(project.run("--rerun-failed merged").exits(1).red(), [ID]);
    project.run_to("again", "repro merged t/p --yes").exits(1).has(ID, "fail workload", "ratio");
}

#[test]
fn an_emulated_target_leaves_speed_out() {
    let project = timed().with("targets/t/emulated", true);
    assert_eq!(project.run("").exits(0).run["left_out"][0]["id"], ID);
    lacks(&project.sh("ls out/t/p"), "round");
}

#[test]
fn a_plan_for_recordings_leaves_speed_out() {
    timed().probegate("plan --recorded").says("left out: t/p/speed");
}

#[test]
fn a_baseline_that_could_not_be_fair_is_refused() {
    for (key, value, problem) in [
        ("probes/p/baseline/max_slowdown", json!(5), "`5` is not a percentage with its unit"),
        ("probes/p/baseline/max_slowdown", json!("0%"), "allow more"),
        ("probes/p/baseline/rounds", json!(5), "`rounds` goes from 6"),
        ("probes/p/baseline/rounds/max", json!(61), "`rounds` goes from 6"),
        ("probes/p/baseline/target", json!("stabel"), "did you mean"),
        ("probes/p/counters/pmc", json!(["SQ_WAVES"]), "`counters` distorts"),
        ("probes/p/thread_trace", json!({}), "`thread_trace` distorts"),
        ("targets/stable/emulated", json!(true), "an emulated target's times"),
        ("targets/stable/gpu/count", json!(2), "the same GPUs"),
        ("targets/stable/gpu/arch", json!("gfx950"), "the same GPUs"),
    ] {
        timed().with(key, value).probegate("plan").exits(2).says(problem).says("probegate.yaml:");
    }
}

#[test]
fn each_architecture_is_timed_against_its_own_baseline() {
    let project = timed().with("gpu/arch", json!(["gfx942", "gfx950"]));
    let ran =
        project.run("--arch gfx942").exits(0).has("t+gfx942/p/speed", "pass", "of stable+gfx942");
    assert!(ran.checks().iter().all(|check| check["id"] != "stable+gfx942/p/speed"));
}

#[test]
#[ignore = "needs Docker"]
fn rounds_run_in_fresh_containers_of_both_targets() {
    let project = Timed::on(Place::Docker)
        .gemm_time("t", "1.2")
        .workload("t", "mkdir /once")
        .workload("stable", "echo stable");
    project.run("").exits(1).has(ID, "fail workload", "the region: ratio 1.100");
    has(&project.read("out/t/p/baseline-round-6/stdout.log"), "stable");
}

#[test]
fn every_round_must_run_the_kernels_that_the_suite_requires() {
    // From its second round on, one side runs another kernel in the GEMM's place.
    let rename_later = format!("echo >>$LOG; [ $(wc -l <$LOG) -lt 5 ] || {RENAME_THE_GEMM}");
    let by_count = json!({ "match": "Cijk_", "inside": 1 });
    let by_time = json!({ "match": "Cijk_", "median": { "max": "1s" } });
    for gemm in [by_count, by_time] {
        for (target, code, result) in [("t", 1, "error workload"), ("stable", 4, "error unproved")]
        {
            timed()
                .edit_trace(target, &rename_later)
                .with("probes/p/expect/kernels/gemm", gemm.clone())
                .run("")
                .exits(code)
                .has(ID, result, "round-2/: it fails `kernel.gemm`");
        }
    }
}
