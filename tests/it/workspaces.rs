//! Jobs reuse each other's folders. What is collected from them is still exact.

use crate::support::{Outcome, Place, Project};

fn add_many_files(project: &Project) {
    project.sh("for d in a b c/d; do mkdir -p $d; for n in $(seq 30); do echo $d$n >$d/$n; done; done; ln -s a/1 link");
}

/// Runs each script as a gate of its own.
fn run(place: Place, keys: &str, scripts: &[(&str, &str)], expect: &str) -> (Project, Outcome) {
    let gates = scripts
        .iter()
        .map(|(name, script)| format!("  {name}: {{ run: [sh, -ec, \"{script}\"], {expect} }}\n"));
    let project =
        Project::with_target(place, keys, &format!("gates:\n{}", gates.collect::<String>()));
    add_many_files(&project);
    let child = project.spawn("run --out out --parallel 3");
    let pid = child.id();
    let run = project.finish(child, "out");
    if place == Place::Docker {
        assert_eq!(project.containers(pid), [""; 0]);
        assert_eq!(project.volumes_and_images(pid), 0);
    }
    (project, run)
}

fn every_change_is_seen(place: Place, keys: &str) {
    let changes = [
        ("disguised", "cp -p b/7 x; echo XX >b/7; touch -r x b/7 || true", "b/7"),
        ("deleted", "rm c/d/9", "c/d/9"),
        ("remade", "cp b/1 x; rm -r b; mkdir b; mv x b/1", "b/10, b/11"),
        ("emptied", "rm -r c; mkdir c", "c/d/1, "),
        ("swapped", "mv a x; mv b a; mv x b", "a/1, a/10"),
        ("linked", "rm a/3; ln -s 4 a/3", "a/3"),
        ("relinked", "ln -sfn a/2 link", "link"),
        ("folder", "rm a/4; mkdir a/4", "a/4"),
        ("file", "rm -r c; touch c", "c/d/1, "),
        ("fifo", "rm a/5; mkfifo a/5", "a/5"),
        ("smallest", "rm a/1", "a/1"),
    ];
    let harmless = [
        (
            "touched",
            "touch a/*; cp a/2 x; mv x a/2; mkdir a/new; chmod 600 a/new || true; chmod 700 a/new",
        ),
        ("idle", "true"),
    ];
    let scripts: Vec<_> =
        changes.iter().map(|change| (change.0, change.1)).chain(harmless).collect();
    let (_, mut run) = run(place, keys, &scripts, "unproven: why");
    assert_eq!(run.red().len(), changes.len(), "{}", run.said());
    for (name, _, files) in changes {
        run = run.has(&format!("t/{name}/unchanged"), "fail workload", &format!("deleted {files}"));
    }
}

#[test]
fn every_change_is_seen_on_the_host() {
    every_change_is_seen(Place::Host, "");
}

#[test]
#[ignore = "needs Docker"]
fn every_change_is_seen_in_a_container() {
    every_change_is_seen(Place::Docker, "container: { user: '1000' }");
}

#[test]
#[ignore = "needs Docker"]
fn a_job_that_is_killed_is_compared_whole() {
    let script = "rm -r b; mkdir b; trap '' TERM; sleep 600";
    let (_, run) = run(Place::Docker, "", &[("deaf", script)], "timeout: 1s, unproven: why");
    run.has("t/deaf/unchanged", "fail workload", "deleted b/1, ");
}

in_both_places!(outputs_are_collected_however_they_are_reached);

fn outputs_are_collected_however_they_are_reached(place: Place) {
    let scripts = [
        ("plain", "mkdir out; echo x >out/1"),
        ("linked", "mkdir real; ln -s real out; echo x >out/1"),
        ("hard", "mkdir out; echo x >first; ln first out/1; ln first zlast"),
        ("stale", "ln -s a out"),
        ("outside", "mkdir out; ln -s /etc/passwd out/1"),
    ];
    let (project, run) = run(place, "", &scripts, "expect: { files: [out/1] }");
    assert_eq!(run.red(), ["t/stale/files", "t/outside/files"]);
    assert_eq!(project.sh("cat out/t/*/files/out/1 | xargs"), "x x x");
}

#[test]
#[ignore = "needs Docker"]
fn a_job_in_a_container_can_be_interrupted_and_can_signal_its_own_group() {
    let scripts = [
        ("int", "! sh -c 'kill -INT $$; echo survived'"),
        ("group", "trap '' TERM; kill 0; echo over"),
    ];
    run(Place::Docker, "", &scripts, "unproven: why").1.exits(0);
}
