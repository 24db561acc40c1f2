//! What a killed run leaves behind, and `probegate clean`, which removes it.

use serde_json::json;

use crate::support::images::ROCM;
use crate::support::running::{SLEEPER, is_dead, started};
use crate::support::{BIN, Outcome, Place, Project, wait_for};

#[test]
#[ignore = "needs Docker"]
fn clean_removes_only_the_leftovers_of_the_run_that_was_killed() {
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
    assert_eq!(project.containers(live_pid).len(), 1);
    assert_eq!(project.sh("ls -A ../aside/tmp | wc -l"), "1");
    let left = project.sh("docker ps -aq --no-trunc");
    assert_eq!(others.each_ref().map(|id| left.contains(id)), [true, true, true, false]);
    project.sh(&format!("docker rm {}; kill {live_pid}", others[..3].join(" ")));
    project.finish(live, "live").exits(143);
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

fn a_dead_runs_job_keeps_its_gpu(place: Place) {
    let project = Project::on(place, SLEEPER);
    let mut dead = started(&project, "dead", "--gpus 0", &["p"]);
    dead.kill().and_then(|()| dead.wait()).unwrap();
    project.set_key("probes/p/run", json!(["true"]));
    // Another test's `clean` may remove the container first, and then the GPU is free.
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
    let mut project = Project::on(Place::Docker, SLEEPER);
    project.reach_the_engine_by_tcp();
    let mut dead = started(&project, "out", "", &["p"]);
    assert_eq!(project.volumes_and_images(dead.id()), 1);
    dead.kill().and_then(|()| dead.wait()).unwrap();
    wait_for("their removal", || {
        project.probegate("clean").code.is_some() && project.volumes_and_images(dead.id()) == 0
    });
}
