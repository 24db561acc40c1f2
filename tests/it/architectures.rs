//! A suite with a list of architectures, and the shards of such a suite.

use serde_json::{Value, json};

use crate::expansion::planned;
use crate::support::{Project, lacks};

fn suite(text: &str) -> Project {
    let project = Project::new();
    project.write("probegate.yaml", format!("version: 1\n{text}"));
    project
}

const TWO_ARCHS: &str = "gpu: { arch: [gfx942, gfx950] }
targets: { t: { host: true }, old: { host: true, gpu: { arch: gfx942 } } }
gates:
  a: { run: [echo, '${{ gpu.arch }}'], gpu: {}, expect: { output: { matches: [gfx9] } } }
  lint: { run: ['true'], unproven: why, per_target: { t: { skip: everywhere }, t+gfx950: { skip: here } } }
  new: { run: ['true'], gpu: { arch: gfx950 }, unproven: why }
";

#[test]
fn a_list_of_architectures_gives_each_target_once_for_each() {
    let project = suite(TWO_ARCHS);
    assert_eq!(
        planned(&project, "--arch gfx942"),
        ["t+gfx942/a", "t+gfx942/lint", "old/a", "old/lint"]
    );
    assert_eq!(
        planned(&project, "--only 't/{a,new}'"),
        ["t+gfx942/a", "t+gfx950/a", "t+gfx950/new"]
    );
}

#[test]
fn a_setting_for_one_architecture_wins_over_that_for_its_target() {
    let project = suite(TWO_ARCHS);
    project
        .probegate("plan --only t+gfx950/* --image t=all")
        .says("skipped: here")
        .says("image=all\n");
    project
        .probegate("plan --only t+gfx942/* --image t=all --image t+gfx942=own")
        .says("skipped: everywhere")
        .says("image=own\n");
}

#[test]
fn an_architecture_that_the_suite_lacks_is_refused() {
    let project = suite(TWO_ARCHS);
    project.probegate("plan --arch gfx940").exits(2).says("gfx942");
}

#[test]
fn a_job_of_another_architecture_cannot_be_selected() {
    let project = suite(TWO_ARCHS);
    project.probegate("plan --arch gfx942 --only t/new").exits(4);
}

#[test]
fn each_shard_of_a_github_matrix_has_one_architecture() {
    let project = suite(TWO_ARCHS);
    for count in 2..=9 {
        let matrix =
            project.probegate(&format!("plan --format github --shards {count}")).exits(0).json();
        let mut jobs = 0;
        for entry in matrix["include"].as_array().unwrap() {
            let plan = project
                .probegate(&format!(
                    "plan --format json --shard {}",
                    entry["shard"].as_str().unwrap()
                ))
                .json();
            let own: Vec<&Value> = plan["jobs"].as_array().unwrap().iter().collect();
            assert!(own.iter().all(|job| job["arch"] == entry["arch"]), "{entry} {plan}");
            jobs +=
                own.iter().filter(|job| !job["id"].as_str().unwrap().ends_with("/setup")).count();
        }
        assert_eq!(jobs, 7);
    }
    project.probegate("plan --format github --shards 1").exits(2).says("raise --shards");
    let one = project.probegate("plan --format github --arch gfx950").json();
    let entry = json!({ "shard": "3/3", "index": 3, "arch": "gfx950", "image": null });
    assert_eq!(one["include"], json!([entry]));
}

#[test]
fn one_shard_has_every_architecture() {
    let project = suite(TWO_ARCHS);
    assert_eq!(planned(&project, "--shard 1/1"), planned(&project, ""));
}

#[test]
fn merge_joins_the_architectures_and_misses_none() {
    let project = suite(TWO_ARCHS);
    for (arch, out, flags) in
        [("gfx942", "a1", "--shard 1/3"), ("gfx942", "a2", "--shard 2/3"), ("gfx950", "b", "")]
    {
        project.machine(&[(arch, 1)]);
        project
            .run_to(&format!("../{out}"), &format!("run --arch {arch} {flags}"))
            .exits(0)
            .says("[partial]");
    }
    lacks(&project.run_to("../all", "merge ../a1 ../a2 ../b").exits(0).said(), "[partial]");
    project.run_to("../all", "merge ../a1 ../a2").exits(4).says("missing architectures: gfx950");
    project.run_to("../all", "merge ../a1 ../b").exits(4).says("missing shards of gfx942: 2/3");
    project.run_to("../all", "merge ../a1 ../a2 ../b ../b").exits(4).says("is repeated");
}
