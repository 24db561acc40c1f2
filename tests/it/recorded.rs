//! The commands that need nothing but the binary.

use crate::support::{Project, has};

#[test]
fn the_built_in_suite_is_green_on_its_recordings_and_every_report_says_recorded() {
    let mut project = Project::built_in();
    project.set("DOCKER_HOST", "unix:///nowhere");
    let run = project.run("--recorded").exits(0).says("[recorded]");
    assert_eq!((&run.run["schema"], &run.run["evidence"]), (&2.into(), &"recorded".into()));
    for id in [
        "rocm-6.4/matmul/scoped",
        "rocm-7.2/graph/kernel.randn",
        "rocm-7.2/two-processes/processes",
    ] {
        has(run.check(id)["control"].as_str().unwrap(), "failed, as it must");
    }
    assert!(run.checks().iter().all(|check| check["status"] == "pass"));
    has(&run.run["left_out"].to_string(), "rocm-7.2/ruff/exit");
    for report in ["junit.xml", "summary.md", "report.html"] {
        has(&project.read(&format!("out/{report}")), "these are recordings");
    }
    assert_eq!(project.read("out/suite.yaml"), project.read("probegate.yaml"));
}

#[test]
fn a_run_has_exactly_the_checks_of_its_plan() {
    let project = Project::built_in();
    let plan = project.probegate("plan --recorded --format json").exits(0).json();
    let planned: Vec<_> = plan["jobs"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|job| job["checks"].as_array().unwrap())
        .collect();
    assert_eq!(
        project.run("--recorded").checks().iter().map(|check| &check["id"]).collect::<Vec<_>>(),
        planned
    );
    project
        .probegate("plan --only '*7.2/matmul' --image rocm-7.2=mine")
        .exits(0)
        .says("--device /dev/kfd")
        .says("--entrypoint rocprofv3 mine");
    project.probegate("plan --image rocm-7=mine").exits(2).says("did you mean `rocm-7.2`?");
    project
        .probegate("plan prerelease.yaml --image mine")
        .exits(0)
        .says("--att-resource-mode code-object");
    project.probegate("plan --only nothing").exits(4);
}

#[test]
fn a_run_with_nothing_to_do_is_red() {
    for (jobs, why) in [
        ("", "the suite has no probe or gate"),
        ("gates: { g: { run: [x], unproven: why, skip: why } }", "all skipped"),
    ] {
        Project::plain(jobs).run("").exits(4).has("probegate/run/selection", "error unproved", why);
    }
}

#[test]
fn a_missing_recording_is_an_error() {
    let project = Project::built_in();
    project.sh("rm -r probes/recorded/rocm-6.4/graph");
    project.run("--recorded").exits(4).has(
        "rocm-6.4/graph/trace",
        "error unproved",
        "rocm-6.4/graph is missing",
    );
    project.edit("probegate.yaml", "    recorded: probes/recorded/rocm-7.2\n", "");
    project.run("--recorded").exits(4).has(
        "rocm-7.2/matmul/scoped",
        "error unproved",
        "has no recordings",
    );
    project.run("--recorded --only '*/ruff'").exits(4).has(
        "probegate/run/selection",
        "error unproved",
        "can decide none",
    );
}

#[test]
fn an_exception_replaces_expectations_check_by_check() {
    let project = Project::built_in();
    let exception = "    per_target: { rocm-6.4: { expect: { dispatches: 9, kernels: { gemm: { match: Cijk_, inside: 5 } } } } }\n  queued:";
    project.edit("probegate.yaml", "  queued:", exception);
    let run = project
        .run("--recorded")
        .exits(1)
        .has("rocm-6.4/matmul/kernel.randn", "pass", "")
        .has("rocm-6.4/matmul/ranges", "pass", "");
    assert_eq!(run.red(), ["rocm-6.4/matmul/dispatches", "rocm-6.4/matmul/kernel.gemm"]);
}

#[test]
fn an_xfail_that_holds_is_red_and_still_shows_its_control() {
    let project = Project::built_in();
    project.edit("probegate.yaml", "  queued:", "    xfail: { ranges: why }\n  queued:");
    let id = "rocm-7.2/matmul/ranges";
    let run = project.run("--recorded").exits(1).has(id, "fail workload", "but it passed");
    has(run.check(id)["control"].as_str().unwrap(), "failed, as it must");
}

#[test]
fn an_earlier_run_is_moved_aside_and_any_other_folder_is_refused() {
    let project = Project::built_in();
    project.run("--recorded").exits(0);
    let first = project.read("out/run.json");
    project.run("--recorded --only '*6.4/matmul'").exits(0);
    assert_eq!(project.read("out.1/run.json"), first);
    assert_eq!(
        project.sh("ls -A out | xargs; ls out/rocm-6.4"),
        "debug.log junit.xml report.html rocm-6.4 run.json suite.yaml summary.md\nmatmul"
    );
    project.probegate("run --recorded --out probes").exits(2).says("probes is not empty");
    assert!(project.dir.join("probes/matmul.py").exists());
}

#[test]
fn init_overwrites_nothing() {
    let project = Project::new();
    project.write("probes/matmul.py", "mine");
    project.probegate("init").exits(2).says("probes/matmul.py");
    assert_eq!(project.sh("find . -type f -exec cat {} +"), "mine");
}

#[test]
fn every_command_has_an_example_and_completions() {
    let project = Project::new();
    let help = project.probegate("--help").exits(0).stdout;
    let completions = project.probegate("completions bash").exits(0).stdout;
    let commands = help
        .split("Commands:\n")
        .nth(1)
        .unwrap()
        .lines()
        .take_while(|line| !line.starts_with("  help"));
    let commands: Vec<_> = commands
        .filter(|line| !line.starts_with("   "))
        .map(|line| line.split_whitespace().next().unwrap())
        .collect();
    assert!(commands.len() >= 13);
    for command in commands {
        project
            .probegate(&format!("{command} --help"))
            .exits(0)
            .says(&format!("\n  probegate {command}"));
        has(&completions, command);
    }
}

#[test]
fn earlier_runs_of_the_default_folder_share_one_folder_that_git_ignores() {
    let project = Project::built_in();
    project.sh("git init -q");
    for _ in 0..3 {
        project.probegate("run --recorded").exits(0);
    }
    assert_eq!(
        project.sh("ls -d probegate-out* probegate-out.earlier/* | xargs"),
        "probegate-out probegate-out.earlier probegate-out.earlier/1 probegate-out.earlier/2"
    );
    crate::support::lacks(&project.sh("git status --short"), "earlier");
    let history = project.probegate("history probegate-out probegate-out.earlier --format json");
    assert_eq!(history.exits(0).json()["runs"].as_array().unwrap().len(), 3);
}
