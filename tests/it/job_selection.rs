//! Which jobs a run has: `targets`, `tags`, `exclude` and `--rerun-failed`.

use crate::support::{Outcome, Project, has, lacks, repo};

const SUITE: &str = "version: 1
gpu: { arch: gfx942 }
targets: { a: { host: true }, b: { host: true } }
x-gate: &gate { run: ['true'], unproven: why }
gates:
  lint: { <<: *gate, targets: [a], tags: [pr, cpu] }
  ops:
    <<: *gate
    targets: [b]
    tags: [pr]
    gpu: { count: 1 }
    matrix: { dtype: [fp16, fp8], n: [1, 8] }
    exclude: [{ dtype: fp8, n: 1 }]
    run: [echo, '${{ matrix.dtype }} ${{ matrix.n }}']
  nightly: { <<: *gate }
";

fn project() -> Project {
    let project = Project::new();
    project.write("probegate.yaml", SUITE);
    project.machine(&[]);
    project
}

fn jobs(plan: Outcome) -> Vec<String> {
    let plan = plan.exits(0).json();
    let ids = plan["jobs"].as_array().unwrap().iter().map(|job| job["id"].as_str().unwrap());
    ids.filter(|id| !id.ends_with("/setup")).map(str::to_owned).collect()
}

#[test]
fn a_job_exists_only_on_its_targets_and_without_what_it_excludes() {
    assert_eq!(
        jobs(project().probegate("plan --format json")),
        ["a/lint", "a/nightly", "b/ops+fp16+1", "b/ops+fp16+8", "b/ops+fp8+8", "b/nightly"]
    );
}

#[test]
fn tags_select_the_jobs_of_a_plan() {
    let project = project();
    assert_eq!(
        jobs(project.probegate("plan --format json --skip-tag pr")),
        ["a/nightly", "b/nightly"]
    );
    assert_eq!(jobs(project.probegate("plan --format json --tag pr --skip-tag cpu")).len(), 3);
}

#[test]
fn a_run_by_tag_is_partial_and_replays_alike() {
    let project = project();
    let ran = project.run("--tag cpu").exits(0).says("[partial]").says("only jobs tagged cpu");
    assert_eq!(project.run_to("again", "replay out").verdicts(), ran.verdicts());
}

#[test]
fn doctor_checks_only_what_the_tagged_jobs_need() {
    let project = project();
    project.probegate("doctor").exits(3);
    project.probegate("doctor --tag cpu").exits(0);
}

#[test]
fn tags_that_leave_no_job_are_red() {
    let project = project();
    project.run("--tag cpu --skip-tag pr").exits(4).says("the tags leave no job");
}

#[test]
fn an_unknown_tag_is_refused() {
    let project = project();
    for command in ["plan --tag cpus", "doctor --skip-tag cpus"] {
        project.probegate(command).exits(2).says("no job has the tag `cpus`").says("`cpu`");
    }
}

#[test]
fn shards_that_ran_by_tag_never_merge_into_a_whole_run() {
    let project = project();
    project.machine(&[("gfx942", 1)]);
    project.run_to("../1", "run --shard 1/2 --tag pr").exits(0);
    project.run_to("../2", "run --shard 2/2 --tag pr").exits(0);
    project.run_to("../whole-2", "run --shard 2/2").exits(0);
    project.run_to("../merged", "merge ../1 ../2").exits(0).says("[partial]");
    project.run_to("../mixed", "merge ../whole-2 ../1").exits(4).says("another selection");
}

#[test]
fn a_mistake_in_these_keys_names_its_line() {
    for (from, to, line, problem) in [
        ("targets: [a]", "targets: [c]", 6, "there is no target `c`"),
        ("targets: [a]", "targets: []", 6, "no target"),
        ("tags: [pr]", "tags: ['p r']", 10, "a tag has"),
        ("dtype: fp8, n: 1", "dtype: fp4", 13, "matches no job"),
        ("dtype: fp8, n: 1", "type: fp8", 13, "no key `type`"),
        ("{ dtype: fp8, n: 1 }", "{ n: 1 }, { n: 8 }", 13, "leaves the matrix no job"),
        ("tags: [pr, cpu]", "exclude: [{ n: 1 }]", 6, "needs a `matrix`"),
        ("tags: [pr, cpu]", "per_target: { b: { skip: why } }", 6, "does not run on `b`"),
        ("tags: [pr, cpu]", "flaky: { 'junit.*': why }", 6, "add `expect.junit`"),
    ] {
        let project = project();
        project.edit("probegate.yaml", from, to);
        project.probegate("plan").exits(2).says(problem).says(&format!("probegate.yaml:{line}:"));
    }
}

#[test]
fn mori_plans_as_its_96_jobs_on_one_screen() {
    let project = Project::new();
    project.sh(&format!("cp '{}' .", repo("examples/mori/probegate.yaml").display()));
    assert_eq!(jobs(project.probegate("plan --format json")).len(), 96);
    let summary = project.probegate("plan").exits(0).says("shmem-bench (24)").stdout;
    assert!(summary.lines().count() < 15, "{summary}");
    lacks(&summary, "skipped");
    let full =
        project.probegate("plan --full").exits(0).says("--privileged").says("--pids-limit -1");
    full.says("docker build").says("--network host").says("intra/py+io");
}

#[test]
fn a_rerun_of_failures_can_be_narrowed_by_a_tag() {
    let project = Project::plain(
        "gates:
  red: { targets: [t], tags: [pr], run: ['false'], unproven: a test }
  nightly: { tags: [nightly], matrix: { n: [1, 2] }, exclude: [{ n: 2 }], run: ['false', '${{ matrix.n }}'], unproven: a test }",
    );
    project.set_key("targets/u/host", true);
    project.run("").exits(1);
    let again =
        project.run_to("again", "run --rerun-failed out --tag pr").exits(1).says("[partial]");
    assert_eq!(again.red(), ["t/red/exit"]);
}

#[test]
fn rerun_failed_runs_only_the_red_jobs_and_says_that_it_is_partial() {
    let project = Project::plain(
        "gates: { a: { run: ['true'], unproven: why }, b: { run: [cat, fixed], unproven: why } }",
    );
    project.run("").exits(1);
    project.write("fixed", "");
    let rerun = project.run("--rerun-failed out").exits(0).says("[partial]");
    assert!(rerun.checks().iter().all(|check| check["id"].as_str().unwrap().starts_with("t/b/")));
    for report in ["junit.xml", "run.json", "summary.md", "report.html"] {
        has(&project.read(&format!("out/{report}")), "partial: only 1 job");
    }
    project.run("--rerun-failed out").exits(4).says("nothing selected: no such job was red");
    project.remove_key("gates/b");
    project.run("--rerun-failed out.1").exits(2).says("t/b was red");
}
