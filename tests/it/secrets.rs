//! A secret reaches its job and nothing else.

use crate::support::{Place, Project, has, lacks};

const SECRET: &str = "s3cr3t<&>token";
const JOBS: &str = r#"
probes:
  p:
    run: [sh, -c, 'printf s3cr; sleep 0.3; printf "%s\n" "${TOKEN#s3cr}"; echo "$TOKEN" >&2; exit 1']
    env: { TOKEN: { from_env: MY_TOKEN }, CAPTURE: matmul, SPOIL: 'echo "$TOKEN" >"$TOKEN.txt"; sed -i "s/Cijk_/$(echo $TOKEN | sed "s/&/\\\\&/")/" host/*kernel*' }
gates:
  g:
    run: [sh, -c, 'echo "<testsuite><testcase name=\"$(echo $TOKEN | sed "s/&/\&amp;/; s/</\&lt;/; s/>/\&gt;/")\"/></testsuite>" >r.xml']
    env: { TOKEN: { from_env: MY_TOKEN } }
    expect: { junit: { path: r.xml } }
  other:
    run: [sh, -c, 'test -z "$TOKEN$MY_TOKEN"']
    unproven: why
"#;

#[test]
#[ignore = "needs Docker, root and ../shared"]
fn no_log_trace_report_plan_or_command_holds_a_secret() {
    for place in [Place::Docker, Place::Host] {
        let mut project = Project::on(
            place,
            &JOBS.replace("printf s3cr", "printf %.4s $TOKEN").replace("#s3cr", "#????"),
        );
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
        lacks(
            &[
                run.said(),
                printed,
                plans.concat(),
                project.sh("find out; find out -type f -exec cat {} +"),
            ]
            .concat(),
            "3cr3t",
        );
    }
}

#[test]
fn a_missing_secret_is_an_error_before_anything_runs() {
    let mut project = Project::plain(
        "gates: { a: { run: ['true'], unproven: why }, b: { run: ['true'], env: { T: { from_env: ABSENT } }, unproven: why } }",
    );
    project.run("").exits(2).says("ABSENT, which is not set");
    assert!(!project.dir.join("out/t").exists());
    project.run("--only t/a").exits(0);
    project.set("ABSENT", "1");
    project.run("").exits(2).says("too short");
}
