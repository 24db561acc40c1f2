//! Variables and matrices, which expand a suite into its jobs.

use crate::support::{Project, has, lacks};

pub fn planned(project: &Project, flags: &str) -> Vec<String> {
    let plan = project.probegate(&format!("plan --format json {flags}")).exits(0).json();
    let ids =
        plan["jobs"].as_array().unwrap().iter().map(|job| job["id"].as_str().unwrap().to_owned());
    ids.filter(|id| !id.ends_with("/setup")).collect()
}

#[test]
fn a_matrix_gives_a_job_for_each_combination_and_replays_with_no_checkout() {
    let project = Project::plain(
        "x-ok: &ok { expect: { output: { matches: ['${{ matrix.dtype }}'] } } }
gates:
  ops:
    <<: *ok
    matrix: { dtype: [fp16, 0.10], file: { glob: 'op_tests/*.py' } }
    run: [echo, '${{ matrix.dtype }}', '${{matrix.file}}']",
    );
    for file in ["op_tests/a b.py", "op_tests/gemm.py", "op_tests/deep/x.py", "op_tests/ignored.py"]
    {
        project.write(file, "");
    }
    project.write(".gitignore", "ignored.py");
    let all = [
        "fp16+op_tests_a_b.py",
        "fp16+op_tests_gemm.py",
        "0.10+op_tests_a_b.py",
        "0.10+op_tests_gemm.py",
    ];
    assert_eq!(planned(&project, "--only t/ops"), all.map(|values| format!("t/ops+{values}")));
    let run = project.run("").exits(0);
    assert_eq!(project.read("out/t/ops+0.10+op_tests_a_b.py/stdout.log"), "0.10 op_tests/a b.py\n");
    project.sh("rm -r op_tests probegate.yaml");
    assert_eq!(project.run_to("again", "replay out").exits(0).verdicts(), run.verdicts());
}

#[test]
fn a_value_stays_one_word_of_text_and_is_never_read_again() {
    let mut project = Project::plain(
        r#"vars: { A: plain, B: { from_env: FROM_CI, default: usual }, N: 1 }
env: { X: top, Y: top, Z: '${{ vars.B }}' }
gates:
  g:
    run: [sh, job, '<${{ vars.A }}>', "${{ '${{' }}"]
    env: { Y: job }
    artifacts: [said]
    expect: { junit: { path: r, min_passed: '${{ vars.N }}' } }"#,
    );
    let script = r#"printf '%s\n' "$@" "$X $Y $Z" >said
        echo '<testsuite><testcase name="a"/></testsuite>' >r"#;
    project.write("job", script);
    project.run("").exits(0);
    assert_eq!(project.read("out/t/g/files/said"), "<plain>\n${{\ntop job usual\n");
    project.set("FROM_CI", "ours");
    let hostile = "a b; $(touch ran) ${{ vars.B }} [x: y]";
    project.run(&format!("--set 'A={hostile}' --set N=2")).exits(1).has(
        "t/g/junit",
        "fail workload",
        "at least 2",
    );
    assert_eq!(project.read("out/t/g/files/said"), format!("<{hostile}>\n${{{{\ntop job ours\n"));
    project.set("FROM_CI", "changed");
    project.run_to("again", "replay out").exits(1).has("t/g/exit", "pass", "");
    project.run("--rerun-failed out").exits(1).says("--set N=2");
}

#[test]
fn a_suite_with_no_variable_has_its_expressions_replaced_too() {
    let project = Project::plain(
        "gpu: { arch: gfx942 }\ngates: { g: { run: [echo, no code for gfx942], expect: { output: { lacks: ['for ${{ gpu.arch }}'] } } } }",
    );
    project.run("").exits(1).has("t/g/output", "fail workload", "for gfx942");
    project.edit("probegate.yaml", "gpu.arch", "github.sha");
    project.run("").exits(2).says("for the text itself, write");
}

