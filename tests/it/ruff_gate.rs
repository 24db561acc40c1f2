//! The `ruff` gate of the built-in suite.

use crate::support::images::RUFF;
use crate::support::{Project, has, repo};

#[test]
#[ignore = "needs Docker and ruff"]
fn the_real_ruff_is_green_only_when_it_can_fail() {
    let run = |file: &str, text: &str, flags: &[&str]| {
        let project = Project::built_in();
        project.write(file, text);
        project.set_key("gates/ruff/run", [&["ruff", "check", ".", "--no-cache"], flags].concat());
        project.run(&format!("--only rocm-7.2/ruff --image rocm-7.2={}", *RUFF))
    };
    let canary = "rocm-7.2/ruff/canary.probes/canary.py";
    run("ruff.toml", "", &["--no-fix"]).exits(0).has(canary, "pass", "by name");
    run("ruff.toml", "", &["--fix"]).exits(4).has(canary, "error unproved", "accepted it");
    run("dirty.py", "import os\n", &["--fix"]).exits(1).has(
        "rocm-7.2/ruff/unchanged",
        "fail workload",
        "dirty.py",
    );
    run("ruff.toml", "fix = true\n", &[]).exits(4).has(canary, "error unproved", "accepted it");
    let narrowed =
        run("ruff.toml", "include = ['benches/*.py', 'tests/python/*.py']\n", &["--no-fix"])
            .exits(4);
    assert_eq!(narrowed.red(), [canary]);
}

#[test]
fn every_folder_with_python_in_it_has_a_canary() {
    let suite = std::fs::read_to_string(repo("probegate.yaml")).unwrap();
    let files = ignore::Walk::new(repo(""))
        .map(|entry| entry.unwrap().into_path())
        // What the program embeds is not among the files that the suite is written with.
        .filter(|path| !path.starts_with(repo("target")) && !path.starts_with(repo("src")));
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
