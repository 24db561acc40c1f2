//! What goes wrong on real runners is never green, and leaves well-formed reports.

use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::sync::{Arc, Mutex};

use crate::support::running::{SLEEPER, started};
use crate::support::{BIN, Outcome, Place, Project, has, lacks, wait_for};

/// Passes connections on to the real engine. Calling the result cuts them, and refuses more.
fn proxy(project: &mut Project) -> impl Fn() + use<> {
    let engine = std::env::var("DOCKER_HOST")
        .map_or("/var/run/docker.sock".into(), |host| host.replace("unix://", ""));
    let path = project.aside.join("proxy.sock");
    let listener = UnixListener::bind(&path).unwrap();
    let open = Arc::new(Mutex::new(Vec::new()));
    project.set("DOCKER_HOST", &format!("unix://{}", path.display()));
    let all = open.clone();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = UnixStream::connect(&engine).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let mut from = from.try_clone().unwrap();
                let mut to = to.try_clone().unwrap();
                std::thread::spawn(move || {
                    let _ = std::io::copy(&mut from, &mut to);
                    let _ = to.shutdown(Shutdown::Write);
                });
            }
            all.lock().unwrap().push(client);
        }
    });
    move || {
        std::fs::remove_file(&path).unwrap();
        for client in open.lock().unwrap().iter() {
            let _ = client.shutdown(Shutdown::Both);
        }
    }
}

#[test]
#[ignore = "needs Docker"]
fn losing_the_engine_during_a_job_is_the_runners_fault() {
    let mut project = Project::on(Place::Docker, SLEEPER);
    let cut = proxy(&mut project);
    let child = started(&project, "out", "", &["p"]);
    let pid = child.id();
    cut();
    project
        .finish(child, "out")
        .exits(3)
        .has("t/p/exit", "error runner", "engine")
        .says("run `probegate clean`");
    project.env.clear();
    project.probegate("clean");
    wait_for("the removal", || project.containers(pid).is_empty());
}

#[test]
#[ignore = "needs Docker"]
fn a_container_that_is_killed_from_outside_is_the_runners_fault() {
    for verb in ["kill", "rm -f"] {
        let project = Project::on(Place::Docker, SLEEPER);
        let child = started(&project, "out", "", &["p"]);
        let pid = child.id();
        project.sh(&format!("docker {verb} {}", project.containers(pid)[0]));
        project.finish(child, "out").exits(3).has("t/p/exit", "error runner", "from outside");
        assert_eq!(project.containers(pid), [""; 0]);
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_job_that_kills_itself_is_the_workloads_fault() {
    let project =
        Project::on(Place::Docker, "gates: { g: { run: [sh, -c, 'kill -9 $$'], unproven: why } }");
    project.run("").exits(1).has("t/g/exit", "fail workload", "signal 9");
}

#[test]
#[ignore = "needs Docker"]
fn a_job_that_passes_its_own_memory_limit_is_the_workloads_fault() {
    let hog =
        "gates: { g: { run: [dd, if=/dev/zero, of=/dev/null, bs=500M, count=1], unproven: why } }";
    let project = Project::with_target(Place::Docker, "container: { memory: 64m }", hog);
    project.run("").exits(1).has("t/g/exit", "fail workload", "container.memory (64m)");
}

#[test]
#[ignore = "needs Docker"]
fn no_xfail_excuses_a_runner_that_is_out_of_memory() {
    let project = Project::on(
        Place::Docker,
        "gates: { g: { run: [sh, job], unproven: why, xfail: { exit: a known bug } } }",
    );
    project.write(
        "job",
        "echo began; until [ -e go ]; do sleep 0.1; done; exec dd if=/dev/zero of=/dev/null bs=500M count=1",
    );
    let child = started(&project, "out", "", &["g"]);
    project.sh(&format!(
        "docker update -m 64m --memory-swap 64m {0}; docker exec -d {0} touch /workspace/go",
        project.containers(child.id())[0]
    ));
    project.finish(child, "out").exits(3).has(
        "t/g/exit",
        "error runner",
        "the runner itself ran out",
    );
}

#[test]
#[ignore = "needs Docker"]
fn a_full_disk_is_the_runners_fault() {
    let project = Project::on(
        Place::Docker,
        "gates: { g: { run: [head, -c, 9000000, /dev/zero], unproven: why } }",
    );
    // In a mount namespace of its own, so that nothing is left mounted.
    let script = format!(
        "mkdir ../small && mount -t tmpfs -o size=300k none ../small; '{BIN}' run --out ../small/out; status=$?; cp -R ../small/out .; exit $status"
    );
    let output = project.program("unshare").args(["-m", "sh", "-c", &script]).output().unwrap();
    Outcome::new(output, Some(&project.dir.join("out"))).exits(3).says("No space left");
}

#[test]
#[ignore = "needs root"]
fn an_unwritable_run_folder_is_the_runners_fault() {
    let project = Project::plain("gates: { g: { run: ['true'], unproven: why } }");
    project.sh(&format!("mkdir out && cp '{BIN}' ../aside/probegate && chmod -R a+rX,go-w .."));
    let output = project
        .program("../aside/probegate")
        .args(["run", "--out", "out"])
        .uid(65534)
        .output()
        .unwrap();
    Outcome::new(output, None).exits(3).says("cannot write out/run.json: Permission denied");
}

#[test]
#[ignore = "needs Docker"]
fn a_second_run_cannot_use_the_folder_of_a_running_one() {
    let project = Project::on(Place::Docker, SLEEPER);
    let first = started(&project, "out", "", &["p"]);
    project.probegate("run --out out").exits(2).says("another run is writing to out");
    project.sh(&format!("kill {}", first.id()));
    project.finish(first, "out").exits(143).has("t/setup/image", "pass", "");
    assert!(!project.dir.join("out.1").exists());
}

#[test]
#[ignore = "needs Docker"]
fn links_that_are_collected_from_a_container_are_not_followed() {
    let project = Project::on(
        Place::Docker,
        "gates: { g: { run: [sh, job], expect: { files: [a/file, b] } } }",
    );
    project.write(
        "job",
        format!(
            "mkdir -p {0}/outside && ln -s {0}/outside a && echo x >a/file && ln -s /etc/passwd b",
            project.aside.display()
        ),
    );
    project.run("").exits(1).has("t/g/files", "fail workload", "a/file");
    assert!(!project.aside.join("outside").exists());
    assert_eq!(project.sh("find out -type l"), "");
}

#[test]
fn hitting_a_cap_is_reported() {
    let project = Project::plain(
        "limits: { log: 8k, evidence: 1m }
gates:
  noisy: { run: [sh, noisy.sh], expect: { output: { matches: [first, last] } } }
  blind: { run: [sh, noisy.sh], expect: { output: { lacks: ['50000'] }, flags: { lacks: [-x] } } }
  big: { run: [sh, -c, 'seq 999999 >big'], expect: { files: [big] } }",
    );
    project.write("noisy.sh", "echo first; seq 100000; echo last");
    let run = project
        .run("")
        .exits(1)
        .has("t/noisy/output", "pass", "")
        .says("warning: stdout.log passed its cap");
    run.has("t/blind/output", "error unproved", "part of it is unread")
        .has("t/blind/flags", "error unproved", "unread")
        .has("t/big/files", "error workload", "pass the cap of 1m");
    let log = project.read("out/t/noisy/stdout.log");
    has(&log, "bytes are left out here");
    lacks(&log, "\n50000\n");
}
