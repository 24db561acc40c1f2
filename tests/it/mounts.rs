//! Nothing that we copy in, plant or remove reaches the user's files through a mount.

use serde_json::json;

use crate::support::images::ROCM;
use crate::support::{BIN, Place, Project};

/// The user's folder `../aside/data` is mounted at `target`, and contains the file `f`.
fn mounted(target: &str, gate: &str) -> Project {
    let keys = format!("container: {{ mounts: ['../aside/data:{target}'] }}");
    let project =
        Project::with_target(Place::Docker, &keys, &format!("gates: {{ g: {{ {gate} }} }}"));
    project.write("../aside/data/f", "theirs\n");
    project.sh("chmod 700 ../aside/data; chmod 600 ../aside/data/f");
    project
}

fn state(project: &Project) -> String {
    project.sh("cd ../aside/data; ls -lAd . *; cat *")
}

/// Makes the target an image built on the test image.
fn extend_image(project: &Project, steps: &str) {
    project.write("../aside/image/Dockerfile", format!("FROM {}\n{steps}\n", *ROCM));
    project.build_the_image(json!({ "context": "../aside/image" }));
}

#[test]
#[ignore = "needs Docker"]
fn the_source_is_not_written_through_a_mount() {
    let sources = [
        "mkdir -p a/data; echo ours | tee a/data/f a/data/new",
        "mkdir -p a real; ln -s ../real a/data; echo ours >real/f",
    ];
    for (source, image) in
        sources.iter().flat_map(|source| [(source, ""), (source, "VOLUME /workspace/other")])
    {
        let project = mounted(
            "/workspace//a/data/",
            "run: [cat, a/data/f], expect: { output: { matches: [theirs] } }",
        );
        extend_image(&project, image);
        project.sh(source);
        let before = state(&project);
        project.run("").exits(0).says("a mount hides these source files");
        project.sh(&format!("'{}' repro out t/g --print >../aside/lines; sh ../aside/lines", BIN));
        assert_eq!(state(&project), before);
    }
}

fn linter_with(canary: &str) -> String {
    format!("run: [sh, -c, '! grep -rl BAD data/'], canaries: {{ {canary}: BAD }}")
}

#[test]
#[ignore = "needs Docker"]
fn a_canary_in_a_mount_is_refused() {
    mounted("/workspace/data", &linter_with("data/bad"))
        .run("")
        .exits(2)
        .says("this canary lies in the mount at /workspace/data");
}

#[test]
#[ignore = "needs Docker"]
fn a_mount_over_the_workspace_is_refused() {
    mounted("/workspace", &linter_with("bad"))
        .run("")
        .exits(2)
        .says("we write nothing through a mount");
}

#[test]
#[ignore = "needs Docker"]
fn a_canary_is_not_planted_through_a_link_to_a_mount() {
    for (target, link) in [("/workspace/data", "data"), ("/data", "/data")] {
        let project = mounted(target, &linter_with("link/bad"));
        project.sh(&format!("ln -s {link} link"));
        let before = state(&project);
        project.run("").exits(4).says("lies behind a link");
        assert_eq!(state(&project), before);
    }
}

#[test]
#[ignore = "needs Docker"]
fn an_expected_file_in_a_mount_is_never_removed_and_never_stale() {
    for (target, link) in [("/workspace/results", "true"), ("/results", "ln -s /results results")] {
        let project = mounted(target, "run: [sh, job], expect: { files: [results/f] }");
        project.sh(link);
        project.write("job", "");
        project.run("").exits(1).has("t/g/files", "fail workload", "did not write it");
        assert_eq!(project.read("../aside/data/f"), "theirs\n");
        project.write("job", "echo mine >results/f");
        project.run("").exits(0);
        assert_eq!(project.read("out/t/g/files/results/f"), "mine\n");
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_tilde_in_a_mount_is_the_home_folder() {
    let mut project = mounted("/m", "run: [touch, /m/made], unproven: why");
    project.set("HOME", &project.aside.display().to_string());
    project.set_key("targets/t/container/mounts", json!(["~/.cache/new:/m"]));
    project.run("").exits(0);
    assert_eq!(project.sh("ls ../aside/.cache/new"), "made");
}

#[test]
#[ignore = "needs Docker"]
fn a_mount_makes_no_folder_in_the_checkout() {
    let project = mounted("/m", "run: [touch, /m/made], unproven: why");
    for source in ["./missing", "$HOME/data"] {
        project.set_key("targets/t/container/mounts", json!([format!("{source}:/m")]));
        project
            .run_to("../aside/out", "run")
            .exits(2)
            .says("a mount makes no folder in the checkout");
    }
    assert_eq!(project.sh("ls | xargs"), "probegate.yaml");
}

#[test]
#[ignore = "needs Docker"]
fn the_images_home_is_kept_if_its_user_can_write_there() {
    for (user, home) in [("0", "/root"), ("1000", "/probegate/home")] {
        let project = Project::on(
            Place::Docker,
            "gates: { g: { run: [sh, -c, 'touch ~/x && echo $HOME'], unproven: why } }",
        );
        extend_image(&project, &format!("RUN mkdir /root\nENV HOME=/root\nUSER {user}"));
        project.run("").exits(0);
        assert_eq!(project.read("out/t/g/stdout.log").trim(), home);
    }
}

#[test]
#[ignore = "needs Docker"]
fn the_source_hides_the_images_own_workspace() {
    let project = Project::on(Place::Docker, "gates: { g: { run: [ls], unproven: why } }");
    extend_image(&project, "RUN mkdir /workspace && touch /workspace/stale");
    project.run("").exits(0);
    assert_eq!(project.read("out/t/g/stdout.log"), "probegate.yaml\n");
}

#[test]
#[ignore = "needs Docker and root"]
fn only_a_disk_that_is_measured_to_be_full_is_the_runners_fault() {
    let project =
        mounted("/m", "run: [dd, if=/dev/zero, of=/m/big, bs=1M, count=2], unproven: why");
    project.sh("mount -t tmpfs -o size=1m none ../aside/data");
    let run = project.run("");
    project.sh("umount ../aside/data");
    run.exits(3).has("t/g/exit", "error runner", "free some space");
}

#[test]
#[ignore = "needs Docker"]
fn another_suite_cannot_judge_a_run_that_had_other_mounts() {
    let mounts = "container: { mounts: ['../aside/tmp:/data'] }";
    let project = Project::with_target(
        Place::Docker,
        mounts,
        "gates: { g: { run: ['true'], unproven: why } }",
    );
    project.run("").exits(0);
    project.set_key("targets/t/container/mounts", json!(["../aside:/data"]));
    project
        .run_to("again", "replay out --suite probegate.yaml")
        .exits(4)
        .says("container settings differed");
}

#[test]
fn another_users_home_is_not_taken_for_a_folder_of_the_checkout() {
    let target = "image: i, container: { mounts: ['~ci/models:/m'] }";
    let project = Project::plain_with_target(target, "gates: { g: { run: [x], unproven: why } }");
    project.run("").exits(2).says("write ~ci/models in full");
}
