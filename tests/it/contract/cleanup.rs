//! Rule 5: probegate removes all that it made and nothing else, and leaves no secret in any file.

use serde_json::json;

use super::case::{Backend, Case};
use crate::support::{BIN, Outcome, Project, lacks, wait_for};

const SECRET: &str = "hunter's\n2222";
/// The part of it that has only one spelling.
const TELLTALE: &str = "2222";

on_every_backend!(
    a_folder_that_a_job_made_read_only_is_removed,
    a_secret_reaches_its_job_whole,
    no_file_contains_a_secret_once_a_run_is_killed,
    a_secret_that_prepare_leaves_is_found_under_any_name,
    a_file_with_an_odd_name_and_no_secret_is_accepted,
);

fn a_folder_that_a_job_made_read_only_is_removed(backend: Backend) {
    let mut case = Case::new(backend);
    case.gate("g", "mkdir -p $HOME/go/mod new/deep; touch $HOME/go/mod/f new/deep/f; chmod -R a-w $HOME/go new");
    lacks(&case.run("").exits(0).said(), "probegate clean");
}

fn a_secret_reaches_its_job_whole(backend: Backend) {
    let mut case = Case::small(backend);
    case.secret(SECRET);
    case.gate("g", r#"printf %s "$TOKEN" | sha256sum; cat"#);
    case.run("").exits(0);
    assert_eq!(case.stdout("g").trim(), case.sh(&format!("printf %s \"{SECRET}\" | sha256sum")));
}

fn no_file_contains_a_secret_once_a_run_is_killed(backend: Backend) {
    let mut case = Case::new(backend);
    case.secret(SECRET);
    case.gate("g", r#"echo "$TOKEN" | tee kept; seq 5; sleep 600"#);
    let mut run = case.start("run --out ../out");
    let log = case.dir.join("../out/t/g/stdout.log");
    wait_for("the job's output", || {
        std::fs::read_to_string(&log).is_ok_and(|it| it.contains("***"))
    });
    // This is all that a restart of the machine would leave, apart from the job's own file.
    let holders = || {
        case.sh(&format!(
            "grep -rlE '^{TELLTALE}$' ../out ../aside/tmp ../aside/caches --exclude=kept || true"
        ))
    };
    assert_eq!(holders(), "");
    for container in case.containers(run.id()).iter().filter(|_| backend.is_engine()) {
        lacks(&case.sh(&format!("docker inspect {container} || true")), "hunter");
    }
    run.kill().unwrap();
    run.wait().unwrap();
    wait_for("the watchdog to tidy up", || case.leftovers(run.id()).is_empty());
    assert_eq!(case.sh(&format!("grep -rlE '^{TELLTALE}$' ../aside/caches || true")), "");
}

fn a_secret_that_prepare_leaves_is_found_under_any_name(backend: Backend) {
    for leak in [r#"echo "$TOKEN" >$HOME/$(printf 'caf\351')"#, r#"ln -s "$TOKEN" link"#] {
        let mut case = Case::small(backend);
        case.secret(SECRET);
        case.prepare(leak);
        case.gate("g", "true");
        case.run("").exits(1).has("t/setup/prepare", "error workload", "left a secret");
    }
}

fn a_file_with_an_odd_name_and_no_secret_is_accepted(backend: Backend) {
    let mut case = Case::small(backend);
    case.secret(SECRET);
    case.prepare(r"touch $HOME/$(printf 'caf\351') $(printf 'th\351')");
    case.gate("g", "true");
    case.run("").exits(0);
}

/// Runs a shell command in a mount namespace of its own, in which there is no engine.
fn apart(project: &Project, script: &str) -> Outcome {
    let script = format!("mount -t tmpfs none /var/run; {script}");
    let mut command = project.program("unshare");
    command.env_remove("DOCKER_HOST").env("P", BIN).args(["-m", "sh", "-ec", &script]);
    Outcome::new(command.output().unwrap(), None)
}

#[test]
#[ignore = "needs root"]
fn clean_removes_the_caches_and_none_of_the_users_files_beside_them() {
    let mut case = Case::small(Backend::Host);
    case.cache("c", "cache");
    case.gate("g", "touch cache/cached");
    case.run("").exits(0);
    case.write("../aside/caches/probegate/models/weights", "");
    case.write("../aside/caches/probegate/notes", "");
    apart(&case, "$P clean --caches").exits(0);
    assert_eq!(
        case.sh("cd ../aside/caches/probegate; find . -type f | sort | xargs"),
        "./models/weights ./notes"
    );
}

#[test]
#[ignore = "needs root"]
fn the_folder_of_a_run_that_a_restart_cut_short_is_removed() {
    for command in ["clean", "run --only t/quick --out ../again"] {
        let mut case = Case::new(Backend::Host);
        case.gate("slow", "echo began; sleep 600");
        case.gate("quick", "true");
        let mut run = case.start("run --only t/slow --out ../out");
        let log = case.dir.join("../out/t/slow/stdout.log");
        wait_for("the job", || log.metadata().is_ok_and(|log| log.len() > 0));
        let restart = "cat /proc/sys/kernel/random/uuid >../boot; mount --bind ../boot /proc/sys/kernel/random/boot_id";
        apart(&case, &format!("{restart}; $P {command}")).exits(0);
        assert_ne!(case.leftovers(run.id()), "", "a run that holds its lock is alive");
        run.kill().unwrap();
        run.wait().unwrap();
        apart(&case, &format!("{restart}; $P {command}")).exits(0);
        assert_eq!(case.leftovers(run.id()), "", "{command}");
    }
}

#[test]
#[ignore = "needs root"]
fn what_a_host_job_mounted_in_its_workspace_is_not_removed() {
    let mut case = Case::small(Backend::Host);
    case.write("../aside/data/weights", "the only copy");
    case.gate("g", &format!("mkdir data; mount --bind '{}/data' data", case.aside.display()));
    case.gate("next", "test ! -e data");
    case.run("--parallel 1").exits(0);
    assert_eq!(case.read("../aside/data/weights"), "the only copy");
}

#[test]
fn a_variable_that_contains_a_secret_is_refused_and_not_stored() {
    let variables = [
        (json!({ "from_env": "CI_TOKEN" }), ""),
        (json!("x"), "--set 'URL=https://me:hunter2222@x'"),
    ];
    for (variable, flags) in variables {
        let mut case = Case::small(Backend::Host);
        case.secret("hunter2222");
        case.suite["vars"] = json!({ "URL": variable });
        case.gate("g", "true")["env"] = json!({ "URL": "${{ vars.URL }}" });
        let run = case.run(flags).exits(2).says("contains the secret CI_TOKEN");
        lacks(&(run.said() + &case.sh("cat ../out/*")), "hunter2222");
    }
}

#[test]
fn clean_keeps_a_state_that_a_dead_runs_step_may_still_write_in() {
    let mut case = Case::small(Backend::Host);
    case.cache("c", "cache");
    case.gate("g", "touch cache/cached");
    case.run("").exits(0);
    let state = case.states().remove(0);
    case.write(format!("{state}/in-use.json"), "{}");
    case.write(format!("{state}/slots/0/holder"), "container.0123456789ab");
    // An engine that does not answer may still be running the container.
    let engine = format!("unix://{}/engine.sock", case.aside.display());
    case.write("../aside/engine.sock", "");
    case.project_mut().set("DOCKER_HOST", &engine);
    case.probegate("clean --caches").says("a dead run's container still uses it");
    assert_eq!(case.sh(&format!("ls '{state}'/caches/*")), "cached");
}
