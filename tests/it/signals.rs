//! A run that is stopped by a signal, and a job that is stopped by its timeout.

use std::process::{Child, Stdio};

use crate::support::running::{SLEEPER, is_dead, started};
use crate::support::{Place, Project, wait_for};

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
fn a_timeout_stops_a_host_jobs_whole_process_group() {
    let project = Project::plain(
        "gates: { g: { run: [sh, -c, '(trap \"\" TERM; exec sleep 600) & echo $!; touch litter; wait'], timeout: 1s, unproven: why } }",
    );
    project.run("").exits(1).has("t/g/exit", "fail workload", "within 1s, saw a timeout");
    wait_for("the child to die", || is_dead(project.read("out/t/g/stdout.log").trim()));
    assert_eq!(project.sh("ls . ../aside/tmp -A | xargs"), ".: out probegate.yaml ../aside/tmp:");
}

/// Starts a run of [`SLEEPER`] through a program such as `nohup`, and waits until its job has begun.
fn started_under(project: &Project, wrapper: &[&str]) -> Child {
    let run = project.command("run --out out");
    let mut command = project.program(wrapper[0]);
    command.args(&wrapper[1..]).arg(run.get_program()).args(run.get_args());
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let log = project.dir.join("out/t/p/stdout.log");
    wait_for("the job to begin", || log.metadata().is_ok_and(|log| log.len() > 0));
    child
}

#[test]
fn under_nohup_a_closed_terminal_does_not_stop_a_run() {
    let project = Project::on(Place::Host, SLEEPER);
    let child = started_under(&project, &["nohup"]);
    project.sh(&format!("kill -HUP {0}; sleep 1; kill -TERM {0}", child.id()));
    let run = project.finish(child, "out").exits(143);
    run.has("probegate/run/interrupted", "error unproved", "TERM");
}

#[test]
fn hup_and_quit_stop_a_run_as_term_does() {
    for (signal, code) in [("HUP", 129), ("QUIT", 131)] {
        let project = Project::on(Place::Host, SLEEPER);
        // The tests themselves may run under `nohup`.
        let child = started_under(&project, &["env", "--default-signal=HUP"]);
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
    wait_for("the copy", || !project.sh("find ../aside -name draft").is_empty());
    project.sh(&format!("kill -TERM {}", child.id()));
    project.finish(child, "out").exits(143);
    assert_eq!(project.sh("ls -A ../aside/tmp; find ../aside -size +1M"), "");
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
