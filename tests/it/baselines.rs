//! `baseline.metrics` and `baseline.arrays`. The arrays are written by the real numpy and PyTorch.

use serde_json::{Value, json};

use crate::support::{Outcome, Place, Project, captures, has};

/// A gate `g` that runs `script`, on the targets `stable` and `nightly`. `$SIDE` says which.
fn project(script: &str, baseline: Value) -> Project {
    let project = Project::new();
    let target = |side| json!({ "host": true, "env": { "SIDE": side } });
    let mut gate = json!({ "run": ["sh", "-e", "g.sh"], "baseline": baseline });
    gate["baseline"]["target"] = "stable".into();
    if gate["baseline"]["metrics"].is_object() {
        gate["expect"] = json!({ "metrics": { "m": { "regex": r"m: (\S+)" } } });
    }
    let targets = json!({ "stable": target("stable"), "nightly": target("nightly") });
    project.write(
        "probegate.yaml",
        format!("{:#}", json!({ "version": 1, "targets": targets, "gates": { "g": gate } })),
    );
    project.write("g.sh", script);
    project
}

fn by_side(stable: &str, nightly: &str) -> String {
    format!("if [ $SIDE = stable ]; then {stable}\nelse {nightly}\nfi")
}

fn metric(stable: &str, nightly: &str, limits: Value) -> Project {
    project(&by_side(stable, nightly), json!({ "metrics": { "m": limits } }))
}

const METRIC: &str = "nightly/g/baseline.m";
const ARRAY: &str = "nightly/g/array.a";

#[test]
fn a_metric_fails_only_past_its_limit_and_in_its_direction() {
    for (key, value, result) in [
        ("max_drop", "95.1", "pass"),
        ("max_drop", "94.9", "fail workload"),
        ("max_drop", "200", "pass"),
        ("max_rise", "104.9", "pass"),
        ("max_rise", "105.1", "fail workload"),
        ("max_rise", "50", "pass"),
    ] {
        let project = metric("echo m: 100", &format!("echo m: {value}"), json!({ key: "5%" }));
        project.run("").has(METRIC, result, &format!("{value} against 100, in 6 rounds"));
    }
}

#[test]
fn an_error_that_grows_by_orders_of_magnitude_is_shown_with_its_digits() {
    let project =
        metric("echo m: 3e-14", "echo m: 5e-6", json!({ "max_rise": "100%", "max_drop": "50%" }));
    project.run("").exits(1).has(METRIC, "fail workload", "5.000e-6 against 3.000e-14");
    let ratio = project.json("out/run.json")["jobs"].to_string();
    has(&ratio, "\"baseline.m.ratio\":166666666");
}

#[test]
fn a_noisy_metric_takes_more_rounds_and_is_never_green() {
    let noisy = "n=$(cat $COUNT); echo $((n + 1)) >$COUNT; echo m: $((100 + n % 3 * 40))";
    let mut project =
        project(noisy, json!({ "metrics": { "m": { "max_drop": "1%" } }, "rounds": { "max": 8 } }));
    project.write("../aside/count", "0");
    project.set("COUNT", &project.aside.join("count").display().to_string());
    project.run("--parallel 1").exits(4).has(METRIC, "error unproved", "in 8 rounds");
}

#[test]
fn a_baseline_that_fails_prints_nothing_or_prints_zero_is_never_green() {
    for (stable, why) in [
        ("echo m: 1; exit 3", "saw exit 3"),
        ("true", "is not in its output"),
        ("echo m: 0", "above 0"),
    ] {
        let project = metric(stable, "echo m: 1", json!({ "max_drop": "5%" }));
        project.run("").has(METRIC, "error unproved", why);
    }
}

#[test]
fn a_round_that_fails_the_gates_output_check_gives_no_value() {
    let project = metric("echo m: 1; echo fallback", "echo m: 1", json!({ "max_drop": "5%" }));
    project.set_key("gates/g/expect/output/lacks", json!(["fallback"]));
    project.run("").has(METRIC, "error unproved", "it fails `output`");
}

