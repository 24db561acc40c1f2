//! `baseline`, and the check `speed`.

use crate::support::{Outcome, Place, Project, has, lacks, utf8};

const ID: &str = "t/p/speed";

fn timed(own: &str, stable: &str) -> Project {
    Project::timed(Place::Host, own, stable)
}

fn measured(ran: &Outcome, name: &str) -> f64 {
    let job = ran.run["jobs"].as_array().unwrap().iter().find(|job| job["id"] == "t/p").unwrap();
    job["measurements"][name].as_f64().unwrap()
}

/// A variable that has the GEMM take each of these times in turn.
fn in_turn(project: &Project, times: &str) {
    project.write("../aside/times", times.replace(' ', "\n") + "\n");
    let file = project.aside.join("times");
    let rotate =
        format!("head -1 {0}; {{ tail -n +2 {0}; head -1 {0}; }} >next; mv next {0}", utf8(&file));
    project.edit("probegate.yaml", "IN_TURN", &format!("GEMM: '{rotate}'"));
}

#[test]
fn equal_targets_take_turns_on_one_gpu_and_pass_in_six_rounds() {
    let project = timed(
        "WORK: echo t $ROCR_VISIBLE_DEVICES >>$LOG",
        "WORK: echo s $ROCR_VISIBLE_DEVICES >>$LOG",
    );
    project.edit(
        "probegate.yaml",
        "CAPTURE:",
        &format!("LOG: {}, CAPTURE:", utf8(&project.aside.join("log"))),
    );
    let seen = "ratio 1.000 (interval 1.000 to 1.000), 200 us against 200 us, in 6 rounds; \
                the smallest slowdown that this run could have caught is 5.0%";
    let ran = project.run("--gpus 3").exits(0).has(ID, "pass", seen).has(
        ID,
        "pass",
        "kernel.gemm: ratio",
    );
    has(ran.check(ID)["control"].as_str().unwrap(), "scaled to 10% slower");
    assert!(ran.checks().iter().all(|check| check["id"] != "stable/p/speed"));
    let order = project.read("../aside/log").replace(" 3\n", "");
    has(&order, "tsttssttsstts");
    assert_eq!(order.len(), 14);
    assert_eq!(project.run_to("again", "replay out").verdicts(), ran.verdicts());
    assert_eq!(project.read("again/report.html").matches("<title>round ").count(), 24);
    project.probegate("plan").says("baseline-round-1");
}

#[test]
fn a_slower_kernel_fails_even_where_the_region_as_a_whole_does_not() {
    let project = timed("GEMM: echo 1.5, OTHER: 0.5", "");
    let ran = project
        .run("")
        .exits(1)
        .has(ID, "fail workload", "slower than stable, saw kernel.gemm: ratio 1.500")
        .says("baseline: {");
    assert_eq!(
        [
            measured(&ran, "speed.ratio"),
            measured(&ran, "speed.kernel.gemm.ratio"),
            measured(&ran, "speed.rounds")
        ],
        [1.0, 1.5, 6.0]
    );
    project.edit("probegate.yaml", "5%", "60%");
    project.run_to("again", "replay out --suite probegate.yaml").exits(0);
    project.edit("probegate.yaml", "env: {  }", "env: { OTHER: 2 }");
    project.run_to("again", "replay out --suite probegate.yaml").has(
        ID,
        "error unproved",
        "the baseline's environment differed",
    );
    project.edit("probegate.yaml", "target: stable", "target: t");
    project.run_to("again", "replay out --suite probegate.yaml").exits(4).says("stable/p");
}

#[test]
fn a_kernel_that_the_suite_lets_one_target_rename_is_still_timed() {
    let project = timed("GEMM: echo 5, THEN: sed -i s/Cijk_/Renamed_/ */*kernel_trace.csv", "");
    let excuse = "    per_target: { t: { xfail: { kernel.gemm: it was renamed } } }\n    region:";
    project.edit("probegate.yaml", "    region:", excuse);
    project.run("").has(ID, "fail workload", "the region: ratio 3.000").has(
        ID,
        "fail workload",
        "only one target ran them: gemm",
    );
}

