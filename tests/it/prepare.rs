//! A target's `prepare`, in containers and on the host.

use serde_json::json;

use crate::support::images::ROCM;
use crate::support::{Place, Project, has, lacks};

in_both_places!(
    every_job_starts_from_what_prepare_left,
    a_failed_prepare_blocks_its_target,
    a_prepare_that_times_out_fails,
    a_secret_of_prepare_reaches_no_job_or_log,
    a_prepare_that_leaves_a_secret_in_a_file_is_an_error,
    a_gate_cannot_hide_a_change_behind_prepare,
);

fn every_job_starts_from_what_prepare_left(place: Place) {
    let project = Project::from_folder(place, "prepare");
    let prepare = json!({ "run": ["sh", "-e", "install.sh"], "env": { "ONLY_HERE": "x" } });
    project.set_key("targets/t/prepare", prepare);
    project.write("old/file", "");
    project.write("lib", "good");
    let child = project.spawn("run --parallel 1 --out ../out");
    let pid = child.id();
    let run = project.finish(child, "../out").exits(0).has("t/setup/prepare", "pass", "exited 0");
    let run = run.says("`prepare` changed or deleted source files, and jobs get them so: old/file");
    let built = project.read("../out/t/p/stdout.log");
    for job in ["g+1", "g+2"] {
        assert_eq!(project.read(&format!("../out/t/{job}/stdout.log")), built);
    }
    assert_eq!(
        project.sh("ls | xargs"),
        "install.sh lib old probegate.yaml reads-and-writes.sh uses-lib.sh"
    );
    assert_eq!(project.run_to("../again", "replay ../out").verdicts(), run.verdicts());

    project.run_to("../repro", "repro ../out t/installed --yes").exits(0).has(
        "t/setup/prepare",
        "pass",
        "",
    );
    project.write("../by-hand.sh", project.probegate("repro ../out t/g+1 --print").exits(0).stdout);
    let by_hand = project.program("sh").arg("../by-hand.sh").output().unwrap();
    assert!(by_hand.status.success(), "{by_hand:?}");
    if place == Place::Docker {
        assert_eq!(project.volumes_and_images(pid), 0);
    }

    project.set_key("targets/t/prepare/run", json!(["true"]));
    let other = project.run_to("../again", "replay ../out --suite probegate.yaml").exits(4);
    other.has("t/g+1/exit", "error unproved", "prepare differed");
}

fn a_failed_prepare_blocks_its_target(place: Place) {
    let jobs = "gates: { g: { matrix: { n: [1, 2, 3] }, run: ['true', '${{ matrix.n }}'], unproven: why } }";
    let project = Project::with_target(
        place,
        "prepare: { run: [sh, -c, 'echo no such $0 >&2; exit 3', wheel] }",
        jobs,
    );
    let run = project.run("").exits(1).has("t/setup/prepare", "fail workload", "saw exit 3");
    let run =
        run.has("t/g+2/exit", "error workload", "blocked by setup/prepare").says("| no such wheel");
    has(&run.junit, "no such wheel");
}

fn a_prepare_that_times_out_fails(place: Place) {
    let prepare = "prepare: { run: [sh, -c, 'sleep 60'], timeout: 2s }";
    let project =
        Project::with_target(place, prepare, "gates: { g: { run: ['true'], unproven: why } }");
    project.run("").exits(1).has("t/setup/prepare", "fail workload", "within 2s, saw a timeout");
}

/// A project whose `prepare` runs this script with a secret, and whose gate fails if it finds one.
fn prepared_with_a_secret(place: Place, script: &str) -> Project {
    let prepare = "prepare: { run: [sh, prepare.sh], env: { TOKEN: { from_env: CI_TOKEN } } }";
    let gate = "gates: { g: { run: [sh, look.sh], unproven: why } }";
    let mut project = Project::with_target(place, prepare, gate);
    project.write("prepare.sh", format!("{script}; test -n \"$TOKEN\""));
    project.write("look.sh", r#"test -z "$TOKEN" && ! ls /probegate/variables"#);
    project.set("CI_TOKEN", "it's a s3cret");
    project
}

fn a_secret_of_prepare_reaches_no_job_or_log(place: Place) {
    let project = prepared_with_a_secret(place, "echo $TOKEN");
    project.run("--follow").exits(0).says("t/setup prepare | ***");
}

fn a_prepare_that_leaves_a_secret_in_a_file_is_an_error(place: Place) {
    for file in ["kept", "$HOME/.netrc"] {
        let project = prepared_with_a_secret(place, &format!("echo $TOKEN >{file}"));
        let run = project.run("").exits(1).has(
            "t/setup/prepare",
            "error workload",
            "left a secret in a file",
        );
        lacks(&run.has("t/g/exit", "error workload", "blocked by setup/prepare").said(), "s3cret");
    }
}

fn a_gate_cannot_hide_a_change_behind_prepare(place: Place) {
    let jobs = "gates: { g: { run: [sh, -c, 'echo fixed >src/a.py; rm made'], expect: { files: [report] } } }";
    let project = Project::with_target(
        place,
        "prepare: { run: [sh, -c, 'echo x | tee made report src/new'] }",
        jobs,
    );
    project.write("src/a.py", "broken");
    let run = project.run("").exits(1).has("t/g/unchanged", "fail workload", "deleted src/a.py;");
    run.has("t/g/files", "fail workload", "did not write it");
}

#[test]
fn a_gate_that_changes_a_file_that_prepare_has_changed_is_red() {
    let jobs = "gates: { g: { run: [sh, -c, 'echo fixed >a.py; touch report'], expect: { files: [report] } } }";
    let prepare = "prepare: { run: [sh, -c, 'echo more >>a.py'] }";
    let project = Project::with_target(Place::Host, prepare, jobs);
    project.write("a.py", "broken\n");
    project.run("").exits(1).has("t/g/unchanged", "fail workload", "a.py");
}

#[test]
#[ignore = "needs Docker"]
fn prepare_runs_on_the_image_that_the_command_line_names_and_as_its_user() {
    let target = "image: unused, container: { user: '1234' }, prepare: { run: [sh, -c, 'id -u | tee /tmp/made built'] }";
    let gate =
        "gates: { g: { run: [cat, /tmp/made, built], expect: { output: { matches: ['1234'] } } } }";
    let project = Project::plain_with_target(target, gate);
    project.run(&format!("--image {}", *ROCM)).exits(0);
}