#[test]
#[ignore = "needs pytest"]
fn a_round_whose_tests_fail_or_leave_no_report_gives_no_value() {
    let tests = "pytest -p no:cacheprovider --junitxml r.xml";
    for stable in [format!("{tests} || true"), "true".to_owned()] {
        let stable = format!("echo m: 1; {stable}");
        let project = metric(&stable, &format!("echo m: 1; {tests}"), json!({ "max_drop": "5%" }));
        project
            .write("test_a.py", "import os\ndef test_a(): assert os.environ['SIDE'] != 'stable'");
        project.set_key("gates/g/expect/junit/path", "r.xml");
        project.run("").has(METRIC, "error unproved", "it fails `junit`");
    }
}

#[test]
fn a_probe_compares_a_metric_without_timing_its_kernels() {
    let probe = "probes: { p: { run: [sh, -c, 'echo m: 7'], env: { CAPTURE: matmul }, region: probe_region,
        expect: { metrics: { m: { regex: 'm: (\\d+)' } } }, baseline: { target: t, metrics: { m: { max_rise: 5% } } } } }";
    let project = Project::on(Place::Host, probe);
    project.set_key("targets/u/host", true);
    let run = project.run("").exits(0).has("u/p/baseline.m", "pass", "7 against 7");
    assert!(run.checks().iter().all(|check| check["id"] != "u/p/speed"));
}

fn copies(stable: &str, nightly: &str, tolerance: Value) -> Project {
    let mut array = tolerance;
    array["path"] = "out.bin".into();
    let script = by_side(&format!("cp {stable} out.bin"), &format!("cp {nightly} out.bin"));
    let project = project(&script, json!({ "arrays": { "a": array } }));
    project.sh(&format!("cp '{}'/logits* .", captures("arrays").display()));
    project
}

const LOGITS: &str = "logits.safetensors";
const DRIFTED: &str = "logits-drifted.safetensors";

#[test]
fn a_drifted_array_names_its_worst_element_and_a_tolerance_that_passes() {
    let seen = "1 of 24 elements differ, and the worst, logits[1, 0, 2], is 0.75 against 0.87109375\n\
        it would pass with atol: 1.22e-1, or with rtol: 1.40e-1";
    copies(LOGITS, DRIFTED, json!({})).run("").exits(1).has(ARRAY, "fail workload", seen);
    for tolerance in [json!({ "atol": 1.22e-1 }), json!({ "rtol": 1.40e-1 })] {
        let run = copies(LOGITS, DRIFTED, tolerance).run("").exits(0);
        has(run.check(ARRAY)["control"].as_str().unwrap(), "(in memory)");
    }
    copies(LOGITS, DRIFTED, json!({ "atol": 1.21e-1 })).run("").exits(1);
}

#[test]
fn each_sides_array_comes_from_what_its_own_target_prepared() {
    let project = copies("made", "made", json!({}));
    project.set_key("targets/stable/prepare/run", json!(["cp", LOGITS, "made"]));
    project.set_key("targets/nightly/prepare/run", json!(["cp", DRIFTED, "made"]));
    project.run("").exits(1).has(ARRAY, "fail workload", "1 of 24 elements differ");
}

#[test]
fn a_tolerance_that_zeros_would_meet_proves_nothing() {
    for tolerance in [json!({ "atol": 4 }), json!({ "rtol": 1 })] {
        copies(LOGITS, LOGITS, tolerance).run("").exits(4).has(
            ARRAY,
            "error unproved",
            "an array of zeros",
        );
    }
}

#[test]
fn a_baseline_that_differs_from_itself_proves_nothing() {
    let mut project = copies(LOGITS, LOGITS, json!({}));
    project.set("FLIP", &project.aside.join("flip").display().to_string());
    let flip = format!(
        "if rm $FLIP; then cp {DRIFTED} out.bin; else touch $FLIP; cp {LOGITS} out.bin; fi"
    );
    project.write("g.sh", by_side(&flip, &format!("cp {LOGITS} out.bin")));
    project.run("--parallel 1").exits(4).has(
        ARRAY,
        "error unproved",
        "two runs of the baseline stable disagree",
    );
}

