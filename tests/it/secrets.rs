//! A secret reaches its job and nothing else.

use serde_json::json;

use crate::support::{Place, Project, has, lacks};

const SECRET: &str = "s3cr3t<&>token";
#[test]
#[ignore = "needs Docker"]
fn no_log_trace_report_plan_or_command_contains_a_secret() {
    for place in [Place::Docker, Place::Host] {
        let mut project = Project::from_folder(place, "secrets");
        project.set("MY_TOKEN", SECRET);
        let run = project.run("").exits(1).has("t/other/exit", "pass", "").has(
            "t/g/junit.***",
            "pass",
            "",
        );
        assert_eq!(project.read("out/t/p/stdout.log"), "***\n");
        has(&project.probegate("trace out/t/p/trace").stdout, "***Ailk");
        let printed =
            project.probegate("repro out t/p --print").exits(0).says("TOKEN=\"$MY_TOKEN\"").said();
        let plans = ["text", "json"]
            .map(|format| project.probegate(&format!("plan --format {format}")).exits(0).said());
        let stored = project.sh("find out; find out -type f -exec cat {} +");
        for text in [run.said(), printed, plans.concat(), stored] {
            lacks(&text, "3cr3t");
        }
    }
}

#[test]
fn a_missing_secret_is_an_error_before_anything_runs() {
    let project = Project::plain(
        "gates: { a: { run: ['true'], unproven: why }, b: { run: ['true'], env: { T: { from_env: ABSENT } }, unproven: why } }",
    );
    project.run("").exits(2).says("ABSENT, which is not set");
    assert!(!project.dir.join("out/t").exists());
    project.run("--only t/a").exits(0);
}

#[test]
fn a_secret_that_is_too_short_to_redact_is_refused() {
    let project = with_secret("1", "run: ['true'], unproven: why");
    project.run("").exits(2).says("too short");
}

fn with_secret(secret: &str, gate: &str) -> Project {
    let mut project =
        Project::plain(&format!("gates: {{ g: {{ env: {{ T: {{ from_env: T }} }}, {gate} }} }}"));
    project.set("T", secret);
    project
}

fn prints_its_secret(unwanted: &str) -> String {
    format!(
        "run: [sh, -c, 'echo started $T'], expect: {{ output: {{ matches: [started], lacks: [{unwanted}] }} }}"
    )
}

#[test]
fn redacting_a_secret_hides_nothing_from_a_check() {
    let project =
        with_secret("hf_Zq81kkPa77xY", &prints_its_secret("{ regex: 'hf_\\w+', example: hf_a }"));
    let run = project.run("").exits(1).has("t/g/output", "fail workload", "a secret was redacted");
    assert_eq!(project.run_to("again", "replay out").verdicts(), run.verdicts());
    lacks(&(run.said() + &project.sh("cat out/*.* out/t/g/*")), "Zq81");
}

#[test]
fn a_replay_cannot_look_for_new_text_in_a_redacted_log() {
    let project = with_secret("ERROR", &prints_its_secret("Traceback"));
    project.run("").exits(0);
    project.set_key("gates/g/expect/output/lacks", json!(["ERROR"]));
    project
        .probegate("replay out --suite probegate.yaml")
        .exits(4)
        .says("a secret was redacted from stdout.log");
}

#[test]
fn a_secret_that_names_a_forbidden_kernel_does_not_hide_it() {
    let kernels = "expect: { kernels: { k: { match: Cijk_, absent: Cijk_ } } }";
    let mut project = Project::on(
        Place::Host,
        &format!(
            "probes: {{ p: {{ run: ['true'], env: {{ CAPTURE: matmul, T: {{ from_env: T }} }}, {kernels} }} }}"
        ),
    );
    project.set("T", "Cijk");
    project
        .run("")
        .exits(1)
        .has("t/p/kernel.k", "fail workload", "redacted")
        .says("redacted from trace/host/10231_kernel_trace.csv");
}

#[test]
fn a_binary_that_is_altered_is_warned_of() {
    let project = with_secret(
        "secret",
        "run: [sh, -c, 'printf \"\\0$T\\0\" >built'], expect: { files: [built] }",
    );
    project.run("").exits(0).says("warning: a secret was redacted from files/built");
}

#[test]
fn no_secret_is_rebuilt_from_colours_or_escapes() {
    let project =
        with_secret("pa'ssw0rd99\n", "run: [sh, job], expect: { junit: { path: r.xml } }");
    project.write("job", r#"echo $T | GREP_COLORS= grep --color=always ss; echo a $T b
        printf '<testsuite><testcase name="a"><failure message="%s"/></testcase></testsuite>' "$(echo $T | sed "s/'/\&#39;/")" >r.xml; false"#);
    lacks(
        &(project.run("").exits(1).said() + &project.sh("find out -type f -exec cat {} +")),
        "w0rd99",
    );
}

#[test]
fn a_secret_that_also_occurs_in_the_trace_does_not_get_the_workload_blamed() {
    let probe = "probes: { p: { run: ['true'], env: { CAPTURE: matmul, V: { from_env: V } } } }";
    let mut project = Project::on(Place::Host, probe);
    project.set("V", "gfx942");
    let ran = project.run("").exits(4).has("t/p/arch", "error unproved", "take it from `vars`");
    assert_eq!(project.run_to("again", "replay out").verdicts(), ran.verdicts());
}
