//! A secret reaches its job and nothing else.

use serde_json::json;

use crate::support::{Place, Project, captures, has, lacks};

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

#[test]
fn a_secret_in_anything_that_a_run_stores_is_refused() {
    const TOKEN: &str = "hf_made_up_for_a_test";
    let project = with_secret(TOKEN, "run: ['true'], unproven: why");
    let refuses = |command: &str| {
        let said = project.probegate(command).exits(2).says("contains the secret T").said();
        lacks(&(said + &project.sh("cat probegate-out/*.* 2>/dev/null || true")), TOKEN);
    };
    for flags in ["--only t/g -- --token=", "--image t=", "--only "] {
        refuses(&format!("run {flags}{TOKEN}"));
        refuses(&format!("plan {flags}{TOKEN}"));
    }
    project.edit("probegate.yaml", "why", TOKEN);
    refuses("run");
}

#[test]
fn any_rocpd_file_that_a_job_leaves_loses_its_environment() {
    let project =
        Project::plain("gates: { g: { run: ['true'], artifacts: [kept/], unproven: why } }");
    let packed = captures("profiler/7.x/unsynced-nohip/nullgpu/10272_results.db.gz");
    project.sh(&format!("mkdir kept; gzip -dc '{}' >kept/any.name", packed.display()));
    let token = "the-runners-own-token";
    let database = rusqlite::Connection::open(project.dir.join("kept/any.name")).unwrap();
    let query =
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'rocpd_info_process%'";
    let table: String = database.query_row(query, [], |row| row.get(0)).unwrap();
    database.execute(&format!("UPDATE \"{table}\" SET environment = '{token}'"), []).unwrap();
    rusqlite::Connection::open(project.dir.join("kept/other.db"))
        .unwrap()
        .execute("CREATE TABLE a (b)", [])
        .unwrap();
    project.sh(&format!(
        "head -c -8192 kept/any.name >kept/torn; echo {token} >kept/1_results.db-wal"
    ));
    project.run("").exits(0);
    lacks(&project.sh("cat out/t/g/files/kept/*"), token);
    project.sh("cmp kept/other.db out/t/g/files/kept/other.db");
}

#[test]
fn files_whose_names_become_one_are_both_kept() {
    let script = r#"for n in $T \052\052\052 \351 \350; do echo >"$(printf "o-$n.txt")"; done"#;
    let project =
        with_secret("hunter2", "run: [sh, -f, job], artifacts: ['o-*.txt'], unproven: why");
    project.write("job", script.replace('\\', "\\\\"));
    project.run("").exits(0);
    assert_eq!(project.sh("ls out/t/g/files/*.txt | wc -l"), "4");
}

#[test]
fn an_error_in_the_suite_does_not_quote_a_secret() {
    for mistake in ["tiemout: 1m", "timeout: hunter2secretvalue", "]"] {
        let gate = format!("run: [fetch, hunter2secretvalue], {mistake}");
        let said = with_secret("hunter2secretvalue", &gate).run("").exits(2).says("***").said();
        lacks(&said, "hunter2");
    }
}

#[test]
fn an_error_in_the_suite_quotes_a_variable_from_the_environment() {
    let mut project = Project::plain("vars: { A: { from_env: A, default: gfx942, oops: 1 } }");
    project.set("A", "gfx942");
    project.run("").exits(2).says("default: gfx942");
}

#[test]
fn a_secret_in_a_log_does_not_fail_the_code_check() {
    let gate = "run: [sh, -c, 'echo $T'], expect: { code: { files: [k.co], archs: [gfx942] } }";
    let project = with_secret("hunter2secretvalue", gate);
    project.write("k.co", crate::kernels::code_object("gfx942"));
    project.run("").exits(0);
}

#[test]
#[ignore = "needs Python"]
fn a_gzipped_database_loses_its_environment_too() {
    let project = Project::plain(
        "gates: { g: { run: [sh, -c, 'python3 db.py && gzip 1_results.db'], expect: { files: [1_results.db.gz] } } }",
    );
    project.write("db.py", "import sqlite3\nsqlite3.connect('1_results.db').executescript(\"create table rocpd_info_process(environment); insert into rocpd_info_process values('hunter22')\")");
    project.run("").exits(0);
    let kept = project.sh("zcat out/t/g/files/1_results.db.gz | tr -cd a-z0-9_");
    assert!(kept.contains("rocpd_info_process") && !kept.contains("hunter22"), "{kept}");
}