#[test]
fn an_array_that_either_side_did_not_write_is_never_green() {
    let copy = format!("cp {LOGITS} out.bin");
    for (stable, nightly, result) in
        [(&*copy, "true", "error workload"), ("true", &copy, "error unproved")]
    {
        let project = copies(LOGITS, LOGITS, json!({}));
        project.sh(&copy);
        project.write("g.sh", by_side(stable, nightly));
        project.run("").has(ARRAY, result, "did not write it");
    }
}

#[test]
fn a_pytorch_checkpoint_is_refused_and_not_unpickled() {
    copies(LOGITS, "logits.pt", json!({}))
        .run("")
        .exits(1)
        .says("is a pickle, which is never loaded");
}

#[test]
fn the_arrays_of_an_emulated_run_can_be_judged_again_after_its_shards_merge() {
    let project = copies(LOGITS, DRIFTED, json!({}));
    project.set_key("targets/nightly/emulated", true);
    for shard in 1..=2 {
        project.run_to(&format!("../s{shard}"), &format!("run --shard {shard}/2"));
    }
    assert_eq!(project.run_to("../all", "merge ../s1 ../s2").exits(1).red(), [ARRAY]);
    project.set_key("gates/g/baseline/arrays/a/atol", 0.2);
    project.run_to("../again", "replay ../all --suite probegate.yaml").exits(0);
}

/// Saves `stable` and `nightly`, which `python` defines, and compares them exactly.
fn with_numpy(python: &str) -> Outcome {
    with_numpy_and_tolerance(python, json!({}))
}

fn with_numpy_and_tolerance(python: &str, tolerance: Value) -> Outcome {
    let project = copies("stable", "nightly", tolerance);
    project.write(
        "save.py",
        format!(
            "import numpy as np\n\
         def npy(name, array): np.save(open(name, 'wb'), array)\n\
         def npz(name, **arrays): np.savez_compressed(open(name, 'wb'), **arrays)\n{python}"
        ),
    );
    project.sh("python3 save.py");
    project.run("")
}

#[test]
#[ignore = "needs numpy"]
fn memory_order_and_byte_order_do_not_matter() {
    for orders in ["CC", "CF", "FC", "FF"] {
        let python = format!(
            "a = np.arange(7 * 151 * 1033, dtype='<f4').reshape(7, 151, 1033); b = a.astype('>f4'); b[5, 150, 1030] = -1
npy('stable', np.array(a, order='{orders}'[0])); npy('nightly', np.array(b, order='{orders}'[1]))"
        );
        with_numpy(&python).has(
            ARRAY,
            "fail workload",
            "1 of 1091881 elements differ, and the worst, [5, 150, 1030], is -1.0",
        );
    }
}

#[test]
#[ignore = "needs numpy"]
fn numpys_arrays_get_the_right_verdicts() {
    for (stable, nightly, result, seen) in [
        ("[1.0, np.nan, np.inf]", "[1.0, np.nan, np.inf]", "pass", "all 3 elements"),
        ("[1.0, 2.0]", "[1.0, np.nan]", "fail workload", "no tolerance allows a NaN"),
        ("[1.0, np.inf]", "[1.0, 2.0]", "fail workload", "is 2.0 against inf"),
        ("[np.nan]", "[np.nan]", "error unproved", "an array of zeros"),
        ("[2**60]", "[2**60 + 1]", "fail workload", "is 1152921504606846977 against"),
        ("[2**60 + 1]", "[2**60 + 1]", "pass", "all 1 elements"),
        ("[1 + 2j]", "[1 + 3j]", "fail workload", "is 1.0+3.0j against 1.0+2.0j"),
        ("2.5", "2.5", "pass", "all 1 elements"),
        (
            "[[1.0, 2.0]]",
            "[1.0, 2.0]",
            "fail workload",
            "the shape [2], and the baseline has [1, 2]",
        ),
        (
            "[1.0]",
            "np.float32([1])",
            "fail workload",
            "contains float32, and the baseline contains float64",
        ),
        ("[1.0]", "np.array([{}])", "error workload", "pickled objects"),
    ] {
        with_numpy(&format!("npy('stable', {stable}); npy('nightly', {nightly})"))
            .has(ARRAY, result, seen);
    }
}

