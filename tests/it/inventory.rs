//! The list of an image's packages, and what `compare` says has changed in it.

use serde_json::{Value, json};

use crate::contract::case::{Backend, Case};
use crate::support::images::{PYTHON, ROCM};
use crate::support::{MI300X, Outcome, has, lacks};

/// Builds an image from the test image and these Dockerfile lines, in the project's own context.
pub fn build(case: &Case, tag: &str, lines: &str) -> String {
    case.write("../aside/context/Dockerfile", format!("FROM {}\n{lines}", *ROCM));
    case.sh(&format!("DOCKER_BUILDKIT=0 docker build -q -t {tag} ../aside/context"))
}

/// Lines that install a Python package's record, as pip names it.
pub fn with_numpy(version: &str) -> String {
    format!("RUN mkdir -p /lib/site-packages/numpy-{version}.dist-info\n")
}

pub fn changes(outcome: Outcome) -> Vec<String> {
    let line = |it: &Value| {
        format!("{} {} {} {}", it["kind"], it["name"], it["before"], it["after"]).replace('"', "")
    };
    outcome.json()["packages"].as_array().unwrap().iter().map(line).collect()
}

#[test]
#[ignore = "needs Docker and Debian"]
fn compare_names_what_changed_in_the_image_and_on_the_runner_with_rocm_first() {
    let mut case = Case::small(Backend::Engine);
    case.machine(&MI300X);
    case.gate("g", "true");
    // This machine's own record of one package.
    case.sh("mkdir -p ../aside/context; dpkg -s busybox-static >../aside/context/status");
    let version = case.sh("dpkg-query -W -f '${Version}' busybox-static");
    let library = |text| {
        format!("RUN mkdir /opt/rocm/lib; echo {text} >/opt/rocm/lib/librocblas.so.5.{text}\n")
    };
    let older = with_numpy("1.26.4") + &library(1);
    let newer = with_numpy("2.0.0")
        + &library(2)
        + "ENV HSA_XNACK=1\nLABEL built=today\nCOPY status /var/lib/dpkg/\n";
    for (run, lines) in [("a", older), ("b", newer)] {
        let tag = format!("probegate-test-inventory:{run}");
        build(&case, &tag, &lines);
        case.write(
            "../aside/sysroot/sys/class/drm/renderD128/device/fw_version/mec_fw_version",
            run,
        );
        case.run(&format!("--image {tag}")).exits(0);
        case.sh(&format!("mv ../out ../{run}"));
    }
    let wanted = [
        "library librocblas.so sha256:4355a46b19d348dc sha256:53c234e5e8472b6a",
        "env HSA_XNACK null 1",
        &format!("system busybox-static null {version}"),
        "python numpy 1.26.4 2.0.0",
        "label built null today",
        "runner firmware mec a b",
    ];
    assert_eq!(changes(case.probegate("compare ../a ../b --format json").exits(0)), wanted);
    case.probegate("compare ../a:t ../b:t").says(
        "suspects first\n  env       t: HSA_XNACK: absent -> 1\n  runner    t: firmware mec: a -> b\n  python    t: numpy: 1.26.4 -> 2.0.0",
    );
}

#[test]
#[ignore = "needs Docker"]
fn an_image_is_listed_once_and_a_listing_that_is_not_whole_is_a_warning() {
    let mut case = Case::small(Backend::Engine);
    case.gate("g", "true");
    // busybox's own shell has `find` built in, so the image gets another shell.
    case.sh("mkdir -p ../aside/context/root; cp -L --parents -t ../aside/context/root /bin/dash $(ldd /bin/dash | grep -o '/[^ ]*')");
    let lines = "COPY root /\nRUN rm /bin/find; ln -sf dash /bin/sh";
    case.target()["image"] = build(&case, "probegate-test-inventory:bare", lines).into();
    case.run("").exits(0).says("the image has no find, so its inventory is not whole");
    has(&case.read("../out/debug.log"), "t/setup: main starts");
    case.run("").exits(0);
    lacks(&case.read("../out/debug.log"), "t/setup: main starts");
}

#[test]
#[ignore = "needs Docker and pip"]
fn what_prepare_installed_is_recorded_even_when_its_result_is_reused() {
    let mut case = Case::small(Backend::Engine);
    case.target()["image"] = PYTHON.as_str().into();
    case.write("pyproject.toml", "[project]\nname = 'My_Ops'\nversion = '1.2'\n");
    case.write("my_ops/__init__.py", "");
    case.prepare("pip install -e .");
    case.target()["prepare"]["inputs"] = json!(["pyproject.toml"]);
    case.gate("g", "true");
    for _ in 0..2 {
        case.run("").exits(0);
        let inventory = case.json("../out/t/setup/inventory.json");
        assert_eq!(inventory["prepared"], json!({ "python": { "my-ops": "1.2" } }));
        assert!(inventory["image"]["python"]["pytest"].is_string());
    }
}

fn what_prepare_removed_is_compared(backend: Backend) {
    let mut case = Case::small(backend);
    let tag = format!("probegate-test-inventory:removed-{}", backend.is_engine());
    build(
        &case,
        &tag,
        &(with_numpy("1.26.4")
            + "RUN touch /lib/site-packages/numpy-1.26.4.dist-info/RECORD\nENV HSA_XNACK=1"),
    );
    case.target()["image"] = tag.clone().into();
    if !backend.is_engine() {
        case.sh(&format!("docker save -o ../aside/image.tar {tag}"));
        case.target()["image"] = "docker-archive:../aside/image.tar".into();
    }
    case.gate("g", "true");
    for (run, script) in
        [("a", "rm /lib/site-packages/*/RECORD"), ("b", "rm -r /lib/site-packages/numpy*")]
    {
        case.prepare(script);
        case.run("").exits(0);
        case.sh(&format!("mv ../out ../{run}"));
    }
    assert_eq!(
        changes(case.probegate("compare ../a ../b --format json")),
        ["python numpy 1.26.4 null"]
    );
    let variables = &case.json("../a/t/setup/inventory.json")["image"]["env"];
    assert_eq!(variables["HSA_XNACK"], "1");
    lacks(&variables.to_string(), "/aside");
}

#[test]
#[ignore = "needs Docker"]
fn what_prepare_removed_is_compared_under_docker() {
    what_prepare_removed_is_compared(Backend::Engine);
}

#[test]
#[ignore = "needs Docker and Apptainer"]
fn what_prepare_removed_is_compared_under_apptainer() {
    what_prepare_removed_is_compared(Backend::ApptainerAsRoot);
}
