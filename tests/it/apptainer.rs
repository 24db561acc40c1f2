//! `--runtime apptainer`, with the real Apptainer. `contract` tests the rules that all back ends share.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::contract::case::{Backend, Case};
use crate::support::images::ROCM;
use crate::support::{MI300X, Outcome, Project, Registry, has, lacks, utf8, wait_for};

const AS_BOTH_USERS: [Backend; 2] = [Backend::ApptainerAsRoot, Backend::Apptainer];

fn as_root() -> Case {
    Case::small(Backend::ApptainerAsRoot)
}

fn with_gpus(backend: Backend) -> Case {
    let mut case = Case::small(backend);
    case.machine(&MI300X);
    case.suite["gpu"] = json!({ "arch": "gfx942" });
    case
}

/// Nothing runs, so it needs no Apptainer.
fn with_target(target: Value) -> Case {
    let mut case = Case::small(Backend::Host);
    case.suite["targets"]["t"] = target;
    case.gate("g", "true");
    case
}

#[test]
#[ignore = "needs Apptainer and root"]
fn a_job_gets_neither_the_users_home_nor_their_variables_nor_their_tmp() {
    for backend in AS_BOTH_USERS {
        let mut case = Case::small(backend);
        let aside = utf8(&case.aside).to_owned();
        case.write("../aside/private", "");
        case.project_mut().set("HOME", &aside);
        case.project_mut().set("LEAKED", "1");
        case.project_mut().set("APPTAINERENV_LEAKED_TOO", "1");
        case.project_mut().set("APPTAINER_BIND", &aside);
        case.gate("g", &format!("[ ! -e {aside} ]; [ ! -e $HOME/private ]; env; ls /dev; id -u"));
        case.run("").exits(0);
        lacks(&case.stdout("g"), "LEAKED");
        lacks(&case.stdout("g"), "fuse");
        assert!(case.stdout("g").ends_with("\n0\n"));
    }
}

#[test]
#[ignore = "needs Apptainer and root"]
fn a_variable_reaches_the_job_as_it_was_written() {
    let mut case = as_root();
    let value = "a,b $(touch ran) `x` 'c' \"d\"\n$HOME";
    case.gate("g", r#"printf '%s %s' "$HOME" "$ODD""#)["env"] =
        json!({ "ODD": value, "HOME": "/tmp" });
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), format!("/tmp {value}"));
}

#[test]
#[ignore = "needs Apptainer and root"]
fn a_job_gets_only_its_own_gpus() {
    for backend in AS_BOTH_USERS {
        let mut case = with_gpus(backend);
        let show = "ls /dev/kfd /dev/dri/* 2>/dev/null | xargs; env | grep -c VISIBLE || true";
        case.gate("two", &format!("[ -c /dev/kfd ]; {show}"))["gpu"] = json!({ "count": 2 });
        case.gate("none", show);
        case.project_mut().set("ROCR_VISIBLE_DEVICES", "9,4");
        case.run("").exits(0);
        assert_eq!(case.stdout("two"), "/dev/dri/renderD132 /dev/dri/renderD137 /dev/kfd\n0\n");
        assert_eq!(case.stdout("none"), "\n0\n");
    }
}

#[test]
#[ignore = "needs Apptainer and root"]
fn localhost_and_the_machines_name_resolve_with_no_network() {
    for backend in AS_BOTH_USERS {
        let mut case = Case::small(backend);
        case.target()["container"]["network"] = json!("none");
        case.gate("g", "grep -w localhost /etc/hosts; hostname -i");
        case.run("").exits(0);
        assert!(case.stdout("g").ends_with("\n127.0.0.1\n"), "{}", case.stdout("g"));
    }
}

#[test]
fn a_probe_gets_every_node_and_masks_so_that_the_profiler_numbers_gpus_as_hip_does() {
    let project = Project::plain_with_target("image: any.sif", "probes: { p: { run: [x] } }");
    project.set_key("gpu/arch", "gfx942");
    project.machine(&MI300X);
    let plan = project.probegate("plan --runtime apptainer --gpus 3").exits(0);
    let plan = plan.says("ROCR_VISIBLE_DEVICES=3;").says("HIP_VISIBLE_DEVICES=0");
    assert!(!plan.says("renderD128").says("renderD131").stdout.contains("_PG_"));
}

#[test]
#[ignore = "needs Apptainer and root"]
fn a_device_of_this_machine_is_passed_in_under_the_name_that_the_suite_gives() {
    let mut case = as_root();
    case.target()["container"]["devices"] = json!(["/dev/fuse", "/dev/full:/dev/renamed:rw"]);
    case.gate("g", "[ -c /dev/fuse ]; [ -c /dev/renamed ]");
    case.run("").exits(0);
}

