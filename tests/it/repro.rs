//! `probegate repro`, which runs one job of a stored run again.

use serde_json::json;

use crate::support::images::{ROCM, RUFF};
use crate::support::screen::Screen;
use crate::support::{MI210, Outcome, Place, Project, has, lacks, wait_for};

const JOBS: &str = r#"
probes:
  p:
    run: [sh, job, "it's $x"]
    region: probe_region
    env: { CAPTURE: matmul, WORD: "a 'b'" }
gates: { g: { run: ['true'], unproven: why } }
"#;

const JOB: &str = r#"touch here; echo "$1 $WORD $(cat file)"; [ "$(cat file)" = good ]"#;

fn failed(place: Place, keys: &str) -> Project {
    let mut project = Project::with_target(place, keys, JOBS);
    project.set("TOKEN", "a-secret");
    project.write("job", JOB);
    project.write("file", "bad");
    project.run("").exits(1);
    project
}

#[test]
#[ignore = "needs Docker"]
fn it_runs_one_job_as_it_ran_and_says_what_differs() {
    let project = failed(Place::Docker, "container: { user: '7' }");
    project.run_to("again", "repro out t/p").exits(1).says("nothing that is on record differs");
    assert_eq!(project.read("again/t/p/stdout.log"), "it's $x a 'b' bad\n");
    assert!(!project.dir.join("again/t/g").exists());

    // The stored suite is what runs, whatever the checkout's now says.
    project.sh("mkdir ../fixed; cp job ../fixed; printf good >../fixed/file; rm probegate.yaml");
    project.write("../aside/sysroot/sys/module/amdgpu/version", "6.16.6");
    project
        .run_to("again", "repro out t/p --source ../fixed")
        .exits(0)
        .says("source digest was")
        .says("driver was unknown, and is 6.16.6");
    project.machine(&MI210);
    project
        .run_to("again", "repro out t/p/exit")
        .says("architecture was gfx942, and is gfx90a")
        .has("t/setup/gpu", "pass", "");
    project.probegate("repro out t/q").exits(2).says("did you mean");
    project.probegate("repro out t/p --out out").exits(2).says("would change the run");
}

#[test]
#[ignore = "needs Docker"]
fn it_says_when_the_image_is_another() {
    let project = Project::on(Place::Docker, JOBS);
    let base = &*ROCM;
    project.build_the_image(json!({}));
    project.write("Dockerfile", format!("FROM {base}\nENV ONCE={}\n", fastrand::u64(..)));
    project.run("--only t/g").exits(0);
    project.sh(&format!("docker rmi -f {}", project.json("out/t/g/job.json")["image"]["id"]));
    project
        .run_to("again", "repro out t/g")
        .exits(0)
        .says("differs: image id was sha256:")
        .says("building");
}

#[test]
#[ignore = "needs Docker"]
fn the_printed_commands_work_when_pasted() {
    for (place, keys) in [
        (Place::Docker, "container: { user: '7' }, env: { T: { from_env: TOKEN } }"),
        (Place::Host, ""),
    ] {
        let project = failed(place, keys);
        let commands = project.probegate("repro out t/p --print").exits(0).stdout;
        let pasted =
            Outcome::new(project.program("sh").args(["-c", &commands]).output().unwrap(), None);
        let said = pasted.exits(1).says("it's $x a 'b' bad\n").stdout;
        let files = said.trim().rsplit(' ').next().unwrap();
        project
            .probegate(&format!("trace {files} --region probe_region"))
            .exits(0)
            .says("(2 of 3)");
    }
}

#[test]
#[ignore = "needs Docker and tmux"]
fn anything_beyond_the_gpus_is_shown_and_asked_for() {
    let keys = "container: { mounts: [./file:/m:ro], devices: [/dev/zero], cap_add: [SYS_PTRACE], security_opt: [seccomp=unconfined], \
        network: host, ipc: host }, env: { T: { from_env: TOKEN } }";
    let project = failed(Place::Docker, keys);
    let refused = project.probegate("repro out t/p").exits(2).says("--yes").said();
    for grant in [
        "mount ./file",
        "device /dev/zero",
        "capability SYS_PTRACE",
        "option seccomp",
        "network namespace",
        "ipc namespace",
        "secret TOKEN",
    ] {
        has(&refused, grant);
    }
    let screen = Screen::open(&project);
    let command =
        format!("$P repro out t/p --sysroot {}; echo status=$?", project.sysroot().display());
    for (answer, status) in [("", "status=2"), ("y", "status=1")] {
        assert!(!project.dir.join("probegate-out-repro").exists());
        screen.type_line(&format!("clear; {command}"));
        wait_for("the question", || screen.shows("").trim_end().ends_with("[y/N]"));
        screen.type_line(answer);
        screen.shows(status);
    }
    project.run_to("again", "repro out t/p --yes").exits(1);
}

#[test]
fn running_on_a_host_target_needs_consent() {
    let project = Project::plain("gates: { g: { run: ['false'], unproven: why } }");
    project.run("").exits(1);
    project.probegate("repro out t/g").exits(2).says("running `false` on this machine");
    project.probegate("repro out t/g --shell").exits(2).says("needs a terminal");
}