#[test]
#[ignore = "needs numpy"]
fn each_tensor_must_tell_its_numbers_from_zeros() {
    for (stable, nightly, result, seen) in [
        ("[4e-4] * 20", "[0.0] * 20", "error unproved", "zeros would pass as `grads` in out.bin"),
        ("[4e-4, np.inf]", "[0.0, np.inf]", "error unproved", "zeros would pass as `grads`"),
        ("[0.0] * 20", "[0.0] * 20", "pass", "all 120 elements"),
        ("[0.0, -np.inf]", "[0.0, -np.inf]", "pass", "all 102 elements"),
        ("[4e-4] * 19 + [1]", "[4e-4] * 19 + [1]", "pass", "all 120 elements"),
        ("[0.0] * 20", "[1.0] * 20", "fail workload", "20 of 120 elements differ"),
    ] {
        let python = format!(
            "npz('stable', ids=range(100), grads={stable}); npz('nightly', ids=range(100), grads={nightly})"
        );
        with_numpy_and_tolerance(&python, json!({ "atol": 1e-3 })).has(ARRAY, result, seen);
    }
    with_numpy("npy('stable', [0.0]); npy('nightly', [0.0])").exits(4).says("no other finite");
}

#[test]
#[ignore = "needs numpy"]
fn a_difference_in_a_later_tensor_is_found() {
    for later in ["[-2.0, 3.0]", "[0.0, 0.0]", "[2.5, -3.5]"] {
        let python =
            format!("npz('stable', a=[1.0], b=[2.0, -3.0]); npz('nightly', a=[1.0], b={later})");
        let run = with_numpy_and_tolerance(&python, json!({ "atol": 0.1 }));
        run.has(ARRAY, "fail workload", "2 of 3 elements differ");
    }
}

#[test]
#[ignore = "needs numpy"]
fn the_worst_element_is_the_one_furthest_past_its_tolerance() {
    let python = "npy('stable', [1.0, 2.0, 4.0, 99]); npy('nightly', [3.0, 10.0, 8.0, 99])";
    with_numpy_and_tolerance(python, json!({ "atol": 1, "rtol": 0.25 }))
        .has(ARRAY, "fail workload", "is 10.0 against 2.0")
        .has(ARRAY, "fail workload", "atol: 7.5");
}

#[test]
#[ignore = "needs numpy"]
fn a_failure_gives_the_l2_error_and_only_tolerances_that_would_prove_something() {
    for (nightly, seen) in [
        (
            "[0.05, 3.0, 4.0]",
            "pass with atol: 5.00e-2\nthe relative L2 error of the array is 1.00e-2",
        ),
        (
            "[1e-6, 0.0, 0.0]",
            "would let zeros pass too\nthe relative L2 error of the array is 1.00e0",
        ),
    ] {
        let python = format!(
            "zeros = [0.0] * 50000; npy('stable', zeros + [1e-6, 3.0, 4.0]); npy('nightly', zeros + {nightly})"
        );
        with_numpy(&python).has(ARRAY, "fail workload", seen);
    }
    let python = "npy('stable', [1.0] * 40000); npy('nightly', [1.01] * 39999 + [1.5])";
    with_numpy_and_tolerance(python, json!({ "atol": 0.1 })).says("the array is 1.03e-2");
}

#[test]
#[ignore = "needs numpy"]
fn integers_too_large_for_a_float_are_subtracted_exactly() {
    let python = "npy('stable', [2**60 - 20]); npy('nightly', [2**60 + 300])";
    with_numpy_and_tolerance(python, json!({ "atol": 319 })).exits(1);
    with_numpy_and_tolerance(python, json!({ "atol": 320 })).exits(0);
}

