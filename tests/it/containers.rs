//! Images and containers, on the real engine.

use serde_json::json;

use crate::support::images::ROCM;
use crate::support::screen::Screen;
use crate::support::{Place, Project, has, lacks, shared};

const PROBE: &str = "probes: { p: { run: [sh, -c, 'touch here \"$HOME/there\" && echo more >>file && id -u'], region: probe_region, env: { CAPTURE: matmul } } }";

/// A project whose target is built from these steps, on top of the test image.
fn built(steps: &str, jobs: &str) -> Project {
    let project = Project::on(Place::Docker, jobs);
    project
        .build_the_image(json!({ "context": "image", "args": { "BASE": *ROCM, "WORD": "a b" } }));
    project.write("image/Dockerfile", format!("ARG BASE\nFROM $BASE\nARG WORD\n{steps}\n"));
    project
}

#[test]
#[ignore = "needs Docker"]
fn the_built_in_probes_pass_on_both_rocm_lines_and_the_record_says_where() {
    let project = Project::built_in_for_the_stand_in();
    let child = project.spawn(&format!(
        "run --out out --only '*/[mqdtg]*' --parallel 2 --image rocm-6.4={0} --image rocm-7.2={0}",
        *ROCM
    ));
    let pid = child.id();
    let run = project
        .finish(child, "out")
        .exits(0)
        .has("rocm-6.4/setup/rocm", "pass", "6.4.1")
        .says("note: sysroot");
    assert_eq!(run.checks().len(), 101);
    assert_eq!(run.run["evidence"], "live");
    assert_eq!(project.containers(pid), [""; 0]);

    let record = project.json("out/rocm-7.2/matmul/job.json");
    assert_eq!(
        record["image"]["id"],
        project.sh(&format!("docker image inspect -f '{{{{.Id}}}}' {}", *ROCM))
    );
    assert_eq!(record["rocm"], "7.2.0");
    assert_eq!(record["profiler"], "1.0.0");
    assert_eq!(record["gpus"][0]["arch"], "gfx942");
    assert_eq!(record["work"]["container"]["shm"], "16g");
    assert_eq!(record["source_digest"], run.run["source_digest"]);
}

#[test]
#[ignore = "needs Docker"]
fn a_build_gets_its_arguments_and_honours_dockerignore() {
    let project = built(
        "COPY . /context\nRUN echo \"$WORD\" >/context/word",
        "gates: { g: { run: [sh, -c, 'cd /context; cat word; find . -type f | sort'], unproven: why } }",
    );
    project.sh("cd image && mkdir docs && touch a.md KEEP.md docs/b.md && printf '*.md\\n!KEEP.md\\nDockerfile\\n' >.dockerignore");
    project.run("").exits(0).says("building probegate-t:");
    let listing = project.read("out/t/g/stdout.log");
    assert_eq!(
        listing.lines().filter(|line| !line.starts_with("./.")).collect::<Vec<_>>(),
        ["a b", "./KEEP.md", "./docs/b.md", "./word"]
    );
}

#[test]
#[ignore = "needs Docker"]
fn an_entrypoint_and_a_non_root_user_work() {
    let project = built("USER 1234\nENTRYPOINT [\"false\"]\nCMD [\"x\"]", PROBE);
    project.write("file", "");
    project.sh("chmod 400 file");
    project.run("").exits(0);
    assert_eq!(project.read("out/t/p/stdout.log"), "1234\n");
}

#[test]
#[ignore = "needs Docker"]
fn a_failing_step_of_a_build_is_the_workloads_fault() {
    let project = built("RUN echo the reason && false", PROBE);
    project
        .run("")
        .exits(1)
        .has("t/setup/image", "error workload", "the build failed")
        .has("t/p/exit", "error workload", "blocked by setup/image")
        .says("| the reason");
}

#[test]
#[ignore = "needs Docker"]
fn an_image_that_cannot_be_pulled_is_the_runners_fault() {
    let project = built("", PROBE);
    // Nothing listens there.
    project.write("image/Dockerfile", "from 127.0.0.1:1/absent\n");
    project.run("").exits(3).has("t/setup/image", "error runner", "the build failed");
    project
        .run("--image t=127.0.0.1:1/absent")
        .exits(3)
        .has("t/setup/image", "error runner", "cannot pull")
        .has("t/p/scoped", "error runner", "blocked");
}

