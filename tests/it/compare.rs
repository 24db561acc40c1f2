//! `probegate compare`, which says what changed between two runs or two targets.

use serde_json::{Value, json};

use crate::causes::PYTEST;
use crate::support::{Project, Timed, has, lacks};

/// Runs one of the built-in suite's recordings into `a`, and after the script `change` into `b`.
fn before_and_after(change: &str) -> Project {
    let project = Project::built_in();
    project.run_to("a", "run --recorded --only '*7.2/matmul'").exits(0);
    project.sh(&format!("K=$(ls probes/recorded/rocm-7.2/matmul/*kernel*); M=$(ls probes/recorded/rocm-7.2/matmul/*marker*); {change}"));
    project.run_to("b", "run --recorded --only '*7.2/matmul'");
    project
}

fn compared(change: &str, code: i32) -> Value {
    before_and_after(change).probegate("compare a b --format json").exits(code).json()
}

fn changes(json: &Value, list: &str) -> Vec<String> {
    let name =
        |entry: &Value| entry["id"].as_str().map(|id| id.rsplit('/').next().unwrap().to_owned());
    let line = |entry: &Value| {
        format!(
            "{} {}",
            entry["change"].as_str().unwrap(),
            name(entry).unwrap_or_else(|| entry["after"].as_str().unwrap().into())
        )
    };
    json[list].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_check_that_got_worse_is_exit_1() {
    let project = before_and_after("sed -i s/,2862728883729,/,1,/ $M");
    let json = project.probegate("compare a b --format json").exits(1).json();
    assert_eq!(changes(&json, "checks"), ["worse scoped", "worse kernel.randn"]);
    assert_eq!(changes(&json, "kernels"), ["entered 1 inside, 0 outside"]);
    let back = project.probegate("compare b a --format json").exits(0).json();
    assert_eq!(changes(&back, "checks")[0], "better scoped");
    assert_eq!(changes(&back, "kernels")[0], "left 0 inside, 1 outside");
    project
        .probegate("compare a b")
        .exits(1)
        .says("worse     rocm-7.2/matmul/scoped: pass -> fail");
    project
        .probegate("compare a b --format markdown")
        .exits(1)
        .says("| worse | rocm-7.2/matmul/scoped | pass | fail |")
        .says("kernel&lt;float");
}

#[test]
fn a_note_says_when_the_source_differs() {
    let project = Project::plain("gates: { g: { run: ['true'], unproven: why } }");
    project.run_to("../a", "run").exits(0);
    project.run_to("../same", "run").exits(0);
    project.write("new.py", "");
    project.run_to("../b", "run").exits(0);
    project.probegate("compare ../a ../b").exits(0).says("note: the source differs");
    lacks(&project.probegate("compare ../a ../same").exits(0).stdout, "source");
}

#[test]
fn a_check_that_vanished_is_exit_1() {
    assert_eq!(
        changes(&compared("sed -i 's/ gemm:/ mm:/' probegate.yaml", 1), "checks"),
        ["vanished kernel.gemm", "appeared kernel.mm"]
    );
}

#[test]
fn a_check_that_became_skipped_is_exit_1() {
    assert_eq!(
        changes(&compared("sed -i 's/^  matmul:/&\\n    skip: why/' probegate.yaml", 1), "checks")
            [..2],
        ["worse selection", "skipped trace"]
    );
}

#[test]
fn a_check_that_became_a_known_failure_is_exit_1() {
    assert_eq!(
        changes(
            &compared(
                "sed -i 's/^  matmul:/&\\n    xfail: { ranges: why }/; s/ranges: 1/ranges: 2/' probegate.yaml",
                1
            ),
            "checks"
        ),
        ["worse ranges"]
    );
}

#[test]
fn trouble_with_the_run_as_a_whole_counts_against_each_of_its_targets() {
    let project = Project::built_in();
    project.run_to("at:1", "run --recorded --only '*/matmul'").exits(0);
    project.run_to("b", "run --recorded --only '*/matmul' --only typo").exits(4);
    for (a, b) in [("at:1", "b"), ("at:1:rocm-7.2", "b:rocm-7.2")] {
        let json = project.probegate(&format!("compare {a} {b} --format json")).exits(1).json();
        assert_eq!(changes(&json, "checks"), ["worse selection"]);
        project.probegate(&format!("compare {b} {a}")).exits(0).says("1 got better");
    }
    project.probegate("compare at:1 b").says("16 are unchanged");
}

#[test]
fn geometry_registers_counters_and_duration_are_information() {
    let counters = "printf 'Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value\\n3,k,SQ_WAVES,7\\n' >${K%kernel*}counter_collection.csv";
    let json = compared(
        &format!(
            "sed -i '4s/,303104,/,512,/; 4s/,128,384,/,64,384,/; 4s/,2862731/,2862739/' $K; {counters}"
        ),
        0,
    );
    let seen = changes(&json, "kernels").join("\n");
    for wanted in [
        "geometry items 512x1x1",
        "registers VGPR 64",
        "counter SQ_WAVES sums to 7",
        "duration median",
    ] {
        has(&seen, wanted);
    }
    assert_eq!(json["checks"], json!([]));
}

#[test]
fn two_targets_of_one_run_are_compared_job_by_job() {
    let project = Project::built_in();
    project.run("--recorded").exits(0);
    let json = project.probegate("compare out:rocm-6.4 out:rocm-7.2 --format json").exits(0).json();
    assert_eq!(json["unchanged"], 41);
    // ROCm 6.4 gives no register counts, which is not a change in them.
    assert!(changes(&json, "kernels").iter().all(|change| !change.starts_with("registers")));
    project.probegate("compare out:rocm-6.4 out:rocm-7").exits(2).says("did you mean `rocm-7.2`?");
    project.probegate("compare out out:rocm-7.2").exits(2).says("two runs, or two targets");
}

#[test]
fn a_new_red_check_is_a_regression_and_its_words_are_no_command() {
    let project = Project::plain("gates:\n  a: { run: ['true'], unproven: why }\n");
    project.run_to("a", "run").exits(0);
    project.set_key("gates/b/run", json!(["echo", "x"]));
    project.set_key("gates/b/expect/output/matches", json!(["##[add-mask]x"]));
    project.run_to("b", "run").exits(1);
    let compared = project.probegate("compare a b --format json").exits(1);
    lacks(&compared.stdout, "##[");
    has(compared.json()["checks"][0]["message"].as_str().unwrap(), "##[add-mask]");
}

#[test]
fn compare_gives_the_times_and_measurements_of_both_runs() {
    let project = Timed::nightly_runs(&["1", "1.3"]);
    let found = project.probegate("compare ../aside/0 ../aside/1 --format json").exits(0).json();
    assert_eq!(
        found["regions"],
        json!([{ "job": "t/p", "before_ns": 200_000, "after_ns": 230_000, "ratio": 1.15, "too_slow": false }])
    );
    assert_eq!(
        found["kernels"][0]["values"],
        json!({ "median_ns": { "before": 100_000, "after": 130_000 } })
    );
    assert_eq!(
        found["measurements"][1],
        json!({ "job": "t/p", "name": "metric.rate", "before": 1.0, "after": 1.3 })
    );
    project.probegate("compare ../aside/0 ../aside/0").exits(0).says("t/p: 200 us -> 200 us");
}

#[test]
fn compare_fails_on_a_slowdown_only_past_its_limit() {
    let project = Timed::nightly_runs(&["1", "1.3"]);
    project.probegate("compare ../aside/0 ../aside/1 --max-slowdown 15%").exits(0);
    project
        .probegate("compare ../aside/0 ../aside/1 --max-slowdown 14.9%")
        .exits(1)
        .says("too slow  t/p");
    project.probegate("compare ../aside/1 ../aside/0 --max-slowdown 0%").exits(0);
}

#[test]
fn compare_cannot_limit_a_slowdown_if_a_run_has_no_time() {
    let project = Timed::nightly_runs(&["1", "-9"]);
    project
        .probegate("compare ../aside/0 ../aside/1 --max-slowdown 15%")
        .exits(4)
        .says("no time for t/p");
    project
        .probegate("compare ../aside/1 ../aside/0 --max-slowdown 15%")
        .exits(4)
        .says("no probe has a time on both");
}

#[test]
fn a_limit_on_a_slowdown_needs_its_unit() {
    let project = Project::new();
    project
        .probegate("compare ../aside/0 ../aside/1 --max-slowdown 15")
        .exits(2)
        .says("with its unit");
}

#[test]
#[ignore = "needs pytest"]
fn tests_that_vanished_together_are_one_line_after_their_cause() {
    let project = Project::plain(&format!("gates: {{ g: {{ {PYTEST} }} }}"));
    let tests = "import pytest\n@pytest.mark.parametrize('n', range(300))\ndef test_a(n): pass\n";
    project.write("test_a.py", tests);
    project.run_to("../a", "run").exits(0);
    project.write("conftest.py", "import not_installed");
    project.run_to("../b", "run").exits(1);
    let text = project.probegate("compare ../a ../b").exits(1).stdout;
    assert!(text.lines().count() <= 25, "{text}");
    has(&text, "What broke\n  cause     workload: the Python module `not_installed` is missing");
    has(&text, "vanished  t/g: 300 tests, such as junit.test_a.test_a[0]");
    let json = project.probegate("compare ../a ../b --format json").json();
    assert!(json["checks"].as_array().unwrap().len() > 300);
    has(json["causes"][0]["title"].as_str().unwrap(), "not_installed");
}

#[test]
fn the_text_is_one_screen_however_much_broke_and_an_old_failure_is_no_cause() {
    let project = Project::plain(
        "vars: { LIMIT: '99' }
gates:
  old: { run: [sh, -c, 'echo as ever; false'], unproven: why }
  g:
    matrix: { n: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w] }
    run: [sh, -c, 'echo ${{ matrix.n }} is ${{ vars.LIMIT }}; test ${{ vars.LIMIT }} = 99']
    unproven: why",
    );
    project.run_to("../a", "run").exits(1);
    project.run_to("../b", "run --set LIMIT=0").exits(1);
    let text = project.probegate("compare ../a ../b").exits(1).says("more lines").stdout;
    assert!(text.lines().count() <= 25, "{text}");
    let all = project.probegate("compare ../a ../b --format markdown").says("w is 0").stdout;
    lacks(&all, "as ever");
}

