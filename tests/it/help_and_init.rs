//! `--help`, `completions` and `init`.

use crate::support::{Project, has};

#[test]
fn init_overwrites_nothing() {
    let project = Project::new();
    project.write("probes/matmul.py", "mine");
    project.probegate("init --builtin").exits(2).says("probes/matmul.py");
    assert_eq!(project.sh("find . -type f -exec cat {} +"), "mine");
}

#[test]
fn every_command_has_an_example_and_completions() {
    let project = Project::new();
    let help = project.probegate("--help").exits(0).stdout;
    let completions = project.probegate("completions bash").exits(0).stdout;
    let (list, _) = help.split_once("\nOptions:").unwrap();
    let commands: Vec<_> = list
        .lines()
        .filter(|line| line.starts_with("  ") && !line.starts_with("   "))
        .map(|line| line.split_whitespace().next().unwrap())
        .collect();
    assert!(commands.len() >= 20, "{help}");
    for command in commands {
        project
            .probegate(&format!("{command} --help"))
            .exits(0)
            .says(&format!("\n  probegate {command}"));
        has(&completions, command);
    }
}