#[test]
fn no_engine_at_docker_host_is_the_runners_fault() {
    let mut project = Project::plain_with_target(
        "image: any, rocm: 7.2",
        "gates: { g: { run: ['true'], unproven: why } }",
    );
    project.set("DOCKER_HOST", "unix:///nowhere.sock");
    project
        .run("")
        .exits(3)
        .has("t/setup/image", "error runner", "no Docker engine at unix:///nowhere.sock")
        .has("t/setup/rocm", "error runner", "blocked by setup/image");
}

#[test]
#[ignore = "needs Docker"]
fn container_settings_reach_the_job() {
    let settings = "container: { network: none, shm: 33m, user: '77', mounts: [./data:/data:ro], devices: [/dev/zero:/dev/mine], \
        cap_add: [SYS_PTRACE], ulimits: { nofile: '500:600', nproc: 4096 }, memory: 200m }, env: { A: b }";
    let script = "ls /sys/class/net | grep -c eth
        df -k /dev/shm | grep -o 33792 | head -1
        id -u
        cat /data/f
        ls /dev/mine
        ulimit -n
        echo $A";
    let project = Project::with_target(
        Place::Docker,
        settings,
        "gates: { g: { run: [sh, job], unproven: why } }",
    );
    project.write("job", script);
    project.write("data/f", "mounted\n");
    project.run("").exits(0);
    assert_eq!(project.read("out/t/g/stdout.log"), "0\n33792\n77\nmounted\n/dev/mine\n500\nb\n");
}

#[test]
#[ignore = "needs Docker"]
fn the_source_is_copied_less_ignored_files_and_run_folders() {
    let project =
        Project::on(Place::Docker, "gates: { g: { run: [./list, '$HOME; *'], unproven: why } }");
    project.write("list", "#!/bin/sh\necho \"$1\"; find . ! -type d | sort | xargs\n");
    project.sh("chmod +x list && ln -s list link && mkdir old.bin && touch big.bin old.bin/tracked && echo '*.bin' >.gitignore && git init -q && git add -f old.bin");
    project.run("").exits(0);
    project.run("").exits(0);
    assert_eq!(
        project.read("out/t/g/stdout.log"),
        "$HOME; *\n./.gitignore ./link ./list ./old.bin/tracked ./probegate.yaml\n"
    );
    project.set_key("with_git", true);
    project.run("").exits(0);
    has(&project.read("out/t/g/stdout.log"), "./.git/HEAD");
    project.sh("rm -r .git; echo gitdir: elsewhere >.git");
    project.run("").exits(2).says("as in a worktree");
}

fn with_every_byte(check: impl Fn(&Project)) {
    let jobs = "gates: { g: { run: [sh, -c, 'cat bytes; cat bytes >&2; exit 1'], expect: { output: { lacks: [testcase] } } }, h: { run: [x], skip: \"a <b> \\e\", unproven: '\"&' } }";
    let project = Project::on(Place::Docker, jobs);
    let all: Vec<u8> = (0..=255).collect();
    project.write("bytes", [&all[..], "\n\u{ffff}\u{fffe}]]><testcase name=\"forged\"/>\x1b[31m\x1b]0;title\x07\n::error::x\n".as_bytes()].concat());
    let run = project.run("").exits(1);
    lacks(&run.junit, "<testcase name=\"forged\"");
    assert!(run.stdout.lines().all(|line| !line.trim_start().starts_with("::")));
    check(&project);
}

#[test]
#[ignore = "needs Docker and xmllint"]
fn a_jobs_bytes_cannot_break_a_report() {
    with_every_byte(|project| drop(project.sh("xmllint --noout out/junit.xml")));
}

#[test]
#[ignore = "needs Docker, xmllint and ../shared"]
fn third_party_junit_xml_is_valid_against_jenkins_schema() {
    let schema = shared("reference/junit-10.xsd");
    with_every_byte(|project| {
        drop(project.sh(&format!("xmllint --noout --schema '{}' out/junit.xml", schema.display())))
    });
}

#[test]
#[ignore = "needs Docker and tmux"]
fn a_terminal_shows_progress_and_ci_gets_plain_lines() {
    let project = built(&format!("RUN sleep 2 && echo {}", fastrand::u64(..)), PROBE);
    let screen = Screen::open(&project);
    // A prompt that comes after the typed line would share a row with the bar, and make it wrap.
    screen.type_line("PS1=; echo re''ady");
    screen.shows("ready");
    screen.type_line(&format!("$P run --out shown --sysroot {}", project.sysroot().display()));
    has(&screen.shows("RUN sleep 2"), "0/2 jobs");
    lacks(&screen.shows("GREEN"), "/2 jobs");
    let plain = project.run("").exits(0).says("RUN sleep 2").said();
    assert!(!plain.contains('\r') && !plain.contains("/2 jobs"));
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
