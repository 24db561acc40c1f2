//! The container that starts during `prepare` is as good as a new one, or is not used. Nor is an
//! earlier run's ROCm version, if `prepare` could have changed it.

use serde_json::json;

use super::case::{Backend, Case};
use crate::support::images::GIT;
use crate::support::wait_for;

fn has_waited(case: &Case) -> bool {
    case.read("../out/debug.log").contains("its container has been waiting")
}

fn with_a_build_folder(prepare: &str) -> Case {
    let mut case = Case::small(Backend::engine());
    case.cache("build", "out/build");
    case.prepare(prepare);
    case
}

#[test]
#[ignore = "needs Docker"]
fn the_first_job_gets_a_waiting_container_with_all_that_prepare_left() {
    let mut case = with_a_build_folder("echo built >out/build/a; echo made >made; rm gone");
    case.secret("hunter2222");
    case.sh("touch gone");
    case.gate("g", "[ ! -e gone ]; cat out/build/a made; echo ${#TOKEN}; cat");
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), "built\nmade\n10\n");
    assert_eq!(has_waited(&case), case.backend != Backend::EngineApart);
}

#[test]
#[ignore = "needs Docker"]
fn a_job_gets_a_new_container_if_prepare_changed_the_image() {
    let mut case = with_a_build_folder("echo installed >/tmp/installed");
    case.gate("g", "cat /tmp/installed");
    case.run("").exits(0);
    assert!(!has_waited(&case));
}

#[test]
#[ignore = "needs Docker"]
fn a_job_gets_a_new_container_if_prepare_moved_the_place_of_a_cache() {
    let mut case = with_a_build_folder("echo built >out/build/a; sleep 3; mv out elsewhere");
    case.gate("g", "cat out/build/a");
    case.run("").exits(0);
    assert!(!has_waited(&case));
}

/// Starts a run, and returns it with the id of the container that waits while `prepare` does.
fn while_preparing(case: &mut Case) -> (std::process::Child, String) {
    let signals = case.signals();
    case.prepare(&format!("until [ -e {signals}/go ]; do sleep 0.1; done"));
    case.gate("g", &format!("touch {signals}/ran"));
    let child = case.start("run --out ../out");
    let mut waiting = String::new();
    wait_for("a container that waits", || {
        let ids = case.containers(child.id()).join(" ");
        let format = "{{.Id}} {{.State.Status}} {{json .Config.Cmd}}";
        waiting = case.sh(&format!(
            "docker inspect -f '{format}' {ids} 2>&1 | sed -n 's/ running .*_PG_GO.*//p'"
        ));
        !waiting.is_empty()
    });
    (child, waiting)
}

#[test]
#[ignore = "needs Docker"]
fn a_job_gets_a_new_container_if_the_waiting_one_was_removed() {
    if Backend::engine() == Backend::EngineApart {
        return;
    }
    let mut case = Case::small(Backend::engine());
    let (child, waiting) = while_preparing(&mut case);
    case.sh(&format!("docker kill {waiting}; docker wait {waiting}; touch ../aside/signals/go"));
    case.finish(child, "../out").exits(0);
    assert!(case.aside.join("signals/ran").exists());
}

#[test]
#[ignore = "needs Docker"]
fn the_waiting_container_of_a_killed_run_ends_without_running_the_job() {
    if Backend::engine() == Backend::EngineApart {
        return;
    }
    let mut case = Case::small(Backend::engine());
    let (mut child, waiting) = while_preparing(&mut case);
    let all = case.containers(child.id()).join(" ");
    child.kill().and_then(|()| child.wait()).unwrap();
    case.sh(&format!("timeout 20 docker wait {waiting}; docker rm -f {all}"));
    assert!(!case.aside.join("signals/ran").exists());
}

#[test]
#[ignore = "needs Docker"]
fn a_job_that_prints_what_ends_a_container_is_still_judged_by_its_status() {
    let mut case = Case::small(Backend::engine());
    case.gate("g", r"printf '\0probegate:end' >&2; printf '\0probegate:endS1\0'; sleep 1; exit 7");
    case.run("").exits(1).says("saw exit 7");
}

#[test]
#[ignore = "needs Docker"]
fn the_version_is_looked_for_again_only_if_it_may_not_be_the_images() {
    let is_inspected = |case: &Case| case.read("../out/debug.log").contains("inspect starts");
    let mut case =
        with_a_build_folder("mkdir -p rocm/.info; cp version rocm/.info; cp -r rocm/. out/build");
    case.write("version", "7.2.1");
    case.target()["rocm"] = "7.2".into();
    case.gate("g", "true");
    for is_cold in [true, false] {
        case.run("").exits(0).has("t/setup/rocm", "pass", "7.2.0");
        assert_eq!(is_inspected(&case), is_cold);
    }
    for place in ["/workspace/rocm", "rocm", "/workspace/out/build", "/proc/self/cwd/rocm"] {
        case.target()["env"] = json!({ "ROCM_PATH": place });
        for (version, status) in [("7.2.1", 0), ("6.4.1", 1)] {
            case.write("version", version);
            case.run("").exits(status);
        }
    }
}

#[test]
#[ignore = "needs Docker"]
fn what_a_waiting_container_says_as_it_starts_is_not_the_jobs() {
    let mut case = with_a_build_folder("sleep 2; cp /lib/*/libc.so.6 out/build/hook.so");
    // The test image's own shell is static, and so has no loader to complain.
    case.write(
        "image/Dockerfile",
        format!("FROM {}\nCOPY dash /bin/\nRUN ln -sf dash /bin/sh\n", *GIT),
    );
    case.sh("cp /bin/dash image");
    case.target().as_object_mut().unwrap().remove("image");
    case.target()["build"] = json!({ "context": "image" });
    case.gate("g", "true")["env"] = json!({ "LD_PRELOAD": "/workspace/out/build/hook.so" });
    case.run("").exits(0);
    assert_eq!(case.read("../out/t/g/stderr.log"), "");
}

#[test]
#[ignore = "needs Docker"]
fn a_folder_that_prepare_only_gave_another_mode_or_owner_is_kept_so() {
    for (change, folder, expected) in [
        ("chmod 777", "/etc", "777:0"),
        ("chmod 700", "/opt/cache", "700:0"),
        ("chown 55", "/tmp", "1777:55"),
    ] {
        let mut case = with_a_build_folder(&format!("{change} {folder}"));
        case.cache("pip", "/opt/cache/pip");
        case.gate("g", &format!("stat -c %a:%u {folder}"));
        case.run("").exits(0);
        assert_eq!(case.stdout("g").trim(), expected);
    }
}

#[test]
#[ignore = "needs Docker"]
fn the_version_is_that_of_a_rocm_in_the_source() {
    let mut case = Case::small(Backend::engine());
    case.target()["rocm"] = "7.2".into();
    case.target()["env"] = json!({ "ROCM_PATH": "/workspace/sdk" });
    case.write("sdk/.info/version", "6.4.1");
    case.gate("g", "true");
    case.run("").exits(1).has("t/setup/rocm", "fail workload", "6.4.1");
}
