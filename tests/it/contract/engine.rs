//! The parts of the contract that only a container engine can break.

use serde_json::json;

use super::case::{Backend, Case};
use crate::support::images::{GIT, ROCM, RUFF};
use crate::support::{Project, has, wait_for};

/// A case whose image is built from the test image by these steps.
fn with_image(steps: &str) -> Case {
    let mut case = Case::new(Backend::engine());
    case.write("image/Dockerfile", format!("FROM {}\n{steps}\n", *ROCM));
    case.target().as_object_mut().unwrap().remove("image");
    case.target()["build"] = json!({ "context": "image" });
    case
}

#[test]
#[ignore = "needs Docker"]
fn the_source_arrives_whatever_the_image_has_at_its_place() {
    for steps in ["WORKDIR /workspace/bulk", "VOLUME /workspace", "VOLUME /workspace/bulk"] {
        let mut case = with_image(steps);
        case.gate("reads", "[ $(cat bulk/* | wc -l) = 250 ]");
        case.gate("fixes", "echo fixed >bulk/7");
        let run =
            case.run("").exits(1).has("t/fixes/unchanged", "fail workload", "deleted bulk/7;");
        assert_eq!(run.red().len(), 1, "{steps}: {}", run.said());
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_file_in_the_images_own_workspace_is_not_written_by_a_job() {
    let mut case = with_image("COPY Dockerfile /workspace/results/report");
    case.gate_that_must_write("named", "results/report", "true");
    case.gate_that_must_write("glob", "results/*", "true");
    assert_eq!(case.run("").exits(1).red(), ["t/named/files", "t/glob/files"]);
}

#[test]
#[ignore = "needs Docker"]
fn an_image_needs_nothing_but_a_shell() {
    let mut case = with_image("");
    let image = "FROM scratch\nCOPY root /\nENV PATH=/bin\n";
    case.write("image/Dockerfile", image);
    case.sh("mkdir -p image/root/bin; cp /bin/dash image/root/bin/sh
        ldd /bin/dash | grep -o '/[^ ]*' | xargs cp -L --parents -t image/root");
    case.secret("hunter2222");
    case.prepare("echo stale >report");
    case.gate_that_must_write("writes", "report", "echo $TOKEN >report; echo >bulk/new");
    case.gate_that_must_write("idle", "report", "true");
    case.gate("fixes", "echo fixed >bulk/7");
    assert_eq!(case.run("").exits(1).red(), ["t/idle/files", "t/fixes/unchanged"]);
}

#[test]
#[ignore = "needs Docker"]
fn a_named_user_can_write_beside_a_cache_in_its_home() {
    let mut case =
        with_image("COPY --chown=1234:77 Dockerfile /home/ci/\nCOPY passwd /etc/\nUSER ci");
    case.write("image/passwd", "ci:x:1234:77::/home/ci:/bin/sh\n");
    case.cache("pip", "/home/ci/.cache/pip");
    case.gate("g", "mkdir /home/ci/.cache/miopen /home/ci/.cache/pip/wheels; stat -c %u:%g bulk/1");
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), "1234:77\n");
}

#[test]
#[ignore = "needs Docker and root"]
fn git_in_a_root_container_trusts_an_ordinary_users_source_and_caches() {
    let mut case = Case::small(Backend::Engine);
    case.target()["image"] = GIT.as_str().into();
    case.suite["with_git"] = true.into();
    case.cache("c", "build");
    case.prepare("git init -q made");
    case.gate(
        "g",
        "git clone -q . /tmp/clone; git -C made status
        [ -d build/deps/one ] || git init -q build/deps/one; git -C build/deps/one status
        [ $(stat -c %u build/deps) = 0 ]",
    );
    case.sh(
        "git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm first",
    );
    case.project_mut().run_as_engine_user();
    for _cold_then_warm in 0..2 {
        case.run("").exits(0);
    }
}

#[test]
#[ignore = "needs Docker and root"]
fn an_ordinary_users_jobs_get_the_owners_that_prepare_gave() {
    let mut case = Case::small(Backend::Engine);
    case.prepare("mkdir db; touch 'db/a b' log; chown -R 999:998 db; chgrp 997 log");
    case.target()["prepare"]["inputs"] = json!(["prepare.sh"]);
    case.gate("g", "stat -c %u:%g db db/* log | xargs");
    case.project_mut().run_as_engine_user();
    for news in ["preparing", "reusing"] {
        case.run("").exits(0).says(news);
        assert_eq!(case.stdout("g"), "999:998 999:998 0:997\n");
    }
}

#[test]
#[ignore = "needs Docker"]
fn an_edit_by_prepare_that_keeps_a_files_size_and_time_reaches_jobs() {
    let mut case = with_image("RUN echo old >/opt/file; chown 5:6 /opt/file; sleep 1");
    case.prepare("cp -p /opt/file new; echo new >new; touch -r /opt/file new; cp -p new /opt/file");
    case.gate("g", "cat /opt/file; stat -c %u:%g /opt/file");
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), "new\n5:6\n");
}