#[test]
fn noise_takes_more_rounds_and_is_then_unproved() {
    let project = timed("IN_TURN", "");
    in_turn(&project, "1 0.7 1.4");
    project.edit("probegate.yaml", "5% }", "5%, rounds: { max: 8 } }");
    let ran = project.run("").exits(4).has(ID, "error unproved", "too noisy to tell");
    assert_eq!(measured(&ran, "speed.rounds"), 8.0);

    let project = timed("IN_TURN", "");
    in_turn(&project, "1 1 1 1 1.3 1 1 1 1 1 1 1 1 1 1 1");
    assert_eq!(measured(&project.run("").exits(0), "speed.rounds"), 10.0);
}

#[test]
fn each_side_runs_in_what_its_own_target_prepared() {
    let project = timed("", "");
    project.edit("probegate.yaml", "GEMM: echo 1", "GEMM: cat $OLDPWD/time");
    project.edit("probegate.yaml", "{ t: {", "{ t: { prepare: { run: [sh, -c, 'echo 2 >time'] },");
    project.edit(
        "probegate.yaml",
        "stable: {",
        "stable: { prepare: { run: [sh, -c, 'echo 1 >time'] },",
    );
    project.run("").exits(1).has(ID, "fail workload", "kernel.gemm: ratio 2.000");
}

#[test]
fn rounds_can_be_fixed() {
    let project = timed("", "");
    project.edit("probegate.yaml", "5% }", "5%, rounds: 7 }");
    assert_eq!(measured(&project.run("").exits(0), "speed.rounds"), 7.0);
    project.edit("probegate.yaml", "rounds: 7", "rounds: 8");
    project
        .run_to("again", "replay out --suite probegate.yaml")
        .exits(4)
        .says("that run took 7 rounds");
}

#[test]
fn a_baseline_that_fails_or_is_not_selected_is_an_error_and_no_fault_of_the_target() {
    timed("", "WORK: exit 7").run("").has(
        ID,
        "error unproved",
        "the baseline stable/p gave no time in baseline-round-1/",
    );
    timed("", "THEN: sed -i 2d */*kernel_trace.csv").run("").has(
        ID,
        "error unproved",
        "rows were lost",
    );
    timed("", "THEN: rm */*marker*").run("").has(ID, "error unproved", "no kernel ran inside");
    let other_work = timed("", "THEN: sed -i s/Cijk_/Other_/ */*kernel_trace.csv");
    other_work.run("--shard 1/2").exits(4).has(ID, "error unproved", "it fails `kernel.gemm`");
    other_work.edit(
        "probegate.yaml",
        "    region:",
        "    per_target: { stable: { xfail: { kernel.gemm: renamed } } }\n    region:",
    );
    other_work.run("").exits(0);
    timed("", "BROKEN_PROFILER: gone").run("").has(
        ID,
        "error unproved",
        "the baseline stable/p could not run",
    );
    let project = timed("", "");
    project.run("--only 't/*'").exits(4).has(
        ID,
        "error unproved",
        "the baseline stable/p was not selected",
    );
    project.edit(
        "probegate.yaml",
        "    region:",
        "    per_target: { stable: { skip: too old } }\n    region:",
    );
    project.run("").exits(4).has(ID, "error unproved", "is skipped: too old");
}

#[test]
fn a_round_may_lose_a_process_only_if_that_is_accepted_and_never_a_row() {
    let lost = "THEN: 'echo started >${AMD_LOG_LEVEL_FILE}_999'";
    let accept = |project: Project| {
        project.edit("probegate.yaml", "    region:", "    accept_lost: a helper\n    region:");
        project.run("")
    };
    timed(lost, "").run("").has(ID, "error workload", "process 999");
    accept(timed(lost, "")).exits(0);
    accept(timed("THEN: sed -i 2d */*kernel_trace.csv", "")).has(
        ID,
        "error workload",
        "rows were lost",
    );
}