#[test]
#[ignore = "needs Apptainer and root"]
fn a_probe_with_a_baseline_is_judged_and_replayed() {
    let mut case = with_gpus(Backend::ApptainerAsRoot);
    case.suite["targets"]["stable"] = case.target().clone();
    case.suite["probes"] = json!({ "p": {
        "run": ["true"], "region": "probe_region", "env": { "CAPTURE": "matmul" },
        "baseline": { "target": "stable", "max_slowdown": "5%" },
    } });
    let run = case.run("").exits(0).has("t/p/scoped", "pass", "");
    let run = run.has("t/p/speed", "pass", "");
    assert_eq!(case.run_to("../again", "replay ../out").verdicts(), run.verdicts());
}

#[test]
#[ignore = "needs Apptainer and root"]
fn what_prepare_changed_in_the_image_is_saved_and_reused() {
    for backend in AS_BOTH_USERS {
        let mut case = Case::small(backend);
        case.prepare("rm /bin/vi; echo installed >/opt/tool");
        case.target()["prepare"]["inputs"] = json!(["prepare.sh"]);
        case.gate("g", "[ ! -e /bin/vi ]; cat /opt/tool; echo changed >/opt/tool");
        case.run("").exits(0);
        case.run("").exits(0).has("t/setup/prepare", "pass", "reused");
        assert_eq!(case.stdout("g"), "installed\n");
    }
}

#[test]
#[ignore = "needs Apptainer and root"]
fn a_job_that_times_out_is_interrupted_once_and_can_still_write_its_files() {
    let mut case = as_root();
    let script = "trap 'sleep 1; echo stopped | cat >report; exit' INT; sleep 600";
    let gate = case.gate("g", script);
    gate["timeout"] = "3s".into();
    gate["artifacts"] = json!(["report"]);
    case.run("").exits(1).has("t/g/exit", "fail workload", "a timeout");
    assert_eq!(case.read("../out/t/g/files/report"), "stopped\n");
}

#[test]
#[ignore = "needs Apptainer and root"]
fn a_link_in_the_workspace_cannot_lead_to_a_file_of_the_runner() {
    let mut case = as_root();
    case.write("../aside/report", "the runner's own");
    let script = format!("ln -s {} out", case.aside.display());
    case.gate_that_must_write("g", "out/report", &script);
    case.run("").exits(1).has("t/g/files", "fail workload", "");
}

#[test]
#[ignore = "needs Apptainer and root"]
fn a_container_that_does_not_start_is_the_runners_fault() {
    let mut case = as_root();
    case.target()["container"]["devices"] = json!(["/dev/no-such-device"]);
    case.gate("g", "true")["xfail"] = json!({ "exit": "it is known to fail" });
    case.run("").exits(3).has("t/setup/image", "error runner", "could not start the container");
}

#[test]
#[ignore = "needs Apptainer and root"]
fn settings_that_apptainer_cannot_apply_are_reported() {
    let mut case = as_root();
    case.target()["container"] = json!({ "network": "none", "shm": "1g", "memory": "1g" });
    case.gate("g", "ls /sys/class/net >/dev/null; grep -c : /proc/net/dev");
    let warning = "does not apply container.shm, container.memory;";
    has(&case.run("").exits(0).says(warning).junit, warning);
    case.probegate("doctor").says(warning).says("apptainer version");
}

#[test]
#[ignore = "needs Apptainer, root and Docker"]
fn an_archive_is_converted_once_until_it_changes_and_clean_removes_it() {
    // As root, `clean --caches` would also remove other tests' caches from the engine.
    let mut case = Case::small(Backend::Apptainer);
    case.sh(&format!("docker save {} >../aside/image.tar", *ROCM));
    case.target()["image"] = "docker-archive:../aside/image.tar".into();
    case.gate("g", "true");
    let digest = case.sh("sha256sum <../aside/image.tar | cut -c -64");
    case.run("").exits(0).says("converting").has("t/setup/image", "pass", &digest);
    lacks(&case.run("").exits(0).said(), "converting");
    case.sh("touch ../aside/image.tar");
    case.run("").exits(0).says("converting");
    let kept = || case.sh("find ../aside/caches -name '*.sif' | wc -l");
    assert_eq!(kept(), "1");
    case.probegate("clean --caches").exits(0).says("removed the Apptainer image");
    assert_eq!(kept(), "0");
}

#[test]
#[ignore = "needs Apptainer, root, Docker and docker-registry"]
fn bisect_finds_the_bad_image_in_a_registry_and_drops_those_that_it_pulled() {
    let mut case = as_root();
    let registry = Registry::start(case.project_mut());
    let mut names = Vec::new();
    for (number, state) in ["good", "bad", "bad"].into_iter().enumerate() {
        registry.push(&case, &format!("nightly:{number}"), state);
        names.push(format!("{}/nightly:{number}", registry.address));
    }
    case.sh(&format!("docker rmi {}", names.join(" ")));
    case.project_mut().set("APPTAINER_DOCKER_USERNAME", "ci");
    case.project_mut().set("APPTAINER_DOCKER_PASSWORD", "secret");
    case.project_mut().set("APPTAINER_NOHTTPS", "1");
    case.gate("g", "grep good /nightly");
    let search =
        case.start(&format!("bisect t/g --drop-images --out ../search {}", names.join(" ")));
    let found = Outcome::new(search.wait_with_output().unwrap(), None).exits(0);
    found.says(&format!("first bad: {}", names[1]));
    assert_eq!(case.sh("find ../aside/caches -name '*.sif'"), "");
}

