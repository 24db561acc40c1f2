//! Signals, `clean` and retries.

use std::process::Child;

use crate::support::images::ROCM;
use crate::support::{BIN, Outcome, Place, Project, has, lacks, wait_for};

pub const SLEEPER: &str =
    "probes:\n  p: { run: [sh, -c, 'echo began; exec sleep 600'], env: { CAPTURE: matmul } }\n";

fn is_dead(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z"))
}

/// Starts a run into `out`, and waits until each of `jobs` has printed `began`.
pub fn started(project: &Project, out: &str, flags: &str, jobs: &[&str]) -> Child {
    let child = project.spawn(&format!("run --out {out} {flags}"));
    let began = |job: &&str| {
        std::fs::read_to_string(project.dir.join(format!("{out}/t/{job}/stdout.log")))
            .is_ok_and(|log| log.contains("began"))
    };
    wait_for("the jobs to begin", || jobs.iter().all(began));
    child
}

#[test]
#[ignore = "needs Docker"]
fn a_signal_stops_jobs_keeps_their_evidence_and_leaves_red_reports() {
    let more = "gates:\n  deaf: { run: [sh, -c, 'trap \"\" TERM; echo began; sleep 600'], unproven: why }\n  waiting: { run: ['true'], unproven: why }";
    for (place, signal, code) in
        [(Place::Docker, "INT", 130), (Place::Docker, "TERM", 143), (Place::Host, "TERM", 143)]
    {
        let project = Project::on(place, &format!("{SLEEPER}{more}"));
        let child = started(&project, "out", "--parallel 2", &["p", "deaf"]);
        let pid = child.id();
        project.sh(&format!("kill -{signal} {pid}"));
        let run = project.finish(child, "out").exits(code).has(
            "probegate/run/interrupted",
            "error unproved",
            signal,
        );
        run.has("t/setup/rocm", "pass", "").has("t/p/exit", "error unproved", "interrupted").has(
            "t/waiting/exit",
            "error unproved",
            "not run",
        );
        // The stand-in writes its trace only if it gets TERM first.
        project.probegate("trace out/t/p/trace").exits(0);
        assert_eq!(project.containers(pid), [""; 0]);
        project.probegate("replay out").exits(4);
    }
}

#[test]
#[ignore = "needs Docker"]
fn after_sigkill_the_report_is_red_and_clean_removes_only_that_runs_leftovers() {
    let project = Project::on(Place::Docker, SLEEPER);
    let live = started(&project, "live", "", &["p"]);
    let mut dead = started(&project, "out", "", &["p"]);
    let live_pid = live.id();
    let dead_pid = dead.id();
    // Someone else's; another user's dead run; and ours in another container, before and after it expires.
    let labels = [
        "other=1",
        "probegate.owner=999-1-1-1-1 -l probegate.expires=1",
        "probegate.owner=0-1-1-1-1",
        "probegate.owner=0-1-1-2-1 -l probegate.expires=1",
    ];
    let others =
        labels.map(|label| project.sh(&format!("docker create -l {label} {} true", *ROCM)));
    dead.kill().unwrap();
    project.finish(dead, "out").has("t/p/exit", "error unproved", "not run");

    project.probegate("clean").exits(0).says("its run is alive");
    wait_for("the removal", || project.containers(dead_pid).is_empty());
    assert_eq!(
        (project.containers(live_pid).len(), project.sh("ls -A ../aside/tmp | wc -l")),
        (1, "1".into())
    );
    let left = project.sh("docker ps -aq --no-trunc");
    assert_eq!(others.each_ref().map(|id| left.contains(id)), [true, true, true, false]);
    project.sh(&format!("docker rm {}; kill {live_pid}", others[..3].join(" ")));
    project.finish(live, "live").exits(143);
}

#[test]
fn a_timeout_stops_a_host_jobs_whole_process_group() {
    let project = Project::plain(
        "gates: { g: { run: [sh, -c, '(trap \"\" TERM; exec sleep 600) & echo $!; touch litter; wait'], timeout: 1s, unproven: why } }",
    );
    project.run("").exits(1).has("t/g/exit", "fail workload", "within 1s, saw a timeout");
    wait_for("the child to die", || is_dead(project.read("out/t/g/stdout.log").trim()));
    assert_eq!(project.sh("ls . ../aside/tmp -A | xargs"), ".: out probegate.yaml ../aside/tmp:");
}

#[test]
fn clean_stops_the_host_job_of_a_killed_run() {
    let mut project = Project::plain(
        "gates: { g: { run: [sh, -c, 'echo $$ began; exec sleep 600'], unproven: why } }",
    );
    project.set("DOCKER_HOST", "unix:///nowhere");
    let mut run = started(&project, "out", "", &["g"]);
    let log = project.read("out/t/g/stdout.log");
    let pid = log.split(' ').next().unwrap();
    project.probegate("clean");
    assert!(!is_dead(pid));
    run.kill().and_then(|()| run.wait()).unwrap();
    project.probegate("clean").says("removed");
    wait_for("the job to die", || is_dead(pid));
}

#[test]
#[ignore = "needs root"]
fn clean_needs_no_engine_on_a_machine_that_has_none() {
    let clean = |host: &str| {
        let script = format!("mount -t tmpfs none /var/run && DOCKER_HOST={host} '{BIN}' clean");
        let output = Project::new().program("unshare").args(["-m", "sh", "-c", &script]).output();
        Outcome::new(output.unwrap(), None)
    };
    clean("").exits(0).says("no containers were looked for");
    clean("unix:///var/run/docker.sock").exits(3).says("no Docker engine");
}