#[test]
fn the_kernels_of_a_binary_that_both_runs_kept_are_compared() {
    let project = Project::plain(
        "vars: { HIP: '6.4' }
gates:
  g: { run: [cp, 'hip-${{ vars.HIP }}/libtiny-gfx942.so', lib.so], artifacts: [lib.so], unproven: why }",
    );
    crate::kernels::copy_binaries(&project);
    project.run_to("../a", "run").exits(0);
    project.run_to("../b", "run --set HIP=7.2").exits(0);
    let json = project.probegate("compare ../a ../b --format json").exits(0).json();
    let direct =
        "kernels hip-7.2/libtiny-gfx942.so --against hip-6.4/libtiny-gfx942.so --format json";
    let wanted = &project.probegate(direct).json()["changes"][0];
    assert!(wanted["after"]["vgpr"].is_number());
    assert_eq!(json["binaries"][0]["after"], wanted["after"]);
    project.probegate("compare ../a ../b").says("binary    t/g: lib.so for gfx942");
}

#[test]
fn a_target_with_only_gates_records_its_rocm_version() {
    let mut project = Project::plain("gates: { g: { run: ['true'], unproven: why } }");
    project.set("ROCM_PATH", &format!("{}/rocm", project.aside.display()));
    for version in ["7.1.0", "7.2.0"] {
        project.write("../aside/rocm/.info/version", version);
        project.run_to(&format!("../{version}"), "run").exits(0);
    }
    project.probegate("compare ../7.1.0 ../7.2.0").says("ROCm      t: 7.1.0 -> 7.2.0");
}
