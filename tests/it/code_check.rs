//! A gate's `code` check, on real binaries.

use serde_json::{Value, json};

use crate::contract::case::{Backend, Case};
use crate::kernels::{COMPRESSED, PLAIN, copy_binaries, write_for_each_gpu};
use crate::support::has;

fn gate_on(backend: Backend, code: Value) -> Case {
    let mut case = Case::small(backend);
    copy_binaries(&case);
    case.suite["gpu"] = json!({ "arch": "gfx942" });
    case.gate_with("g", "true", "expect", json!({ "code": code }));
    case
}

fn gate(code: Value) -> Case {
    gate_on(Backend::Host, code)
}

#[test]
fn the_code_check_passes_with_a_control_for_each_architecture_and_bound() {
    let kernel = json!({ "match": "^in_", "vgpr": { "max": 8 }, "scratch": 0, "spills": 0, "waves": { "min": 8 } });
    let case = gate(
        json!({ "files": [COMPRESSED], "archs": ["gfx90a", "gfx942"], "kernels": { "k": kernel } }),
    );
    let run = case.run("").exits(0).has("t/g/code.k", "pass", "4 kernels, vgpr 2, scratch 0");
    let control = |id| run.check(id)["control"].as_str().unwrap();
    has(
        control("t/g/code"),
        "the code for gfx90a removed (in memory); and with the code for gfx942 removed",
    );
    has(control("t/g/code.k"), "spills pushed to 1 (in memory); and with waves pushed to 7");
    for id in ["t/g/code", "t/g/code.k"] {
        has(control(id), "changed the parsed values, and not the stored files");
    }
    case.run_to("../again", "replay ../out").exits(0);
}

#[test]
fn each_file_must_have_code_for_each_architecture() {
    let case = gate(json!({ "files": ["hip-7.2"], "archs": ["gfx90a"] }));
    case.run("").exits(1).has(
        "t/g/code",
        "fail workload",
        "libtiny-gfx942.so to have code that HIP would load on gfx90a, but it has only gfx942",
    );
}

#[test]
fn files_that_are_missing_or_have_no_gpu_code_are_red() {
    gate(json!({ "files": ["expected.csv"] })).run("").exits(1).says("but there is none");
    gate(json!({ "files": [PLAIN, "dist/*.whl"] })).run("").exits(1).says("no plain file matches");
}

#[test]
fn one_good_entry_does_not_cover_another() {
    for entry in ["expected.csv", "*.csv"] {
        let said = format!("expected GPU code in {entry}, but there is none");
        gate(json!({ "files": [PLAIN, entry] })).run("").has("t/g/code", "fail workload", &said);
    }
    gate(json!({ "files": ["*"] })).run("").exits(0);
}

#[test]
fn a_kernel_past_a_bound_or_a_pattern_that_matches_none_is_red() {
    let kernels = json!({ "a": { "match": "spills|warm", "spills": 0 }, "b": { "match": "gemm" } });
    gate(json!({ "files": [PLAIN], "kernels": kernels }))
        .run("")
        .exits(1)
        .has(
            "t/g/code.a",
            "fail workload",
            "expected spills to be 0, saw 74 on gfx942 in spills (1 of 2",
        )
        .has("t/g/code.b", "fail workload", "a kernel that matches `gemm` for gfx942");
}

#[test]
fn a_split_library_is_judged_by_its_kpack_archives() {
    gate(json!({ "files": ["kpack"], "archs": ["gfx90a", "gfx942"] })).run("").exits(0);
    gate(json!({ "files": ["kpack/libtiny.so", "kpack/*.kpack"] })).run("").exits(0);
    gate(json!({ "files": ["kpack/*.so", "kpack/*90a*"] }))
        .run("")
        .exits(1)
        .says("it has only gfx90a");
    gate(json!({ "files": ["kpack/*.so", PLAIN] })).run("").exits(4).says("add those to `files`");
}

#[test]
#[ignore = "needs Docker"]
fn the_code_check_reads_what_prepare_made_in_the_workspace_or_a_cache() {
    for backend in [Backend::Host, Backend::Engine] {
        let mut case = gate_on(backend, json!({ "files": ["built.so", "cache/cached.so"] }));
        case.cache("c", "cache");
        case.prepare(&format!("cp {PLAIN} built.so; cp {PLAIN} cache/cached.so"));
        case.run("").exits(0).has("t/g/code", "pass", "built.so, cache/cached.so");
    }
}