#[test]
#[ignore = "needs numpy"]
fn an_npz_must_have_the_baselines_tensors() {
    let stable = "npz('stable', a=[1.0], b=[[2, 3]])";
    with_numpy(&format!("{stable}; np.savez(open('nightly', 'wb'), b=[[2, 3]], a=[1.0])")).exits(0);
    with_numpy(&format!("{stable}; npz('nightly', a=[1.0])"))
        .exits(1)
        .says("lacks the baseline's tensor `b`");
    with_numpy(&format!("{stable}; npz('nightly', a=[1.0], b=[[2, 3]], c=[])"))
        .exits(1)
        .says("a tensor `c`");
}

#[test]
fn a_baseline_that_could_prove_nothing_is_refused_at_its_line() {
    for (baseline, problem) in [
        (json!({}), "say what to compare"),
        (json!({ "max_slowdown": "5%" }), "a gate has no kernel times"),
        (json!({ "metrics": { "other": { "max_drop": "5%" } } }), "there is no metric `other`"),
        (json!({ "metrics": { "m": {} } }), "give `max_drop` or `max_rise`"),
        (json!({ "metrics": { "m": { "max_drop": "100%" } } }), "can drop by 100%"),
        (json!({ "arrays": { "a": { "path": "a.npy", "rtol": -1 } } }), "0 or more"),
    ] {
        project("", baseline).probegate("plan").exits(2).says(problem).says("probegate.yaml:");
    }
}

#[test]
fn values_that_differ_steadily_by_position_are_compared_by_position() {
    let run = |stable: &str, nightly: &str| {
        let prints = |values| format!("printf 'm: %s\\n' {values}");
        metric(&prints(stable), &prints(nightly), json!({ "max_drop": "5%" })).run("")
    };
    run("100 200 300", "10 200 300").exits(1).has(METRIC, "fail workload", "value 1 of 3");
    run("100 200 300", "200 300").exits(1).has(METRIC, "error workload", "cannot be paired");
    run("100 100 100", "100 10 100").exits(1).has(METRIC, "fail workload", "value 2 of 3");
    run("100 100 100", "100").exits(1).has(METRIC, "error workload", "cannot be paired");
    let in_any_order = |values| format!("$(shuf -e {values})");
    run(&in_any_order("100 200 300 400 500"), &in_any_order("10 20 300 400 500")).exits(1);
    run("0 200 300", "0 201 299").exits(0);
    run("100 200 300", "0 200 300").exits(4).has(METRIC, "error unproved", "value 1 of 3");
    run("100 100 100", "100 10 100 100").exits(0);
}

#[test]
fn a_gate_must_write_its_arrays_on_the_baselines_own_target() {
    let project = project("true", json!({ "arrays": { "a": { "path": "a.npy" } } }));
    project.run("--only stable/g").exits(1).has("stable/g/files", "fail workload", "a.npy");
}

#[test]
fn extra_arguments_bring_the_baseline_along() {
    let project = metric("echo m: $1", "echo m: $1", json!({ "max_drop": "5%" }));
    for only in ["nightly/g", "*/g"] {
        project.probegate(&format!("run --only '{only}' -- 7")).exits(0);
    }
}

#[test]
fn every_round_is_held_to_the_bounds_of_the_other_metrics() {
    let warm = "echo m: 5; [ -e $WARM ] && echo err: 900 || echo err: 0; touch $WARM";
    let project = metric("echo m: 5; echo err: 0", warm, json!({ "max_drop": "5%" }));
    project.set_key("gates/g/expect/metrics/err", json!({ "regex": r"err: (\S+)", "max": 1 }));
    project.set_key("targets/nightly/env/WARM", project.aside.join("warm").to_str().unwrap());
    project.run("").exits(1).has(METRIC, "error workload", "it fails `metric.err`");
}

#[test]
fn a_run_that_is_expected_to_fail_is_not_compared() {
    let project = project("echo m: 1; exit 3", json!({ "metrics": { "m": { "max_drop": "5%" } } }));
    project.set_key("gates/g/xfail/exit", "a bug");
    project.run("").exits(1).has(METRIC, "error workload", "was not compared");
}
