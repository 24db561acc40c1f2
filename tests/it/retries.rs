//! `run --retries`.

use crate::support::{Place, Project, has, lacks};

#[test]
fn only_the_runners_faults_are_retried_and_reports_show_each_attempt() {
    let mut project = Project::from_folder(Place::Host, "retries");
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
