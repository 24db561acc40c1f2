//! Images and containers, on the real engine.

use crate::support::images::{ROCM, RUFF};
use crate::support::screen::Screen;
use crate::support::{Place, Project, has, lacks, repo, shared};

const PROBE: &str = "probes: { p: { run: [sh, -c, 'touch here \"$HOME/there\" && echo more >>file && id -u'], region: probe_region, env: { CAPTURE: matmul } } }";

/// A project whose target is built from these steps, on top of the test image.
fn built(steps: &str, jobs: &str) -> Project {
    let project = Project::on(Place::Docker, jobs);
    let build = format!("build: {{ context: image, args: {{ BASE: '{}', WORD: a b }} }}", *ROCM);
    project.edit("probegate.yaml", &format!("image: '{}'", *ROCM), &build);
    project.write("image/Dockerfile", format!("ARG BASE\nFROM $BASE\nARG WORD\n{steps}\n"));
    project
}

#[test]
#[ignore = "needs Docker"]
fn the_built_in_probes_pass_on_both_rocm_lines_and_the_record_says_where() {
    let project = Project::built_in();
    project.machine(&crate::support::MI300X);
    let mut suite =
        project.read("probegate.yaml").replace("run: [python3, probes/", "run: [ls, probes/");
    suite = suite.replacen(
        "    recorded: probes/recorded/rocm-6.4",
        "    env: { LINE: '6.4', ROCM_PATH: /opt/rocm-6.4 }",
        1,
    );
    for (probe, capture) in [
        ("matmul", "matmul"),
        ("queued", "unsynced"),
        ("disjoint", "disjoint"),
        ("two-processes", "two-processes"),
        ("graph", "graph"),
    ] {
        suite = suite.replacen(
            &format!("\n  {probe}:\n"),
            &format!("\n  {probe}:\n    env: {{ CAPTURE: {capture} }}\n"),
            1,
        );
    }
    project.write("probegate.yaml", suite);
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
    assert_eq!((run.checks().len(), &run.run["evidence"]), (100, &"live".into()));
    assert_eq!(project.containers(pid), [""; 0]);

    let record = project.json("out/rocm-7.2/matmul/job.json");
    assert_eq!(
        record["image"]["id"],
        project.sh(&format!("docker image inspect -f '{{{{.Id}}}}' {}", *ROCM))
    );
    assert_eq!(
        (&record["rocm"], &record["profiler"], &record["gpus"][0]["arch"]),
        (&"7.2.0".into(), &"1.0.0".into(), &"gfx942".into())
    );
    assert_eq!(
        (&record["work"]["container"]["shm"], &record["source_digest"]),
        (&"16g".into(), &run.run["source_digest"])
    );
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
fn a_failing_step_is_the_workloads_fault_and_a_missing_image_the_runners() {
    let project = built("RUN echo the reason && false", PROBE);
    project
        .run("")
        .exits(1)
        .has("t/setup/image", "error workload", "the build failed")
        .has("t/p/exit", "error workload", "blocked by setup/image")
        .says("| the reason");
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
    let mut project = Project::plain("gates: { g: { run: ['true'], unproven: why } }");
    project.set("DOCKER_HOST", "unix:///nowhere.sock");
    project.edit("probegate.yaml", "host: true", "image: any, rocm: 7.2");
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
    let script = "ls /sys/class/net | grep -c eth; df -k /dev/shm | grep -o 33792 | head -1; id -u; cat /data/f; ls /dev/mine; ulimit -n; echo $A";
    let project = Project::with_target(
        Place::Docker,
        settings,
        &format!("gates: {{ g: {{ run: [sh, -c, '{script}'], unproven: why }} }}"),
    );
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
    project.edit("probegate.yaml", "version: 1", "version: 1\nwith_git: true");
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
#[ignore = "needs Docker and ruff"]
fn the_real_ruff_is_green_only_when_it_can_fail() {
    let run = |file: &str, text: &str, flag: &str| {
        let project = Project::built_in();
        project.write(file, text);
        project.edit("probegate.yaml", "--no-fix, ", flag);
        project.run(&format!("--only rocm-7.2/ruff --image rocm-7.2={}", *RUFF))
    };
    let canary = "rocm-7.2/ruff/canary.probes/canary.py";
    run("ruff.toml", "", "--no-fix, ").exits(0).has(canary, "pass", "by name");
    run("ruff.toml", "", "--fix, ").exits(4).has(canary, "error unproved", "accepted it");
    run("dirty.py", "import os\n", "--fix, ").exits(1).has(
        "rocm-7.2/ruff/unchanged",
        "fail workload",
        "dirty.py",
    );
    run("ruff.toml", "fix = true\n", "").exits(4).has(canary, "error unproved", "accepted it");
    let narrowed =
        run("ruff.toml", "include = ['benches/*.py', 'tests/python/*.py']\n", "--no-fix, ")
            .exits(4);
    assert_eq!(narrowed.red(), [canary]);
}

#[test]
fn every_folder_that_holds_python_has_a_canary() {
    let suite = std::fs::read_to_string(repo("probegate.yaml")).unwrap();
    let files = ignore::Walk::new(repo(""))
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| !path.starts_with(repo("target")));
    for file in files.filter(|path| path.extension().is_some_and(|extension| extension == "py")) {
        has(
            &suite,
            &format!(
                " {}: ",
                file.strip_prefix(repo("")).unwrap().with_file_name("canary.py").display()
            ),
        );
    }
}

#[test]
#[ignore = "needs Docker and tmux"]
fn a_terminal_shows_progress_and_ci_gets_plain_lines() {
    let project = built(&format!("RUN sleep 2 && echo {}", fastrand::u64(..)), PROBE);
    let screen = Screen::open(&project);
    screen.type_line(&format!("$P run --out shown --sysroot {}", project.sysroot().display()));
    has(&screen.shows("RUN sleep 2"), "0/2 jobs");
    lacks(&screen.shows("GREEN"), "/2 jobs");
    let plain = project.run("").exits(0).says("RUN sleep 2").said();
    assert!(!plain.contains('\r') && !plain.contains("/2 jobs"));
}