#[test]
fn reading_a_path_beyond_the_source_needs_consent() {
    let project = Project::built_in();
    project.run("--recorded").exits(0);
    project.run_to("again", "repro out rocm-7.2/graph").exits(0);
    project.sh("mv probes/recorded ../aside");
    project.set_key("targets/rocm-7.2/recorded", "../aside/recorded/rocm-7.2");
    project.run("--recorded");
    project.probegate("repro out rocm-7.2/graph").exits(2).says("outside the source");
}

#[test]
#[ignore = "needs Docker and tmux"]
fn the_shell_is_interactive_and_has_the_profilers_command_at_hand() {
    for place in [Place::Docker, Place::Host] {
        let project = failed(place, "");
        let screen = Screen::open(&project);
        screen.type_line(&format!(
            "echo pid=$$; $P repro out t/p --shell --yes --sysroot {}; echo status=$?",
            project.sysroot().display()
        ));
        screen.shows("rocprofv3 --kernel-trace --marker-trace");
        screen.type_line("printf good >file; $PROBEGATE_JOB; echo \"job=$? in $(basename $PWD), $(stty size), $(ls $HOME/../out/trace/host | wc -l)\"");
        has(&screen.shows("job=0 in workspace, 80 150, 4"), "it's $x a 'b' good");
        // Ctrl-C stops what runs in the shell, and not the shell.
        screen.type_line("echo asleep=$((1 + 1)); sleep 600");
        screen.shows("asleep=2");
        screen.press("C-c");
        screen.type_line("echo awake=$((1 + 2))");
        screen.shows("awake=3");
        screen.type_line("exit 7");
        screen.shows("status=7");
        assert_eq!(project.read("file"), "good");
        lacks(&project.sh("docker ps -a --no-trunc --format '{{.Command}}'"), "PROBEGATE_JOB");
    }
}

#[test]
fn every_failure_in_every_report_ends_with_its_repro_line() {
    let project =
        Project::plain("gates: { g: { run: [sh, -c, 'echo said; false'], unproven: why } }");
    let line = "probegate repro 'my out' t/g";
    let run = project
        .finish(project.spawn("run --out 'my out' --annotate"), "my out")
        .exits(1)
        .says(&format!("repro: {line}\n"));
    has(&run.stdout, &format!("%0Arepro: {line}\n"));
    assert_eq!(run.check("t/g/exit")["repro"], line);
    let junit = roxmltree::Document::parse(&run.junit).unwrap();
    assert!(
        junit
            .descendants()
            .find(|node| node.has_tag_name("failure"))
            .unwrap()
            .text()
            .unwrap()
            .ends_with(line)
    );
    has(&project.read("my out/summary.md"), &format!("{line}\n```"));
    has(
        &project.read("my out/report.html"),
        "<pre>probegate repro &#x27;my out&#x27; t&#x2f;g</pre>",
    );
}

#[test]
fn a_run_folder_with_no_checkout_is_bad_input_and_not_a_reproduction() {
    let project = Project::plain("gates: { g: { run: [sh, job.sh], unproven: why } }");
    project.write("job.sh", "exit 1");
    project.run_to("../run", "run").exits(1);
    project.sh("rm job.sh probegate.yaml");
    project.probegate("repro ../run t/g --yes").exits(2).says("name the checkout with --source");
    project.probegate("repro ../run t/g --yes --source .").exits(1);
}

const COMMIT: &str = "git add probegate.yaml data
    git -c user.name=t -c user.email=t@example.org commit -qm change
    git rev-parse HEAD";

/// A project that is a git checkout, and the id of its one commit.
fn committed() -> (Project, String) {
    let project = Project::plain("gates: { g: { run: [cat, data], unproven: why } }");
    let commit = project.sh(&format!("git init -q; echo 1 >data; {COMMIT}"));
    (project, commit)
}

#[test]
fn repro_names_the_commit_that_the_run_recorded() {
    let (project, first) = committed();
    assert_eq!(project.run("").run["git"], json!({ "commit": first, "dirty": false }));
    assert_eq!(project.run("").says(&format!("commit: {first}\n")).run["git"]["dirty"], false);
    project.sh(&format!("echo 2 >data; {COMMIT}"));
    project.run_to("../again", "repro out t/g --yes").says(&format!("run `git checkout {first}`"));
}

#[test]
fn a_run_records_that_its_checkout_had_uncommitted_changes() {
    let (project, _) = committed();
    for change in ["touch new", "rm new; echo 3 >data"] {
        project.sh(change);
        assert_eq!(project.run("").says("with uncommitted changes").run["git"]["dirty"], true);
    }
}

#[test]
#[ignore = "needs Docker"]
fn repro_takes_another_image_and_compare_names_both() {
    let project =
        Project::on(Place::Docker, "gates: { g: { run: [ruff, --version], unproven: why } }");
    project.run("").exits(1);
    project
        .run_to("../fixed", &format!("repro out t/g --image {}", *RUFF))
        .exits(0)
        .says("differs: image was");
    let compared = project.probegate("compare out ../fixed").exits(0);
    compared.says(&format!("t: {} (", *ROCM)).says(&format!("-> {} (", *RUFF));
}
