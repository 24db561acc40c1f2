//! Dockerfiles build as `docker build` builds them, or are refused by name.

use serde_json::json;

use crate::support::Project;
use crate::support::images::{PYTHON, ROCM};

/// `body` follows the first line of the Dockerfile.
fn building(keys: &str, body: &str, run: &str) -> Project {
    let gate = format!("gates: {{ g: {{ run: [sh, -c, '{run}'], unproven: why }} }}");
    let project = Project::plain_with_target(&format!("build: {{ {keys} }}"), &gate);
    project.write("Dockerfile", format!("FROM {} AS first\n{body}\n", *ROCM));
    project
}

fn output(project: &Project) -> String {
    project.run("").exits(0);
    project.sh("cat out/t/g/stdout.log")
}

#[test]
#[ignore = "needs Docker"]
fn a_stage_is_built_with_its_mounts_and_the_contexts_modes() {
    let body = "RUN --mount=type=bind,target=/context cp /context/key /made\nCOPY . /copy\nFROM first\nRUN false";
    let mut project =
        building("target: first", body, "cat /made; stat -c %a /copy/key; ls -A /copy | xargs");
    project.sh("echo secret >key; chmod 600 key; touch junk; echo junk >Dockerfile.dockerignore; echo key >.dockerignore");
    assert_eq!(
        output(&project),
        "secret\n600\n.dockerignore Dockerfile Dockerfile.dockerignore key probegate.yaml"
    );
    project.probegate("plan").says("--target first");
    project.set("DOCKER_BUILDKIT", "0");
    project.run("").exits(3).has("t/setup/image", "error runner", "line 2 has RUN --mount");
}

#[test]
#[ignore = "needs Docker"]
fn a_heredoc_is_built_rightly_or_refused_by_name() {
    let project = building("", "RUN cat >/made <<END\nRUN true\nEND", "cat /made");
    match project.sh("docker version -f '{{.Server.APIVersion}}'").as_str() {
        "1.41" => drop(project.run("").exits(3).has(
            "t/setup/image",
            "error runner",
            "line 2 has a heredoc",
        )),
        _ => assert_eq!(output(&project), "RUN true"),
    }
}

#[test]
#[ignore = "needs Docker"]
fn the_clients_proxies_reach_a_build_and_prepare() {
    let body = format!("RUN echo $https_proxy $NO_PROXY {} >/made", fastrand::u64(..));
    let mut project = building(
        "args: { NO_PROXY: own }",
        &body,
        "cut -d\" \" -f1,2 /made; cat seen; echo [$HTTPS_PROXY]",
    );
    project.set_key("targets/t/prepare/run", json!(["sh", "-c", "echo $HTTPS_PROXY >seen"]));
    project.write(
        "../docker/config.json",
        r#"{ "proxies": { "default": { "httpsProxy": "http://proxy.invalid", "noProxy": "x" } } }"#,
    );
    project.set("DOCKER_CONFIG", "../docker");
    assert_eq!(output(&project), "http://proxy.invalid own\nhttp://proxy.invalid\n[]");
}

#[test]
#[ignore = "needs Docker"]
fn the_clients_context_chooses_the_engine() {
    let mut project = building("", "", "true");
    let absent = project.aside.join("absent.sock").display().to_string();
    project.sh(&format!("export DOCKER_CONFIG=../docker; docker context create other --docker host=unix://{absent} 2>&1; docker context use other 2>&1"));
    project.set("DOCKER_CONFIG", "../docker");
    project.run("").exits(3).says(&format!("no Docker engine at unix://{absent}"));
    project.set("DOCKER_CONTEXT", "typo");
    project.run("").exits(3).says("no Docker context `typo`");
    project.set("DOCKER_CONTEXT", "default");
    project.run("").exits(0);
}

#[test]
#[ignore = "needs Docker"]
fn a_network_failure_in_a_build_is_the_runners_fault() {
    let project = building("", "", "true");
    let first = format!("FROM {}\n", *PYTHON);
    project.write("Dockerfile", format!("{first}RUN PIP_CONFIG_FILE=/dev/null pip install --retries 1 -i http://127.0.0.1:9 absent"));
    project.run("").exits(3).has("t/setup/image", "error runner", "network, proxy and disk");
}

#[test]
#[ignore = "needs Docker"]
fn a_build_that_only_mentions_a_network_failure_is_the_workloads_fault() {
    let project = building("", "", "true");
    let first = format!("FROM {}\n", *PYTHON);
    project.write(
        "Dockerfile",
        format!("{first}RUN echo could not resolve\nRUN : network is unreachable; false"),
    );
    project.run("").exits(1).has("t/setup/image", "error workload", "RUN : network");
}

#[test]
#[ignore = "needs Docker"]
fn a_build_gets_the_network_that_it_names() {
    let project = Project::plain_with_target(
        "build: { network: none }",
        "gates: { g: { run: ['true'], unproven: why } }",
    );
    let ours = std::fs::read_link("/proc/self/ns/net").unwrap();
    let step = format!(
        "RUN test \"$(readlink /proc/self/ns/net)\" = '{}' # {}",
        ours.display(),
        project.dir.display()
    );
    project.write("Dockerfile", format!("FROM {}\n{step}\n", *ROCM));

    project.run("").exits(1).has("t/setup/image", "error workload", "");
    project.set_key("targets/t/build/network", "host");
    project.run("").exits(0);
}
