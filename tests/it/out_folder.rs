//! What a run does with a folder that is already at `--out`.

use crate::support::{Project, lacks};

#[test]
fn an_earlier_run_is_moved_aside() {
    let project = Project::built_in();
    project.run("--recorded").exits(0);
    let first = project.read("out/run.json");
    project.run("--recorded --only '*6.4/matmul'").exits(0);
    assert_eq!(project.read("out.1/run.json"), first);
    assert_eq!(
        project.sh("ls -A out | xargs; ls out/rocm-6.4"),
        "debug.log expanded-suite.json junit.xml report.html rocm-6.4 run.json suite.yaml summary.md\nmatmul"
    );
}

#[test]
fn a_folder_that_is_no_run_is_not_overwritten() {
    let project = Project::built_in();
    project.probegate("run --recorded --out probes").exits(2).says("probes is not empty");
    assert!(project.dir.join("probes/matmul.py").exists());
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
    lacks(&project.sh("git status --short"), "earlier");
    let history = project.probegate("history probegate-out probegate-out.earlier --format json");
    assert_eq!(history.exits(0).json()["runs"].as_array().unwrap().len(), 3);
}
