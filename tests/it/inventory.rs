//! What changed in the image, and `bundle`, on real images.

use serde_json::{Value, json};

use crate::contract::case::{Backend, Case};
use crate::support::Registry;
use crate::support::{Outcome, captures, has, images, lacks};

/// Builds an image from the test image and these Dockerfile lines, in the project's own context.
fn build(case: &Case, tag: &str, lines: &str) -> String {
    case.write("../aside/context/Dockerfile", format!("FROM {}\n{lines}", *images::ROCM));
    case.sh(&format!("DOCKER_BUILDKIT=0 docker build -q -t {tag} ../aside/context"))
}

/// Lines that install a Python package's record, as pip names it.
fn with_numpy(version: &str) -> String {
    format!("RUN mkdir -p /lib/site-packages/numpy-{version}.dist-info\n")
}

fn changes(outcome: Outcome) -> Vec<String> {
    let line = |it: &Value| {
        format!("{} {} {} {}", it["kind"], it["name"], it["before"], it["after"]).replace('"', "")
    };
    outcome.json()["packages"].as_array().unwrap().iter().map(line).collect()
}

#[test]
#[ignore = "needs Docker and Debian"]
fn compare_names_what_changed_in_the_image_and_on_the_runner_with_rocm_first() {
    let mut case = Case::small(Backend::Engine);
    case.machine(&crate::support::MI300X);
    case.gate("g", "true");
    // This machine's own record of one package.
    case.sh("mkdir -p ../aside/context; dpkg -s busybox-static >../aside/context/status");
    let version = case.sh("dpkg-query -W -f '${Version}' busybox-static");
    let library = |text| {
        format!("RUN mkdir /opt/rocm/lib; echo {text} >/opt/rocm/lib/librocblas.so.5.{text}\n")
    };
    let older = with_numpy("1.26.4") + &library(1);
    let newer =
        with_numpy("2.0.0") + &library(2) + "LABEL built=today\nCOPY status /var/lib/dpkg/\n";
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
        &format!("system busybox-static null {version}"),
        "python numpy 1.26.4 2.0.0",
        "label built null today",
        "runner firmware mec a b",
    ];
    assert_eq!(changes(case.probegate("compare ../a ../b --format json").exits(0)), wanted);
    case.probegate("compare ../a:t ../b:t").says("python    t: numpy: 1.26.4 -> 2.0.0");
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
    case.target()["image"] = images::PYTHON.as_str().into();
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

/// Unpacks `../failure.tar.gz` in an empty folder, and runs its script.
fn unpack_and_run(case: &Case, variables: &str) -> Outcome {
    case.sh("mkdir ../elsewhere; tar -xzf ../failure.tar.gz -C ../elsewhere");
    let script = format!("{variables} ../elsewhere/failure/run.sh");
    Outcome::new(case.program("sh").args(["-c", &script]).output().unwrap(), None)
}

fn a_bundle_fails_in_the_same_way_and_holds_nothing_private(backend: Backend) {
    let mut case = Case::small(backend);
    case.secret("hunter2-token");
    case.write(".env", "TOKEN=hunter2-token");
    case.write("README", "hello");
    case.prepare("echo \"it's built\" >built");
    case.gate("g", "cat built; echo $PWD $TOKEN \"$ODD\"; exit 7")["env"] =
        json!({ "ODD": "a 'b' $c" });
    case.run("").exits(1);
    case.probegate("bundle ../out t/g --out ../failure.tar.gz")
        .exits(0)
        .says("run.sh: runs the job again")
        .says("left out for holding a secret: source/.env");
    let everything = case.sh("gzip -dc ../failure.tar.gz | tr -d '\\000'");
    lacks(&everything, "hunter2");
    lacks(&everything, crate::support::utf8(case.dir.parent().unwrap()));
    unpack_and_run(&case, "CI_TOKEN=mine").exits(7).says("it's built").says("mine a 'b' $c");
    has(&case.read("../elsewhere/failure/REPORT.md"), "saw exit 7");
}