#[test]
fn only_the_runners_faults_are_retried_and_reports_show_each_attempt() {
    let gate = |name: &str, script: &str| {
        format!(
            "  {name}: {{ run: [sh, -c, 'echo >>$D/{name}; {script}'], gpu: {{ count: 1 }}, unproven: why }}\n"
        )
    };
    let hang = "echo reason :GPU Hang; exit 1";
    let gates = [
        gate("flaky", &format!("[ $(wc -l <$D/flaky) = 2 ] || {{ {hang}; }}")),
        gate("stuck", hang),
        gate("wrong", "false"),
    ];
    let mut project = Project::on(Place::Host, &format!("gates:\n{}", gates.concat()));
    project.set("D", &project.aside.display().to_string());
    let run = project.run("--retries 2").exits(1).has("t/flaky/exit", "pass", "").has(
        "t/stuck/exit",
        "error runner",
        "GPU Hang",
    );
    assert_eq!(
        project.sh("cd ../aside; for f in flaky stuck wrong; do wc -l <$f; done | xargs"),
        "2 3 1"
    );
    assert_eq!(run.check("t/stuck/exit")["attempts"].as_array().unwrap().len(), 2);
    has(&run.junit, "<flakyError type=\"runner\"");
    has(&run.junit, "<rerunError type=\"runner\"");
    has(&project.read("out/summary.md"), "t/flaky/exit, attempt 1: ");
    has(&project.read("out/report.html"), "Attempt 2: ");
    has(&project.read("out/t/flaky/attempt-1/stdout.log"), "GPU Hang");
    lacks(&project.read("out/t/flaky/stdout.log"), "GPU Hang");
}

#[test]
fn hup_and_quit_stop_a_run_as_term_does() {
    for (signal, code) in [("HUP", 129), ("QUIT", 131)] {
        let project = Project::on(Place::Host, SLEEPER);
        let child = started(&project, "out", "", &["p"]);
        project.sh(&format!("kill -{signal} {}", child.id()));
        project.finish(child, "out").exits(code).has(
            "probegate/run/interrupted",
            "error unproved",
            signal,
        );
        assert_eq!(project.sh("ls -A ../aside/tmp"), "");
    }
}

#[test]
fn a_signal_while_the_source_is_copied_leaves_no_copy() {
    let project = Project::plain("gates: { g: { run: ['true'], unproven: why } }");
    project.sh("truncate -s 4G weights");
    let child = project.spawn("run --out out");
    wait_for("the copy", || !project.sh("find ../aside/tmp -name weights").is_empty());
    project.sh(&format!("kill -TERM {}", child.id()));
    project.finish(child, "out").exits(143);
    assert_eq!(project.sh("ls -A ../aside/tmp"), "");
}

#[test]
fn a_run_ends_and_saves_its_reports_while_nothing_reads_its_output() {
    let loud = (0..60).map(|n| {
        format!("  loud{n}: {{ run: [sh, -c, 'seq -f %0290g {n} 99; false'], unproven: why }}\n")
    });
    let jobs = format!(
        "gates:\n{}  slow: {{ run: [sleep, '600'], timeout: 1s, unproven: why }}",
        loud.collect::<String>()
    );
    let project = Project::plain(&jobs);
    let mut child = project.spawn("run --out out");
    wait_for("the timeout", || {
        std::fs::read_to_string(project.dir.join("out/summary.md"))
            .is_ok_and(|it| it.contains("saw a timeout"))
    });
    assert!(child.try_wait().unwrap().is_none(), "its output fitted in the pipe");
    project.sh(&format!("kill -TERM {}", child.id()));
    wait_for("the exit", || child.try_wait().unwrap().is_some());
}

fn a_dead_runs_job_keeps_its_gpu(place: Place) {
    let project = Project::on(place, SLEEPER);
    let mut dead = started(&project, "dead", "--gpus 0", &["p"]);
    dead.kill().and_then(|()| dead.wait()).unwrap();
    project.edit("probegate.yaml", "exec sleep 600", "true");
    // Another test's `clean` may remove the container first, so each outcome is held to the truth.
    let run = project.run("--gpus 0 --gpu-wait 1s");
    if place == Place::Host || !project.containers(dead.id()).is_empty() {
        run.exits(3).says("that a dead run's").says("run `probegate clean`");
    }
    project.run("--gpus 0,1").exits(0);
    project.probegate("clean");
    wait_for("the GPU", || project.run("--gpus 0 --gpu-wait 1s").code == Some(0));
}

#[test]
fn a_dead_runs_process_keeps_its_gpu() {
    a_dead_runs_job_keeps_its_gpu(Place::Host);
}

#[test]
#[ignore = "needs Docker"]
fn a_dead_runs_container_keeps_its_gpu() {
    a_dead_runs_job_keeps_its_gpu(Place::Docker);
}

#[test]
#[ignore = "needs Docker"]
fn clean_removes_a_dead_runs_volumes() {
    let project = Project::on(Place::Docker, SLEEPER);
    crate::workspaces::add_many_files(&project);
    let mut dead = started(&project, "out", "", &["p"]);
    assert_eq!(project.volumes_and_images(dead.id()), 4);
    dead.kill().and_then(|()| dead.wait()).unwrap();
    wait_for("their removal", || {
        project.probegate("clean").code.is_some() && project.volumes_and_images(dead.id()) == 0
    });
}
