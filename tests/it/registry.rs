//! Pulls from a real registry that needs a login, which the test starts and stops.

use serde_json::json;

use crate::support::images::ROCM;
use crate::support::{Place, Project, Registry};

#[test]
#[ignore = "needs Docker, docker-registry and htpasswd"]
fn a_private_image_is_pulled_with_the_stored_login_wherever_it_is_named() {
    let mut project = Project::on(Place::Docker, "gates: { g: { run: ['true'], unproven: why } }");
    let registry = Registry::start(&mut project);
    let address = &registry.address;
    let image = format!("{}/team/rocm", registry.address);
    registry.docker(
        &project,
        &format!("docker tag {} {image}; docker push {image}; docker rmi {image}", *ROCM),
    );
    project.set("DOCKER_CONFIG", "nowhere");
    let pulled = format!("--image t={image}");
    project.run(&pulled).exits(3).has("t/setup/image", "error runner", "`docker login`");

    project.set("DOCKER_CONFIG", &registry.logins);
    project.run(&pulled).exits(0).says(&format!("pulling {image}"));
    project.build_the_image(json!({}));
    for (dockerfile, args) in [
        ("ARG BASE\nFROM $BASE".to_owned(), json!({ "BASE": image })),
        (format!("from {image} as first"), json!({})),
        (format!("ARG BASE=\"{image}\"\nFROM $BASE"), json!({})),
        ("ARG HOST\nFROM ${HOST}/team/rocm".to_owned(), json!({ "HOST": address })),
    ] {
        // BuildKit gives a base image no name.
        project.sh(&format!("docker rmi {image} || true"));
        project.write("Dockerfile", dockerfile);
        project.set_key("targets/t/build/args", args);
        project.run("").exits(0).has("t/setup/rocm", "pass", "7.2");
    }
}

#[test]
#[ignore = "needs Docker, docker-registry and htpasswd"]
fn pull_refreshes_a_tag_that_has_moved() {
    let mut project = Project::plain("gates: { g: { run: [cat, /nightly], unproven: why } }");
    let registry = Registry::start(&mut project);
    let image = format!("{}/nightly:latest", registry.address);
    project.write("Dockerfile", format!("FROM {image}"));
    for target in [json!({ "image": image }), json!({ "build": {} })] {
        project.set_key("targets/t", target.clone());
        let old = registry.push(&project, "nightly:latest", "old");
        registry.push(&project, "nightly:latest", "new");
        project.sh(&format!("docker tag {old} {image}"));
        for (flags, night) in [("", "old"), ("--pull", "new")] {
            project.run(flags).exits(0);
            assert_eq!(project.sh("cat out/t/g/stdout.log"), night, "{target}");
        }
        project.sh(&format!("docker rmi {image}"));
    }
}