#[test]
fn a_host_jobs_bundle_fails_in_the_same_way_and_holds_nothing_private() {
    a_bundle_fails_in_the_same_way_and_holds_nothing_private(Backend::Host);
}

#[test]
#[ignore = "needs Docker"]
fn a_containers_bundle_fails_in_the_same_way_and_holds_nothing_private() {
    a_bundle_fails_in_the_same_way_and_holds_nothing_private(Backend::Engine);
}

#[test]
#[ignore = "needs Docker"]
fn a_bundle_builds_its_image_and_asks_for_its_mounts() {
    let mut case = Case::small(Backend::Engine);
    case.write("docker/Dockerfile", format!("FROM {}\nARG WORD\nENV WORD=$WORD", *images::ROCM));
    *case.target() = json!({ "build": { "context": "docker", "args": { "WORD": "built" } } });
    case.shared_folder("data");
    case.gate("g", "echo $WORD $(ls data); exit 5");
    case.run("").exits(1);
    case.probegate("bundle ../out t/g --out ../failure.tar.gz").exits(0).says("Dockerfile");
    case.write("../mine/weights", "");
    unpack_and_run(&case, "DOCKER_BUILDKIT=0 MOUNT_1=$PWD/../mine").exits(5).says("built weights");
    lacks(&case.read("../elsewhere/failure/run.sh"), "aside");
}

#[test]
#[ignore = "needs Docker and docker-registry"]
fn bisect_names_the_nightly_and_the_package_and_the_bundle_shows_the_same_drift() {
    let mut case = Case::small(Backend::Engine);
    let registry = Registry::start(case.project_mut());
    case.sh(&format!(
        "mkdir -p ../aside/context; cp '{}'/logits* ../aside/context",
        captures("arrays").display()
    ));
    let nightlies: Vec<_> =
        (1..=7).map(|night| format!("{}/nightly:{night}", registry.address)).collect();
    for (night, image) in (1..).zip(&nightlies) {
        let (numpy, logits) =
            if night < 5 { ("1.26.4", "logits") } else { ("2.0.0", "logits-drifted") };
        let lines = format!("COPY {logits}.safetensors /logits\nENV FROM={image}\n");
        build(&case, image, &(with_numpy(numpy) + &lines));
        registry.docker(&case, &format!("docker push -q {image}; docker rmi --no-prune {image}"));
    }
    case.suite["targets"]["stable"] = case.target().clone();
    case.suite["targets"]["stable"]["image"] = nightlies[0].clone().into();
    let baseline =
        json!({ "target": "stable", "arrays": { "logits": { "path": "logits", "atol": 1e-3 } } });
    case.gate_with("g", "cp /logits .", "baseline", baseline);

    let search = format!(
        "bisect t/g/array.logits {} --out ../search --format json --drop-images",
        nightlies.join(" ")
    );
    let found = Outcome::new(case.start(&search).wait_with_output().unwrap(), None).exits(0);
    let conclusion = found.json();
    assert_eq!(conclusion["first_bad"], nightlies[4]);
    assert_eq!(changes(found), ["python numpy 1.26.4 2.0.0"]);

    let steps = conclusion["steps"].as_array().unwrap();
    let run = steps.iter().find(|step| step["candidate"] == nightlies[4]).unwrap()["run"]
        .as_str()
        .unwrap();
    case.probegate(&format!("bundle ../search/{run} t/g --out ../failure.tar.gz")).exits(0);
    unpack_and_run(&case, "").exits(0);
    case.sh("cd ../elsewhere/failure; cmp work.*/logits logs/g/files/logits; ! cmp work.*/logits baseline-work.*/logits");
    has(&case.read("../elsewhere/failure/run.sh"), "/nightly@sha256:");
    let report = case.read("../elsewhere/failure/REPORT.md");
    has(&report, "logits[1, 0, 2], is 0.75");
    has(&report, "python numpy: 1.26.4 -> 2.0.0");
}
