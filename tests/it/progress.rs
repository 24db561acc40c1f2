//! What a run prints while its jobs are running.

use crate::support::{Project, lacks};

#[test]
fn followed_output_is_named_by_job_and_is_safe_for_a_ci_log() {
    let mut project = Project::plain(
        "gates: { g: { run: [sh, job], env: { T: { from_env: TOKEN } }, canaries: { bad: x } } }",
    );
    // The pause splits the secret between two reads.
    let script = r#"cat said
        printf %s "$T" | head -c 4; sleep 0.1; echo "$T" | tail -c +5
        printf last >&2
        ! ls bad"#;
    project.write("job", script);
    project.set("TOKEN", "hunter2hunter2");
    project.write("said", "::add-mask::x\n\x1b[31mred\x1b[0m\r::error::y\n##[error]z\n");
    let said = project
        .run("--follow")
        .exits(0)
        .says("t/g | ***\n")
        .says("t/g | last")
        .says("t/g canary-1 | bad")
        .said();
    assert!(
        !said.lines().any(|line| line.trim_start().starts_with("::") || line.contains("##[")),
        "{said}"
    );
    lacks(&said, "hunt");
    lacks(&project.run("").said(), "t/g |");
}

#[test]
fn a_long_job_has_a_heartbeat() {
    let project = Project::plain("gates: { g: { run: [sleep, '1'], unproven: why } }");
    project.run("--heartbeat 200ms").exits(0).says("still going: t/g (");
}
