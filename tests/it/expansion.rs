//! Variables, matrices, architectures and the other keys that let one suite say a whole CI.

use serde_json::{Value, json};

use crate::support::{Project, has, lacks};

fn suite(text: &str) -> Project {
    let project = Project::new();
    project.write("probegate.yaml", format!("version: 1\n{text}"));
    project
}

fn planned(project: &Project, flags: &str) -> Vec<String> {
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
fn a_suite_with_no_variable_keeps_its_text_as_typed() {
    let project = Project::plain(
        "gates: { g: { run: [echo, '${{ github.sha }}'], expect: { output: { matches: ['${{ github'] } } } }",
    );
    project.run("").exits(0);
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

const TWO_ARCHS: &str = "gpu: { arch: [gfx942, gfx950] }
targets: { t: { host: true }, old: { host: true, gpu: { arch: gfx942 } } }
gates:
  a: { run: [echo, '${{ gpu.arch }}'], gpu: {}, expect: { output: { matches: [gfx9] } } }
  lint: { run: ['true'], unproven: why, per_target: { t: { skip: everywhere }, t+gfx950: { skip: here } } }
  new: { run: ['true'], gpu: { arch: gfx950 }, unproven: why }
";

#[test]
fn a_list_of_architectures_gives_each_target_once_for_each() {
    let project = suite(TWO_ARCHS);
    assert_eq!(
        planned(&project, "--arch gfx942"),
        ["t+gfx942/a", "t+gfx942/lint", "old/a", "old/lint"]
    );
    assert_eq!(
        planned(&project, "--only 't/{a,new}'"),
        ["t+gfx942/a", "t+gfx950/a", "t+gfx950/new"]
    );
    project.probegate("plan --only t+gfx950/* --image t=all").says("skipped: here").says(" all ");
    project
        .probegate("plan --only t+gfx942/* --image t=all --image t+gfx942=own")
        .says("skipped: everywhere")
        .says(" own ");
    project.probegate("plan --arch gfx940").exits(2).says("gfx942");
    project.probegate("plan --arch gfx942 --only t/new").exits(4);
}

#[test]
fn each_shard_of_a_github_matrix_has_one_architecture() {
    let project = suite(TWO_ARCHS);
    for count in 2..=9 {
        let matrix =
            project.probegate(&format!("plan --format github --shards {count}")).exits(0).json();
        let mut jobs = 0;
        for entry in matrix["include"].as_array().unwrap() {
            let plan = project
                .probegate(&format!(
                    "plan --format json --shard {}",
                    entry["shard"].as_str().unwrap()
                ))
                .json();
            let own: Vec<&Value> = plan["jobs"].as_array().unwrap().iter().collect();
            assert!(own.iter().all(|job| job["arch"] == entry["arch"]), "{entry} {plan}");
            jobs +=
                own.iter().filter(|job| !job["id"].as_str().unwrap().ends_with("/setup")).count();
        }
        assert_eq!(jobs, 7);
    }
    project.probegate("plan --format github --shards 1").exits(2).says("raise --shards");
    let one = project.probegate("plan --format github --arch gfx950").json();
    assert_eq!(one["include"], json!([{ "shard": "3/3", "index": 3, "arch": "gfx950" }]));
}

#[test]
fn one_shard_has_every_architecture() {
    let project = suite(TWO_ARCHS);
    assert_eq!(planned(&project, "--shard 1/1"), planned(&project, ""));
}

#[test]
fn merge_joins_the_architectures_and_misses_none() {
    let project = suite(TWO_ARCHS);
    for (arch, out, flags) in
        [("gfx942", "a1", "--shard 1/3"), ("gfx942", "a2", "--shard 2/3"), ("gfx950", "b", "")]
    {
        project.machine(&[(arch, 1)]);
        project
            .run_to(&format!("../{out}"), &format!("run --arch {arch} {flags}"))
            .exits(0)
            .says("[partial]");
    }
    lacks(&project.run_to("../all", "merge ../a1 ../a2 ../b").exits(0).said(), "[partial]");
    project.run_to("../all", "merge ../a1 ../a2").exits(4).says("missing architectures: gfx950");
    project.run_to("../all", "merge ../a1 ../b").exits(4).says("missing shards of gfx942: 2/3");
    project.run_to("../all", "merge ../a1 ../a2 ../b ../b").exits(4).says("is repeated");
}

#[test]
fn shards_that_were_judged_by_other_values_do_not_merge() {
    let mut project = Project::plain(
        "vars: { WORD: { from_env: WORD } }\ngates: { g: { matrix: { n: [1, 2] }, run: [echo, yes], expect: { output: { matches: ['${{ vars.WORD }}'] } } } }",
    );
    project.set("WORD", "yes");
    project.run_to("../1", "run --shard 1/2").exits(0);
    project.set("WORD", "no");
    project.run_to("../2", "run --shard 2/2").exits(1);
    project.run_to("../all", "merge ../1 ../2").exits(4).says("another value of a variable");
}

#[test]
fn include_copies_ignored_files_and_says_when_it_finds_none() {
    let project = Project::plain(
        "include: [build/, '**/*.so', absent]\ngates: { g: { run: [find, ., -type, f], unproven: why } }",
    );
    project.write(".gitignore", "build\n*.so\n*.o\nout");
    for file in ["build/deep/a.o", "lib/b.so", "lib/c.o"] {
        project.write(file, "");
    }
    project.run("").exits(0).says("`include` names absent, which matches nothing");
    assert_eq!(
        project.sh("grep -F o out/t/g/stdout.log | sort | xargs"),
        "./.gitignore ./build/deep/a.o ./lib/b.so ./probegate.yaml"
    );
}

#[test]
fn a_matrix_key_that_nothing_uses_gets_one_warning() {
    let project = Project::plain(
        "gates: { g: { matrix: { dtype: [fp16, bf16], n: [1] }, run: [echo, '${{ matrix.n }}'], unproven: why } }",
    );
    let said = project.run("").exits(0).said();
    assert_eq!(said.matches("never uses").count(), 1);
    has(&said, "warning: g never uses ${{ matrix.dtype }}");
}