#[test]
#[ignore = "needs Docker"]
fn files_that_come_back_from_the_engine_keep_their_modes_and_follow_no_link() {
    let mut case = Case::small(Backend::EngineApart);
    case.sh("mkdir -p ../aside/users/empty");
    case.prepare("mkdir -p out/empty moved/empty; mkdir -m 3777 drop");
    let link = format!("rm -r out; ln -s '{}/users' out", case.aside.display());
    case.gate("g", &format!("{link}; mv moved other; ln -s other moved; stat -c %a drop"));
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), "3777\n");
    assert!(case.aside.join("users/empty").exists());
}

#[test]
#[ignore = "needs Docker"]
fn a_run_keeps_its_image_when_another_builds_one_of_the_same_name() {
    let [mut first, mut second] = [(); 2].map(|()| with_image("COPY version /"));
    first.shared_folder("signals");
    for (case, wait) in [
        (&mut first, "touch signals/began; until [ -e signals/go ]; do sleep 0.1; done"),
        (&mut second, ""),
    ] {
        case.write("image/version", case.dir.display().to_string());
        for name in ["a", "b", "c"] {
            case.gate(name, &format!("{wait}\ncmp image/version /version"));
        }
    }
    let running = first.start("run --parallel 1 --out ../out");
    wait_for("the first job", || first.aside.join("mounted/began").exists());
    second.run("").exits(0);
    first.write("../aside/mounted/go", "");
    first.finish(running, "../out").exits(0);
}

#[test]
#[ignore = "needs Docker"]
fn doctor_names_the_engine_and_the_way_that_it_gives_a_workspace() {
    let mut case = Case::small(Backend::Engine);
    case.gate("g", "true");
    case.run("").exits(0);
    let said = case.probegate("doctor").exits(0).stdout;
    has(&said, &case.sh("docker version --format '{{.Server.Version}}'"));
    has(&said, "a step's files");
}

/// The built-in suite, with both its images built from one that has the stand-in profiler and ruff.
fn main_job() -> Project {
    let project = Project::built_in_for_the_stand_in();
    // An engine that is not root can make no device node, and binds what these lead to.
    project.sh("chmod 755 ..; for node in ../aside/sysroot/dev/kfd ../aside/sysroot/dev/dri/*; do chown 0:0 $node; chmod 666 $node; done");
    project.write("containers/Dockerfile", format!("FROM {}\nARG BASE\nLABEL base=$BASE\n", *RUFF));

    project
}

#[test]
#[ignore = "needs Docker, root and ruff"]
fn the_main_job_is_green_until_a_kernel_moves_across_the_regions_edge() {
    let project = main_job();
    let run = project.run("--only '*/[mqdtgr]*' --parallel 2").exits(0);
    let run = run.has("rocm-6.4/setup/rocm", "pass", "6.4.1");
    run.has("rocm-7.2/ruff/canary.probes/canary.py", "pass", "rejected");

    // The range now opens at the start of time, and so takes in the kernel that ran before it.
    let edit = r#"sed -i -E "2s/,[0-9]+,([0-9]+)$/,1,\1/" host/*marker*"#;
    project.set_key("probes/matmul/env/EDIT_TRACE", edit);
    let run = project.run("--only '*/matmul'").exits(1);
    let run = run.has("rocm-6.4/matmul/kernel.randn", "fail workload", "saw 1");
    run.has("rocm-7.2/matmul/kernel.randn", "fail workload", "saw 1");
}

#[test]
#[ignore = "needs Docker"]
fn a_container_gets_the_groups_that_its_target_adds() {
    let mut case = Case::small(Backend::Engine);
    case.target()["container"] =
        json!({ "network": "none", "pids_limit": -1, "group_add": [4321] });
    case.gate("g", "id -G");
    case.run("").exits(0);
    has(&case.stdout("g"), "4321");
}
