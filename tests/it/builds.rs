//! Dockerfiles build as `docker build` builds them, or are refused by name.

use crate::support::{Project, images::ROCM};

/// `body` follows the first line of the Dockerfile.
fn building(keys: &str, body: &str, run: &str) -> Project {
    let project =
        Project::plain(&format!("gates: {{ g: {{ run: [sh, -c, '{run}'], unproven: why }} }}"));
    project.edit("probegate.yaml", "host: true", &format!("build: {{ {keys} }}"));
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
    project.edit(
        "probegate.yaml",
        "build:",
        "prepare: { run: [sh, -c, 'echo $HTTPS_PROXY >seen'] }, build:",
    );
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
fn a_network_failure_in_a_build_is_the_runners_and_a_mention_of_one_is_not() {
    let project = building("", "", "true");
    let first = format!("FROM {}\n", *crate::support::images::PYTHON);
    project.write("Dockerfile", format!("{first}RUN PIP_CONFIG_FILE=/dev/null pip install --retries 1 -i http://127.0.0.1:9 absent"));
    project.run("").exits(3).has("t/setup/image", "error runner", "network, proxy and disk");
    project.write(
        "Dockerfile",
        format!("{first}RUN echo could not resolve\nRUN : network is unreachable; false"),
    );
    project.run("").exits(1).has("t/setup/image", "error workload", "RUN : network");
}