#[test]
#[ignore = "needs Apptainer and root"]
fn repro_and_its_printed_commands_use_apptainer_without_being_told() {
    let mut case = as_root();
    case.cache("c", "deep/cache");
    case.prepare("echo 7 >/opt/status; touch deep/cache/built");
    case.gate("g", "[ -e deep/cache/built ]; exit $(cat /opt/status)");
    case.run("").exits(1);
    case.project_mut().env.retain(|(name, _)| name != "PROBEGATE_RUNTIME");
    let again = case.run_to("../again", "repro ../out t/g").exits(1);
    again.has("t/g/exit", "fail workload", "saw exit 7");
    let commands = case.probegate("repro ../out t/g --print").exits(0).stdout;
    let typed = case.program("sh").args(["-c", &commands]).stdin(Stdio::null()).output().unwrap();
    Outcome::new(typed, None).exits(7);
}

#[test]
#[ignore = "needs Apptainer and root"]
fn the_script_that_plan_prints_runs_the_job() {
    let mut case = as_root();
    case.gate("g", "exit $STATUS")["env"] = json!({ "STATUS": "7" });
    let plan = Outcome::new(case.start("plan --format json").wait_with_output().unwrap(), None);
    let line = plan.json()["jobs"][1]["command"].as_str().unwrap().to_owned();
    Outcome::new(case.program("sh").args(["-c", &line]).output().unwrap(), None).exits(7);
}

#[test]
#[ignore = "needs Apptainer and root"]
fn clean_stops_the_container_of_a_killed_run() {
    let mut case = as_root();
    let marker = fastrand::u32(1_000_000..2_000_000);
    case.gate("g", &format!("echo began; exec sleep {marker}"));
    let mut run = case.start("run --out ../out");
    let log = case.dir.join("../out/t/g/stdout.log");
    wait_for("the job", || log.metadata().is_ok_and(|log| log.len() > 0));
    run.kill().unwrap();
    run.wait().unwrap();
    let sleepers = || case.sh(&format!("pgrep -fx 'sleep {marker}' || true"));
    assert_ne!(sleepers(), "");
    case.probegate("clean").exits(0);
    wait_for("the job to end", || sleepers().is_empty());
    wait_for("Apptainer's helpers to end", || !is_image_open(&case));
    assert_eq!(case.leftovers(run.id()), "");
}

/// Apptainer's helpers keep the image open while they serve its files.
fn is_image_open(case: &Case) -> bool {
    let image = case.aside.join("image.sif");
    let find = format!("find /proc/[0-9]*/fd -lname '{}*' 2>/dev/null || true", image.display());
    !case.sh(&find).is_empty()
}

#[test]
#[ignore = "needs Apptainer and root"]
fn a_job_that_must_be_killed_leaves_no_helper_running() {
    let mut case = as_root();
    case.gate("g", "trap '' INT TERM; while :; do sleep 1; done")["timeout"] = "2s".into();
    case.run("").exits(1).has("t/g/exit", "fail workload", "a timeout");
    wait_for("Apptainer's helpers to end", || !is_image_open(&case));
}

#[test]
#[ignore = "needs Apptainer and root"]
fn a_file_that_is_no_image_is_named() {
    let mut case = as_root();
    case.write("broken.sif", "not an image");
    case.target()["image"] = "broken.sif".into();
    case.gate("g", "true");
    case.run("").exits(3).has("t/setup/image", "error runner", "broken.sif");
}

#[test]
fn a_missing_image_file_is_named() {
    let run = with_target(json!({ "image": "gone.sif" })).run("--runtime apptainer").exits(3);
    run.has("t/setup/image", "error runner", "gone.sif: No such file");
}

#[test]
fn a_build_is_refused_with_what_to_do() {
    let run = with_target(json!({ "build": {} })).run("--runtime apptainer").exits(2);
    run.says("--image TARGET=docker-archive:FILE").says("probegate.yaml:");
}

#[test]
fn a_docker_volume_is_refused() {
    let target = json!({ "image": "x.sif", "container": { "mounts": ["models:/models"] } });
    with_target(target).run("--runtime apptainer").exits(2).says("`models` is a Docker volume");
}

#[test]
fn a_docker_network_is_refused() {
    let target = json!({ "image": "x.sif", "container": { "network": "backend" } });
    with_target(target).run("--runtime apptainer").exits(2).says("cannot join the network");
}

#[test]
fn docker_refuses_an_image_file_and_names_the_flag() {
    with_target(json!({ "image": "x.sif" })).run("").exits(2).says("pass --runtime apptainer");
}
