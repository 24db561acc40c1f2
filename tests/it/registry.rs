//! Pulls from a real registry that needs a login, which the test starts and stops.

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
    let suite = project.read("probegate.yaml");
    for (dockerfile, args) in [
        ("ARG BASE\nFROM $BASE".to_owned(), format!("BASE: '{image}'")),
        (format!("from {image} as first"), String::new()),
        (format!("ARG BASE=\"{image}\"\nFROM $BASE"), String::new()),
        ("ARG HOST\nFROM ${HOST}/team/rocm".to_owned(), format!("HOST: '{address}'")),
    ] {
        // BuildKit gives a base image no name.
        project.sh(&format!("docker rmi {image} || true"));
        project.write("Dockerfile", dockerfile);
        let build = format!("build: {{ args: {{ {args} }} }}");
        project.write("probegate.yaml", suite.replace(&format!("image: '{}'", *ROCM), &build));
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
    let suite = project.read("probegate.yaml");
    for target in [format!("image: '{image}'"), "build: {}".into()] {
        project.write("probegate.yaml", suite.replace("host: true", &target));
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
