//! Rule 4: a step's overhead follows what it changed and what was asked for. `benches/` times it.

use serde_json::json;

use super::case::{Backend, Case};
use crate::support::has;

on_every_backend!(
    a_huge_file_that_nobody_asked_for_is_not_read,
    a_source_file_that_has_grown_huge_is_changed_without_being_read,
    the_artifacts_of_prepare_are_collected_whatever_their_names,
    the_reports_show_the_overhead,
    jobs_in_series_share_one_copy_of_a_large_result,
);

fn a_huge_file_that_nobody_asked_for_is_not_read(backend: Backend) {
    if backend == Backend::EngineApart {
        return;
    }
    let mut case = Case::new(backend);
    let script =
        "truncate -s 1000G a.db; mkdir out; truncate -s 1000G out/b.db; echo x | tee out/a out/c z";
    case.gate_with("g", script, "expect", json!({ "files": ["out/a", "out/c", "z"] }));
    case.run("").exits(0);
}

fn a_source_file_that_has_grown_huge_is_changed_without_being_read(backend: Backend) {
    if backend == Backend::EngineApart {
        return;
    }
    let mut case = Case::new(backend);
    case.write("data/store", "a small database");
    case.gate("g", "truncate -s 1000G data/store; echo more >>bulk/200");
    case.run("").exits(1).has("t/g/unchanged", "fail workload", "deleted bulk/200, data/store;");
}

fn the_artifacts_of_prepare_are_collected_whatever_their_names(backend: Backend) {
    let mut case = Case::small(backend);
    case.prepare(r"mkdir build; for n in $(seq 300); do echo $n >build/$n.o; done; echo odd >build/$(printf 'caf\351'); ln build/1.o build/hard");
    case.gate("g", "true")["artifacts"] = json!(["build/"]);
    case.run("").exits(0);
    assert_eq!(
        case.sh("cd ../out/t/g/files/build; ls | wc -l; cat 300.o caf* hard"),
        "302\n300\nodd\n1"
    );
}

fn the_reports_show_the_overhead(backend: Backend) {
    let mut case = Case::new(backend);
    case.gate("g", "true");
    let run = case.run("").exits(0);
    let job = run.run["jobs"].as_array().unwrap().last().unwrap();
    assert!(job["overhead"].as_f64().unwrap() > 0.0, "{job}");
    assert_eq!(case.json("../out/t/g/job.json")["steps"][0]["overhead"], job["overhead"]);
    has(&case.read("../out/report.html"), "in its sandboxes");
}

fn jobs_in_series_share_one_copy_of_a_large_result(backend: Backend) {
    let mut case = Case::new(backend);
    case.prepare("truncate -s 300M large");
    for name in ["a", "b", "c"] {
        case.gate(name, "[ -s large ]");
    }
    case.run("").exits(0);
    assert_eq!(case.sh(&format!("ls '{}/slots'", case.states()[0])), "0");
}