#[test]
fn a_replay_cannot_judge_files_that_the_run_did_not_keep() {
    let case = gate(json!({ "files": [PLAIN] }));
    case.run("").exits(0);
    case.set_key("gates/g/expect/code/files", json!(["hip-7.2/*"]));
    case.run_to("../again", "replay ../out --suite probegate.yaml").exits(4).says("did not keep");
}

#[test]
fn a_package_with_a_file_for_each_gpu_needs_some_in_each_of_its_sets() {
    let paths =
        ["pkg/blas/Kernels-GPU.hsaco", "pkg/blaslt/Kernels-GPU.hsaco", "pkg/hsa/GPU/moe/k.co"];
    for lost in paths {
        let case = gate(json!({ "files": [COMPRESSED, "pkg"], "archs": ["gfx90a", "gfx942"] }));
        paths.iter().for_each(|path| write_for_each_gpu(&case, path));
        case.run("").exits(0);
        case.sh(&format!("rm {}", lost.replace("GPU", "gfx90a")));
        case.run("").exits(1).has(
            "t/g/code",
            "fail workload",
            "load on gfx90a, but it has only gfx942",
        );
    }
}

#[test]
fn a_folder_that_is_named_for_several_gpus_may_hold_several_sets() {
    for top in ["build-gfx90a-gfx942", "dist-gfx94X"] {
        let case = gate(json!({ "files": [top], "archs": ["gfx90a", "gfx942"] }));
        write_for_each_gpu(&case, &format!("{top}/blas/k-GPU.co"));
        write_for_each_gpu(&case, &format!("{top}/blaslt/k-GPU.co"));
        case.run("").exits(0);
        case.sh(&format!("rm {top}/blaslt/k-gfx90a.co"));
        case.run("").exits(1).has("t/g/code", "fail workload", "load on gfx90a");
    }
}

#[test]
fn entries_share_a_set_only_if_they_differ_in_no_more_than_a_gpus_name() {
    let mut case =
        gate(json!({ "files": ["a-gfx90a.co", "a-gfx942.co"], "archs": ["gfx90a", "gfx942"] }));
    write_for_each_gpu(&case, "a-GPU.co");
    write_for_each_gpu(&case, "b-GPU.co");
    case.run("").exits(0);
    case.sh("rm b-gfx90a.co");
    case.suite["gates"]["g"]["expect"]["code"]["files"] = json!(["a-*.co", "b-*.co"]);
    case.run("").exits(1).has("t/g/code", "fail workload", "expected b-gfx942.co to have code");
}

#[test]
fn an_entry_that_cannot_be_opened_is_unproved() {
    let case = gate(json!({ "files": ["dist/*"] }));
    case.sh(&format!("mkdir dist; tar -czf dist/ops.tar.gz {PLAIN}"));
    case.run("").exits(4).has("t/g/code", "error unproved", "ops.tar.gz: it is a compressed file");
    case.sh(&format!("cp {PLAIN} dist"));
    case.run("").exits(0).has("t/g/code", "pass", "cannot read, in dist/ops.tar.gz");
}

#[test]
fn except_leaves_out_only_the_kernels_that_it_matches_and_must_match_one() {
    let bound = |except: &str| json!({ "match": ".", "except": except, "spills": 0 });
    let kernels = json!({ "right": bound("^spills$"), "other": bound("warm"), "stale": bound("gone"), "all": bound(".") });
    gate(json!({ "files": [PLAIN], "kernels": kernels }))
        .run("")
        .has("t/g/code.right", "pass", "16 kernels, spills 0; `except` left out 1 kernel")
        .has("t/g/code.other", "fail workload", "saw 74 on gfx942 in spills")
        .has("t/g/code.stale", "fail workload", "none that matches `.` also matches `gone`")
        .has("t/g/code.all", "fail workload", "matches `.` and not `.` for gfx942");
}

#[test]
fn a_pattern_may_match_a_kernels_symbol_or_its_demangled_name() {
    let bound = |pattern: &str| json!({ "match": format!("{pattern}|warm"), "spills": 0 });
    let kernels = json!({ "symbol": bound("^_Z3foo"), "name": bound("^foo") });
    let case = gate(json!({ "files": [PLAIN], "kernels": kernels }));
    case.sh(&format!("LC_ALL=C sed -i s/spills/_Z3foo/g {PLAIN}"));
    assert_eq!(case.run("").exits(1).red(), ["t/g/code.symbol", "t/g/code.name"]);
}