#[test]
fn a_target_that_fails_at_first_or_in_a_later_round_is_never_timed_as_fast() {
    timed("WORK: exit 7", "").run("").exits(1).has(ID, "error workload", "blocked by exit");
    let project = timed("WORK: 'echo >>$LOG; test $(wc -l <$LOG) != 7'", "");
    project.edit(
        "probegate.yaml",
        "CAPTURE:",
        &format!("LOG: {}, CAPTURE:", utf8(&project.aside.join("log"))),
    );
    project
        .run("")
        .exits(1)
        .has(ID, "error workload", "the workload gave no time in round-6/")
        .has("t/p/exit", "pass", "");

    let project = timed(
        "THEN: 'echo >>$LOG; test $(wc -l <$LOG) != 4 || sed -i s/Cijk_/Other_/ */*kernel_trace.csv'",
        "",
    );
    project.edit(
        "probegate.yaml",
        "CAPTURE:",
        &format!("LOG: {}, CAPTURE:", utf8(&project.aside.join("log"))),
    );
    project.edit("probegate.yaml", "inside: 1", "inside: { max: 1 }");
    project.run("").exits(4).has(ID, "error unproved", "ran in only some rounds");
}

#[test]
fn a_shard_a_rerun_and_a_repro_each_bring_the_baseline() {
    let project = timed("GEMM: echo 2", "");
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
fn recordings_and_emulators_leave_speed_out() {
    let project = timed("", "");
    project.edit("probegate.yaml", "host: true", "host: true, emulated: true");
    assert_eq!(project.run("").exits(0).run["left_out"][0]["id"], ID);
    lacks(&project.sh("ls out/t/p"), "round");
    project.probegate("plan --recorded").says("left out: t/p/speed");
}

#[test]
fn a_baseline_that_could_not_be_fair_is_refused() {
    for (from, to, problem) in [
        ("5%", "5", "`5` is not a percentage with its unit"),
        ("5%", "0%", "allow more"),
        ("5% }", "5%, rounds: 5 }", "`rounds` goes from 6"),
        ("5% }", "5%, rounds: { max: 61 } }", "`rounds` goes from 6"),
        ("target: stable", "target: stabel", "did you mean"),
        ("    region:", "    counters: { pmc: [SQ_WAVES] }\n    region:", "`counters` distorts"),
        ("    region:", "    thread_trace: {}\n    region:", "`thread_trace` distorts"),
        ("stable: {", "stable: { emulated: true,", "an emulated target's times"),
        ("stable: {", "stable: { gpu: { count: 2 },", "the same GPUs"),
        ("stable: {", "stable: { gpu: { arch: gfx950 },", "the same GPUs"),
    ] {
        let project = timed("", "");
        project.edit("probegate.yaml", from, to);
        project.probegate("plan").exits(2).says(problem).says("probegate.yaml:");
    }
}

#[test]
fn each_architecture_is_timed_against_its_own_baseline() {
    let project = timed("", "");
    project.edit("probegate.yaml", "arch: gfx942", "arch: [gfx942, gfx950]");
    let ran =
        project.run("--arch gfx942").exits(0).has("t+gfx942/p/speed", "pass", "of stable+gfx942");
    assert!(ran.checks().iter().all(|check| check["id"] != "stable+gfx942/p/speed"));
}

#[test]
#[ignore = "needs Docker"]
fn rounds_run_in_fresh_containers_of_both_targets() {
    let project =
        Project::timed(Place::Docker, "GEMM: echo 1.2, WORK: mkdir /once", "WORK: echo stable");
    project.run("").exits(1).has(ID, "fail workload", "the region: ratio 1.100");
    has(&project.read("out/t/p/baseline-round-6/stdout.log"), "stable");
}

#[test]
fn every_round_must_run_the_kernels_that_the_suite_requires() {
    // From its second round on, one side runs another kernel in the GEMM's place.
    let lazy = "THEN: 'echo >>$LOG; [ $(wc -l <$LOG) -lt 5 ] || sed -i s/Cijk_/cached_/ */*kernel_trace.csv'";
    for bound in ["inside: 1", "median: { max: 1s }"] {
        for (project, code, cause) in
            [(timed(lazy, ""), 1, "error workload"), (timed("", lazy), 4, "error unproved")]
        {
            let log = format!("LOG: {}, CAPTURE:", utf8(&project.aside.join("log")));
            project.edit("probegate.yaml", "CAPTURE:", &log);
            project.edit("probegate.yaml", "inside: 1", bound);
            project.run("").exits(code).has(ID, cause, "round-2/: it fails `kernel.gemm`");
        }
    }
}
