//! Editing a file of a real CMake project and running one test again, in the same checkout and in a
//! fresh clone.

use std::cell::Cell;

use crate::support::Project;
use crate::{goal, medians_of, once, show};

const WITH_CCACHE: &str = "-D CMAKE_CXX_COMPILER_LAUNCHER=ccache";
/// A build that has only just ended makes the next one wait for a later second. No person is as quick.
const PAUSE: &str = "sleep 1";

/// The manual's recipe, which is also what a person would type.
fn build(launcher: &str) -> String {
    let [options, targets] = ["OPTIONS", "TARGETS"]
        .map(|it| std::env::var(format!("PROBEGATE_BENCH_CMAKE_{it}")).unwrap_or_default());
    format!("cmake -G Ninja -B build {options} {launcher} && ninja -C build {targets}")
}

/// It needs a checkout, an image with CMake, Ninja and ccache, a source file, and a test's command.
/// It also takes CMake's `OPTIONS` and Ninja's `TARGETS`.
pub fn rerun() {
    let names =
        ["CHECKOUT", "IMAGE", "FILE", "TEST"].map(|it| format!("PROBEGATE_BENCH_CMAKE_{it}"));
    let [Ok(checkout), Ok(image), Ok(file), Ok(test)] = names.each_ref().map(std::env::var) else {
        return println!("  NOT RUN: set {}", names.join(", "));
    };
    let project = Project::new();
    let suite = serde_json::json!({
        "version": 1,
        "targets": { "t": {
            "image": image,
            "caches": { "build": "build" },
            "prepare": { "run": ["sh", "-ec", build("")], "inputs": ["**"] },
        } },
        "gates": { "test": { "run": ["sh", "-ec", test], "unproven": "a benchmark" } },
    });
    let clone = |folder: &str| {
        project.sh(&format!("mkdir -p {folder}; cd {folder}; find . -mindepth 1 -delete; git clone -q '{checkout}' ."));
        project.write("probegate.yaml", suite.to_string());
    };
    // The compiler must see a change that ccache cannot take for a comment.
    let edits = Cell::new(0);
    let edit = |folder: &str| {
        edits.update(|count| count + 1);
        project.sh(&format!("{PAUSE}; echo 'int edit_{};' >>{folder}/{file}", edits.get()));
    };
    let by_hand = |launcher: &str| {
        // The folder remembers its launcher, so ccache is turned off when it is not wanted.
        let switch = if launcher.is_empty() { "-e CCACHE_DISABLE=1" } else { "" };
        let build = build(launcher);
        let top = project.dir.parent().unwrap().display();
        let mounts =
            format!("-v {top}/mounted:/workspace -v {top}/ccache:/ccache -e CCACHE_DIR=/ccache");
        format!(
            "docker run --rm {mounts} {switch} -w /workspace {image} sh -ec 'exec 2>&1; {build} && {test}'"
        )
    };
    let folders = [".", "../mounted"];
    let ours = "$P run --out ../out";
    folders.into_iter().for_each(clone);
    show("the first run, which builds everything", once(&project, ours, 0).0);
    once(&project, &by_hand(WITH_CCACHE), 0);

    let [cloned, cloned_by_hand] = medians_of(5, |index| {
        clone(folders[index]);
        edit(folders[index]);
        once(&project, [ours, &by_hand(WITH_CCACHE)][index], 0).0
    });
    show("a fresh clone with one changed file, and one test", cloned);
    show("the same with docker run -v and a full ccache", cloned_by_hand);
    goal("their ratio", cloned.seconds / cloned_by_hand.seconds, 0.5);
    let compiled = project.read("../out/t/setup/prepare/stdout.log").matches("Building ").count();
    goal("files that were compiled", compiled as f64, 1.0);

    let [edited, edited_by_hand] = medians_of(7, |index| {
        edit(folders[index]);
        once(&project, [ours, &by_hand("")][index], 0).0
    });
    show("an edit and one test", edited);
    show("the same with docker run -v", edited_by_hand);
    goal("their ratio", edited.seconds / edited_by_hand.seconds, 1.2);
    project.probegate("clean --caches");
}
