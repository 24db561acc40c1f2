//! `probegate bundle`, which packs one failure so that it can be run elsewhere.

use serde_json::json;

use crate::contract::case::{Backend, Case};
use crate::inventory::{build, changes, with_numpy};
use crate::support::images::ROCM;
use crate::support::{Outcome, Registry, captures, has, lacks, utf8};

/// Unpacks `../failure.tar.gz` in an empty folder, and runs its script.
fn unpack_and_run(case: &Case, variables: &str) -> Outcome {
    case.sh("mkdir ../elsewhere; tar -xzf ../failure.tar.gz -C ../elsewhere");
    let script = format!("{variables} ../elsewhere/failure/run.sh");
    Outcome::new(case.program("sh").args(["-c", &script]).output().unwrap(), None)
}

fn a_bundle_fails_in_the_same_way_and_contains_nothing_private(backend: Backend) {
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
    lacks(&everything, utf8(case.dir.parent().unwrap()));
    unpack_and_run(&case, "CI_TOKEN=mine").exits(7).says("it's built").says("mine a 'b' $c");
    has(&case.read("../elsewhere/failure/REPORT.md"), "saw exit 7");
}

#[test]
fn a_bundle_of_an_edited_source_warns_that_it_may_not_fail() {
    let mut case = Case::small(Backend::Host);
    case.gate("g", "exit 7");
    case.run("").exits(1);
    case.write("g.sh", "true");
    let warning = "so run.sh may not fail in the same way";
    case.probegate("bundle ../out t/g --out ../failure.tar.gz").exits(0).says(warning);
    let report = case.sh("tar -xzOf ../failure.tar.gz failure/REPORT.md");
    let (instructions, _) = report.split_once("## Environment").unwrap();
    has(instructions, warning);
}

#[test]
fn a_host_jobs_bundle_fails_in_the_same_way_and_contains_nothing_private() {
    a_bundle_fails_in_the_same_way_and_contains_nothing_private(Backend::Host);
}

#[test]
#[ignore = "needs Docker"]
fn a_containers_bundle_fails_in_the_same_way_and_contains_nothing_private() {
    a_bundle_fails_in_the_same_way_and_contains_nothing_private(Backend::Engine);
}

#[test]
#[ignore = "needs Docker"]
fn a_bundle_builds_its_image_and_asks_for_its_mounts() {
    let mut case = Case::small(Backend::Engine);
    case.write("docker/Dockerfile", format!("FROM {}\nARG WORD\nENV WORD=$WORD", *ROCM));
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
fn a_drift_that_bisect_traced_to_a_package_is_reproduced_by_its_bundle() {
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