#[test]
fn bad_input_is_refused_with_its_line() {
    let many = format!("[{}]", (0..101).map(|n| n.to_string()).collect::<Vec<_>>().join(", "));
    let gate = |keys: &str| format!("gates:\n  g:\n    run: [x]\n    unproven: why\n    {keys}");
    let cases = [
        (
            gate("env: { A: '${{ vars.NIGHTY }}' }\nvars: { NIGHTLY: 1 }"),
            "did you mean `vars.NIGHTLY`",
            "NIGHTY }}",
        ),
        (gate("env: { A: '${{ vars.A' }\nvars: {}"), "never closed", "vars.A'"),
        (gate("env: { A: ${{ vars.A }} }"), "put quotes round", "vars.A"),
        (
            gate("timeout: 1m\nvars: { A: { from_env: NOT_SET_ANYWHERE } }"),
            "NOT_SET_ANYWHERE is not set",
            "vars: {",
        ),
        (gate("matrix: { f: { glob: '*.rs' } }"), "matches nothing", "*.rs' }"),
        (gate("matrix: { f: [] }"), "gives no job", "f: []"),
        (gate("matrix: { f: [a/b, a_b] }"), "two jobs are called `g+a_b`", "a/b"),
        (gate("matrix: { f: [a] }\n  g+a: { run: [x] }"), "two jobs are called `g+a`", "g+a: {"),
        (gate(&format!("matrix: {{ a: {many}, b: {many} }}")), "limit of 10000 jobs", "matrix: {"),
        (gate(&format!("matrix: {{ a: [{}] }}", "x".repeat(240))), "over 230 bytes", "g:"),
        (gate("matrix: { f: { glob: '../*' } }"), "within the source", "../*"),
        (gate("workdir: a/../.."), "within the source", "workdir: a"),
        (gate("workdir: '${{ vars.W }}'\nvars: { W: /etc }"), "within the source", "workdir:"),
        (gate("artifacts: [/etc/passwd]"), "within the source", "artifacts: ["),
        (gate("artifacts: ['[a']"), "is not a glob", "artifacts: ["),
        (gate("timeout: 1m\ninclude: [../x]"), "within the source", "include: ["),
        (gate("gpu: { arch: [gfx942, gfx950] }"), "belongs at the top", "gfx950]"),
        (
            gate("gpu: { arch: gfx90a }\ngpu: { arch: [gfx942] }"),
            "no target is for gfx90a",
            "gfx90a }",
        ),
        (
            gate("timeout: 1m\ngpu: { arch: [gfx942, gfx942] }"),
            "two targets are called",
            "host: true",
        ),
    ];
    for (jobs, problem, line) in cases {
        let said =
            Project::plain(&jobs).run("").exits(2).says(problem).says("probegate.yaml:").stderr;
        has(said.split_once("-->").unwrap().1, line);
    }
}

#[test]
fn setting_an_unknown_variable_is_refused() {
    Project::plain("vars: { AB: 1 }\ngates: { g: { run: [x], unproven: why } }")
        .run("--set AC=2")
        .exits(2)
        .says("did you mean `AB`");
}

#[test]
fn only_a_near_key_is_offered() {
    let said = Project::plain("gates: { g: { run: [x], directory: a } }").run("").exits(2).said();
    lacks(&said, "did you mean");
}

#[test]
fn shards_that_were_judged_by_other_values_do_not_merge() {
    let mut project = Project::plain(
        "vars: { WORD: { from_env: WORD } }\ngates: { g: { matrix: { n: [1, 2] }, run: [echo, yes, '${{ matrix.n }}'], expect: { output: { matches: ['${{ vars.WORD }}'] } } } }",
    );
    project.set("WORD", "yes");
    project.run_to("../1", "run --shard 1/2").exits(0);
    project.set("WORD", "no");
    project.run_to("../2", "run --shard 2/2").exits(1);
    project.run_to("../all", "merge ../1 ../2").exits(4).says("another value of a variable");
}

#[test]
fn a_matrix_key_that_nothing_uses_is_refused() {
    let project = Project::plain(
        "gates: { g: { matrix: { dtype: [fp16, bf16], n: [1] }, run: [echo, '${{ matrix.n }}'], unproven: why } }",
    );
    project.run("").exits(2).says("g never uses ${{ matrix.dtype }}");
}
