//! Shards merge into the whole run, or into a red one.

use crate::support::images::ROCM;
use crate::support::{MI210, Outcome, Place, Project, lacks, resealed};

fn run_shards(project: &Project, flags: &str, count: usize) -> String {
    let run = |index| {
        project.run_to(&format!("s{index}"), &format!("run {flags} --shard {index}/{count}"));
        format!("s{index} ")
    };
    (1..=count).rev().map(run).collect()
}

fn merge(project: &Project, shards: &str) -> Outcome {
    project.run_to("merged", &format!("merge {shards}"))
}

#[test]
fn any_number_of_shards_merge_into_the_whole_run() {
    let project = Project::built_in();
    project.set_key("probes/disjoint/expect/ranges", 3);
    project.set_key("probes/graph/skip", "why");
    let whole = project.run("--recorded").exits(1);
    for count in [1, 2, 3, 13] {
        let shards = run_shards(&project, "--recorded", count);
        let sums = || project.sh(&format!("find {shards} -type f -exec cksum {{}} +"));
        let before = sums();
        let merged = merge(&project, &shards).exits(1);
        assert_eq!(merged.verdicts(), whole.verdicts());
        assert_eq!(merged.run["partial"], false);
        assert_eq!(sums(), before);
        assert_eq!(project.run_to("again", "replay merged").verdicts(), whole.verdicts());
    }
}

#[test]
fn a_shard_with_no_jobs_is_green_only_if_the_whole_run_has_some() {
    let project = Project::built_in();
    project.run("--recorded --shard 13/13").exits(0).says("this shard has no jobs");
    project.run("--recorded --shard 13/13 --only nothing").exits(4);
}

#[test]
fn a_shard_keeps_the_jobs_of_one_target_together() {
    let project = Project::built_in();
    project.run("--recorded --shard 2/2");
    assert_eq!(project.sh("ls -d out/*/"), "out/rocm-7.2/");
}

/// The built-in suite's recordings, run as the shards `s1` and `s2`, which merge into a green run.
fn in_two_shards() -> Project {
    let project = Project::built_in();
    run_shards(&project, "--recorded", 2);
    merge(&project, "s1 s2").exits(0);
    project
}

#[track_caller]
fn red_merge(project: &Project, shards: &str, said: &str) -> Outcome {
    merge(project, shards).exits(4).has("probegate/run/shards", "error unproved", said)
}

#[test]
fn a_merge_with_a_missing_shard_is_red() {
    let project = in_two_shards();
    red_merge(&project, "s1", "missing shards: 2/2").has(
        "rocm-7.2/graph/scoped",
        "error unproved",
        "not run",
    );
    project.probegate("replay merged").exits(4);
}

#[test]
fn a_merge_with_a_repeated_shard_is_red() {
    let project = in_two_shards();
    red_merge(&project, "s1 s1", "shard 1/2 is repeated")
        .says("missing shards")
        .says("ERROR rocm-7.2/graph");
    red_merge(&project, "s1 s2 s2", "shard 2/2 is repeated");
    project.probegate("replay merged").exits(4);
}

#[test]
fn a_replayed_shard_can_be_merged() {
    let project = in_two_shards();
    project.run_to("again", "replay s2").exits(0);
    merge(&project, "s1 again").exits(0).says("[replay]");
}

#[test]
fn a_merge_with_a_shard_of_another_run_is_red() {
    let project = in_two_shards();
    project.run("--recorded --shard 2/3");
    red_merge(&project, "s1 out", "another number of shards");
    project.run("--recorded --shard 2/2 --only '*/graph'");
    red_merge(&project, "s1 out", "another selection");
    project.write("new.py", "");
    project.run("--recorded --shard 2/2");
    red_merge(&project, "s1 out", "another source");
    project.set_key("probes/matmul/expect/dispatches/max", 5);
    project.run("--recorded --shard 2/2");
    red_merge(&project, "s1 out", "another suite");
}

#[test]
fn of_a_job_that_ran_twice_the_worse_of_each_check_is_kept_with_its_evidence() {
    let mut project = Project::plain(
        "gates: { g: { run: [sh, -c, 'echo $SAY; exit $CODE'], expect: { output: { matches: [fine] } } } }",
    );
    for (out, say, code) in [("good", "fine", "0"), ("mute", "", "0"), ("failed", "fine", "1")] {
        project.set("SAY", say);
        project.set("CODE", code);
        project.run_to(out, "run");
    }
    for shards in ["mute failed", "failed mute"] {
        let merged = merge(&project, shards).exits(1).says("evidence: t/g/ ");
        assert_eq!(merged.red(), ["t/g/exit", "t/g/output", "probegate/run/shards"]);
    }
    merge(&project, "good failed").exits(1).says("evidence: t/g@2/ ");
    merge(&project, "failed good").exits(1).says("evidence: t/g/ ");
}

#[test]
fn a_shard_that_is_not_i_of_n_is_refused() {
    let project = Project::built_in();
    for shard in ["0/2", "3/2", "1/0", "1", "a/b"] {
        project
            .probegate(&format!("run --recorded --shard {shard}"))
            .exits(2)
            .says("I from 1 to N");
    }
}

