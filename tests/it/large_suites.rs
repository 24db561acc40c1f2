//! `targets`, `tags`, `exclude`, the summary of a plan, and the container keys that large projects use.

use crate::support::{Outcome, Place, Project, images, lacks, repo};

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
fn tags_select_a_partial_run_that_doctor_and_replay_understand() {
    let project = project();
    assert_eq!(
        jobs(project.probegate("plan --format json --skip-tag pr")),
        ["a/nightly", "b/nightly"]
    );
    assert_eq!(jobs(project.probegate("plan --format json --tag pr --skip-tag cpu")).len(), 3);
    let ran = project.run("--tag cpu").exits(0).says("[partial]").says("only jobs tagged cpu");
    assert_eq!(project.run_to("again", "replay out").verdicts(), ran.verdicts());
    project.probegate("doctor").exits(3);
    project.probegate("doctor --tag cpu").exits(0);
    project.run("--tag cpu --skip-tag pr").exits(4).says("the tags leave no job");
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
fn a_privileged_job_is_held_to_its_own_gpus() {
    let gates = "gates: { gpu: { run: [x], gpu: { count: 1 }, unproven: why }, cpu: { run: [x], unproven: why } }";
    let project = Project::with_target(Place::Host, "container: { privileged: true }", gates);
    project.edit("probegate.yaml", "host: true", "image: any");
    // The container sees this GPU though we do not, so our second is its third.
    project.sh("rm ../aside/sysroot/dev/dri/renderD128");
    project.probegate("plan --gpus 1 --only t/gpu").exits(0).says("--env ROCR_VISIBLE_DEVICES=2 ");
    project.probegate("plan --only t/cpu").exits(0).says("--env ROCR_VISIBLE_DEVICES=-1 ");
}

#[test]
#[ignore = "needs Docker"]
fn a_job_gets_its_groups_and_its_limit_on_processes() {
    let script = "id -G; cat /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max; true";
    let expect = "output: { matches: ['4321', { regex: '^77$' }] }";
    let gate = format!("gates: {{ g: {{ run: [sh, -c, '{script}'], expect: {{ {expect} }} }} }}");
    let project = Project::with_target(
        Place::Docker,
        "container: { pids_limit: 77, group_add: [4321] }",
        &gate,
    );
    project.run("").exits(0);
    project.probegate("repro out t/g").exits(2).says("the group 4321");
}

#[test]
#[ignore = "needs Docker"]
fn a_build_gets_the_network_that_it_names() {
    let project = Project::plain("gates: { g: { run: ['true'], unproven: why } }");
    let ours = std::fs::read_link("/proc/self/ns/net").unwrap();
    let step = format!(
        "RUN test \"$(readlink /proc/self/ns/net)\" = '{}' # {}",
        ours.display(),
        project.dir.display()
    );
    project.write("Dockerfile", format!("FROM {}\n{step}\n", *images::ROCM));
    project.edit("probegate.yaml", "host: true", "build: { network: none }");
    project.run("").exits(1).has("t/setup/image", "error workload", "");
    project.edit("probegate.yaml", "none", "host");
    project.run("").exits(0);
}

#[test]
fn a_rerun_of_failures_keeps_to_targets_and_tags_and_is_partial() {
    let project = Project::plain(
        "gates:
  red: { targets: [t], tags: [pr], run: ['false'], unproven: a test }
  nightly: { tags: [nightly], matrix: { n: [1, 2] }, exclude: [{ n: 2 }], run: ['false', '${{ matrix.n }}'], unproven: a test }",
    );
    project.edit("probegate.yaml", "t: { host: true }", "t: { host: true }, u: { host: true }");
    project.run("").exits(1);
    let again =
        project.run_to("again", "run --rerun-failed out --tag pr").exits(1).says("[partial]");
    assert_eq!(again.red(), ["t/red/exit"]);
}