#[test]
fn a_merge_or_replay_of_bad_input_leaves_no_green_report() {
    let project = Project::built_in();
    run_shards(&project, "--recorded", 2);
    for shards in ["s1 probes", "s1 gone", ""] {
        project.run_to("merged", "merge s1 s2").exits(0);
        project.run_to("merged", &format!("merge {shards}")).exits(2).has(
            "probegate/run/shards",
            "error unproved",
            "not judged",
        );
    }
    project.run_to("merged", "replay s1").exits(0);
    project.run_to("merged", "replay gone").exits(2).says("gone/run.json is missing");
    project.probegate("merge s1 s2 --out s2").exits(2).says("would change the run in s2");
    assert!(!project.dir.join("probegate-out").exists());
}

#[test]
#[ignore = "needs Docker"]
fn shards_that_had_different_images_are_red_and_the_worst_setup_is_kept() {
    let project = Project::on(
        Place::Docker,
        "gates: { a: { run: ['true'], unproven: why }, b: { run: ['true'], unproven: why } }",
    );
    let base = &*ROCM;
    let tag = format!("probegate-test-moving:{}", fastrand::u64(..));
    project.set_key("targets/t/image", tag.as_str());
    project.sh(&format!("docker tag {base} {tag}"));
    project.run_to("s1", "run --shard 1/2").exits(0);
    project.sh(&format!("id=$(docker create -e ROCM_PATH=/opt/rocm-6.4 {base} true); docker commit $id {tag}; docker rm $id"));
    project.run_to("s2", "run --shard 2/2").exits(1);
    project.sh(&format!("docker rmi {tag}"));
    let merged = merge(&project, "s1 s2")
        .exits(1)
        .has("t/setup/rocm", "fail workload", "found 6.4.1")
        .has("t/a/exit", "pass", "");
    let merged = merged.has("probegate/run/shards", "error unproved", "no one image passed");
    lacks(&project.run_to("half", "merge s1").junit, "no one image passed");
    assert_eq!(project.run_to("again", "replay merged").verdicts(), merged.verdicts());
}

#[test]
fn a_shard_asks_only_for_the_gpus_of_its_own_jobs() {
    let gate = |arch: &str| format!("{{ run: ['true'], gpu: {{ {arch} }}, unproven: why }}");
    let jobs = format!(
        "probes: {{ p: {{ run: ['true'], env: {{ CAPTURE: matmul }} }} }}\ngates: {{ a: {}, b: {} }}",
        gate("arch: gfx90a"),
        gate("count: 0")
    );
    let project = Project::on(Place::Host, &jobs);
    project.run_to("../aside/s1", "run --shard 1/3").exits(0);
    project.machine(&[]);
    project.run_to("../aside/s2", "run --shard 2/3").exits(0);
    project.machine(&MI210);
    project.run_to("../aside/s3", "run --shard 3/3").exits(0);
    let merged = project
        .run_to("merged", "merge ../aside/s1 ../aside/s2 ../aside/s3")
        .exits(0)
        .has("t/setup/profiler", "pass", "");
    assert_eq!(project.run_to("again", "replay merged").verdicts(), merged.verdicts());
    project.run_to("merged", "merge ../aside/s2 ../aside/s3").exits(4).has(
        "t/setup/profiler",
        "error unproved",
        "shard that needed it",
    );
}

#[test]
fn shards_must_come_from_one_ci_run_or_start_within_three_days() {
    let mut project = Project::built_in();
    let mut shard = |index: usize, ci_run: &str, started: &str| {
        project.set("GITHUB_RUN_ID", ci_run);
        let folder = format!("../s{index}-{ci_run}-{started}");
        project
            .run_to(&folder, &format!("run --recorded --only '*/matmul' --shard {index}/2"))
            .exits(0);
        let mut run = project.json(&format!("{folder}/run.json"));
        run["ran"]["started"] = format!("2026-03-{started}T02:00:00Z").into();
        project.write(format!("{folder}/run.json"), resealed(run));
        // A replay is no newer than its evidence.
        project.run_to(&format!("r{index}"), &format!("replay {folder}"));
        merge(&project, &format!("r1 r{index}"))
    };
    shard(1, "7", "01");
    shard(2, "7", "20").exits(0);
    shard(2, "8", "01").exits(4).says("from different CI runs");
    shard(2, "", "02").exits(0);
    shard(2, "", "08").exits(4).says("over three days apart");
}

#[test]
fn shards_ran_one_image_only_if_its_digests_or_else_its_ids_agree() {
    let project = Project::plain(
        "gates: { a: { run: ['true'], unproven: why }, b: { run: ['true'], unproven: why } }",
    );
    let jobs = [("../s1", "t/a"), ("../s2", "t/b")];
    project.run_to("../s1", "run --shard 1/2").exits(0);
    project.run_to("../s2", "run --shard 2/2").exits(0);
    for (runtime, name, digests, code) in [
        ("docker", "rocm", [Some("a@1"), Some("b@1")], 0),
        ("docker", "rocm", [Some("a@1"), Some("a@2")], 4),
        ("docker", "rocm", [None, None], 4),
        ("apptainer", "rocm.sif", [None, None], 4),
        // Each machine converts it to a file of its own.
        ("apptainer", "rocm", [None, None], 0),
    ] {
        for ((out, job), digest) in jobs.into_iter().zip(digests) {
            let mut run = project.json(&format!("{out}/run.json"));
            run["selection"]["runtime"] = runtime.into();
            if runtime == "docker" {
                run["selection"].as_object_mut().unwrap().remove("runtime");
            }
            project.write(format!("{out}/run.json"), resealed(run));
            let image = serde_json::json!({ "name": name, "id": job, "digest": digest });
            project.edit_record(out, job, |record| record["image"] = image);
        }
        merge(&project, "../s1 ../s2").exits(code);
    }
}
