//! How a suite's text is read. A wrong suite gets exit 2, a message that quotes its line, and a red
//! report.

use crate::support::{Project, has, lacks, utf8};

const HEAD: &str = "version: 1\ngpu: { arch: gfx942 }\ntargets:\n  t: { image: i }\n";

fn project(suite: &str) -> Project {
    let project = Project::new();
    project.write("probegate.yaml", suite);
    project
}

/// The error must quote the suite's last line.
#[track_caller]
fn refused(suite: &str, said: &str) {
    let outcome = project(suite).run("").exits(2).says(said).has(
        "probegate/run/suite",
        "error unproved",
        "not run",
    );
    has(&outcome.stderr, &format!("probegate.yaml:{}:", suite.lines().count()));
    has(&outcome.stderr, suite.lines().last().unwrap().trim());
}

#[test]
fn a_wrong_probe_is_refused_at_its_line() {
    let cases = [
        ("regoin: r", "unknown key `regoin`; did you mean `region`?"),
        ("run: [y]", "duplicate key `run`"),
        ("region:", "`region` has no value"),
        ("region: ''", "name a range"),
        ("region_regex: '('", "not a regular expression"),
        ("timeout: soon", "write 90s or 5m"),
        ("threads: mine", "unknown value `mine`"),
        ("all_inside: true", "needs a region"),
        ("report: { run: [x] }", "needs a region"),
        ("expect: { ranges: 1 }", "needs a region"),
        ("expect: { dispatches: { min: 3, max: 2 } }", "min is above max"),
        ("expect: { dispatches: {} }", "give min, max or both"),
        ("expect: { dispatches: { mn: 1 } }", "did you mean `min`?"),
        ("expect: { dispatches: -1 }", "a number, or"),
        ("expect: { kernels: { k: { match: a } } }", "give `inside` or `outside`"),
        ("expect: { kernels: { k: { match: a, absent: true } } }", "takes an example"),
        (
            "expect: { kernels: { k: { match: a, inside: 1 }, k: { match: b, inside: 1 } } }",
            "duplicate key `k`",
        ),
        ("expect: { counters: { SQ_WAVES: 1 } }", "is not collected"),
        ("counters: { pmc: [] }", "list counter names"),
        ("counters: { pmc: [A], iterations: [2,4] }", "write `2-4` for launches 2 to 4, or `2,4`"),
        (
            "counters: { pmc: [A], iterations: '[2,4]' }",
            "write `2-4` for launches 2 to 4, or `2,4`",
        ),
        ("counters: { pmc: [A], iterations: 0 }", "count from 1"),
        ("counters: { pmc: [A], iterations: 4-2 }", "runs backwards"),
        ("thread_trace: { resource_mode: code_object }", "did you mean `code-object`?"),
        ("per_target: { tt: { skip: why } }", "no target `tt`; did you mean `t`?"),
        ("per_target: { t: { skip: '' } }", "a reason is required"),
        ("per_target: { t: { skip: true } }", "a reason is required"),
        ("per_target: { t: { xfail: { exit: ' ' } } }", "a reason is required"),
        ("xfail: { junit.a: why }", "no check `junit.a`"),
        ("per_target: { t: { xfail: { exot: why } } }", "no check `exot`; did you mean `exit`?"),
        ("env: { ROCR_VISIBLE_DEVICES: '0,1' }", "undo the job's GPU assignment"),
        ("env: { A: { from_env: 'B; id' } }", "only letters"),
        ("gpu: { arch: mi300 }", "such as gfx942"),
    ];
    for (line, said) in cases {
        refused(&format!("{HEAD}probes:\n  p:\n    run: [x]\n    {line}\n"), said);
    }
}

#[test]
fn a_wrong_gate_or_target_is_refused_at_its_line() {
    let cases = [
        ("gates: { g: { run: [x] } }", "nothing shows that this gate can fail"),
        ("gates: { g: { run: [x], unproven: '' } }", "a reason is required"),
        ("gates: { g: { run: x y, unproven: why } }", "write it as a list"),
        ("gates: { g: { run: [], unproven: why } }", "must start with a program"),
        ("gates: { g: { run: [x], canaries: { ../a: b } } }", "within the source"),
        ("gates: { g: { run: [x], expect: { output: {} } } }", "list some text"),
        ("gates: { g: { run: [x], expect: { files: [] } } }", "list a file"),
        (
            "gates: { g: { run: [x], expect: { output: { lacks: [{ regex: a }] } } } }",
            "needs an `example`",
        ),
        ("gates: { g: { run: [x], expect: { flags: { has: [path] } } } }", "with its dashes"),
        ("gates: { setup: { run: [x], unproven: why } }", "is reserved"),
        ("gates: { ../g: { run: [x], unproven: why } }", "letters, digits"),
        (
            "probes: { j: { run: [x] } }\ngates: { j: { run: [x], unproven: why } }",
            "has this name too",
        ),
        ("  u: { image: i, host: true }", "exactly one of"),
        ("  u: { rocm: '7.2' }", "exactly one of"),
        ("  u: { image: i, container: { devices: [/dev/dri] } }", "ask for them with `gpu`"),
        ("  u: { image: i, container: { shm: big } }", "not a size"),
        ("  run.json: { image: i }", "is reserved"),
        ("source: nowhere", "is not a folder"),
        ("\tu: { image: i }", "spaces, not tabs"),
    ];
    for (lines, said) in cases {
        refused(&format!("{HEAD}{lines}\n"), said);
    }
    refused("targets: { t: { image: i } }\nversion: 2\n", "reads version 1");
    refused(
        "version: 1\ngates: { g: { run: [x], unproven: why } }\ntargets: { t: { build: {} } }\n",
        "there is no ././Dockerfile",
    );
}

#[test]
fn a_file_that_is_no_suite_is_refused() {
    Project::new().run("").exits(2).says("probegate init");
    for text in
        ["", "just words", "- a\n", "a: [", &"[".repeat(100_000), "version: 1\n---\nversion: 1\n"]
    {
        project(text).run("").exits(2).says("probegate.yaml");
    }
}

#[test]
fn unquoted_numbers_keep_their_text() {
    let mut project = Project::plain_with_target(
        "host: true, rocm: 7.10",
        "gates: { g: { run: [sh, -c, 'echo $A $B $0', 1.50], env: { A: 0.10, B: True }, unproven: why } }",
    );
    project.write("../aside/rocm/.info/version", "7.10.0\n");
    project.set("ROCM_PATH", utf8(&project.aside.join("rocm")));
    project.run("").exits(0).has("t/setup/rocm", "pass", "7.10.0");
    assert_eq!(project.read("out/t/g/stdout.log"), "0.10 True 1.50\n");
    project.edit("probegate.yaml", "rocm: 7.10", "rocm: 7.1");
    project
        .run("")
        .exits(1)
        .has("t/setup/rocm", "fail workload", "expected ROCm 7.1, found 7.10.0")
        .has("t/g/exit", "error workload", "blocked by setup/rocm");
}

#[test]
fn the_schema_accepts_the_built_in_suites_and_not_a_misspelt_key() {
    let project = Project::built_in();
    let schema = jsonschema::validator_for(&project.probegate("schema").exits(0).json()).unwrap();
    for name in ["probegate.yaml", "conformance.yaml", "prerelease.yaml"] {
        let mut suite: serde_yaml::Value = serde_yaml::from_str(&project.read(name)).unwrap();
        suite.apply_merge().unwrap();
        let mut suite = serde_json::to_value(suite).unwrap();
        assert!(schema.is_valid(&suite), "{name}");
        let first_target = suite["targets"].as_object_mut().unwrap().values_mut().next().unwrap();
        first_target["recoded"] = "probes/recorded".into();
        assert!(!schema.is_valid(&suite), "{name}");
    }
}

#[test]
fn aliases_may_repeat_much_but_not_without_limit() {
    let gate = |run: String| format!("{HEAD}gates:\n  g: {{ unproven: why, run: [{run}] }}\n");
    let long = |times| gate(format!("&a {}{}", "x".repeat(100_000), ", *a".repeat(times)));
    project(&long(50)).probegate("plan").exits(0);
    project(&long(5000)).probegate("plan").exits(2).says("aliases repeat over 16 MiB");
    let nested = (1..12).map(|n| format!(", &a{n} [{}]", format!("*a{},", n - 1).repeat(9)));
    project(&gate(format!("&a0 x{}", nested.collect::<String>())))
        .probegate("plan")
        .exits(2)
        .says("aliases repeat");
}

#[test]
fn only_a_near_key_is_offered() {
    let said = project(&format!("{HEAD}gates:\n  g: {{ run: [x], directory: a }}\n"))
        .probegate("plan")
        .exits(2)
        .said();
    lacks(&said, "did you mean");
    has(&said, "unknown key `directory` (here it can be run, ");
}

#[test]
fn a_no_break_space_is_named_where_it_stands() {
    for (from, to, line) in [("version: 1", "version:\u{a0}1", 1), ("  g:", "\u{a0}\u{a0}g:", 5)] {
        let project =
            Project::plain("# a\u{a0}note\ngates:\n  g: { run: ['true'], unproven: why }\n");
        project.probegate("plan").exits(0);
        project.edit("probegate.yaml", from, to);
        project.probegate("plan").exits(2).says("U+00A0").says(&format!("probegate.yaml:{line}:"));
    }
}

/// The line of each error that `plan` reports for a suite.
fn lines_with_errors(suite: &str) -> Vec<u32> {
    let project = Project::new();
    project.write("probegate.yaml", suite);
    let said = project.probegate("plan").exits(2).stderr;
    let places = said.lines().filter_map(|line| line.trim().strip_prefix("--> probegate.yaml:"));
    places.map(|place| place.split(':').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn a_suites_errors_are_reported_together_and_each_only_once() {
    let suite = "version: 1
nmae: x
targets:
  t: { host: true, rocm: seven }
  u: { imgae: x }
gates:
  a:
    run: pytest tests
    timout: 5m
  b:
    run: [make, '&&', ls]
    targets: [nowhere]
    unproven: why
  c:
    matrix: { n: [1, 2] }
    run: [echo, '${{ matrix.n }}']
    env: { A-B: x }
  d: { run: ['${{ vars.MISSING }}'], unproven: why }
  e: { run: [ls], expect: { junit: { path: a.xml, max_skip: 1 }, output: { matches: x } } }
";
    assert_eq!(lines_with_errors(suite), [2, 4, 5, 8, 9, 11, 12, 14, 17, 18, 19, 19]);
}

#[test]
fn an_error_that_only_follows_from_another_is_left_out() {
    for (wrong, rest) in [
        ("gpus: { arch: gfx942 }", "targets: { t: { host: true } }\nprobes: { p: { run: [x] } }"),
        ("targets: { t: [x] }", "gates: { g: { run: [x], targets: [t], unproven: why } }"),
        ("vars: { A: [1] }", "targets: { t: { image: '${{ vars.A }}' } }"),
        ("gates: { g: { run: [x], expetc: { files: [a] } } }", "targets: { t: { host: true } }"),
        (
            "gates: { g: { matrix: { n: 1 }, run: ['${{ matrix.n }}'] } }",
            "targets: { t: { host: true } }",
        ),
        ("x-a: &a { imgae: x }", "targets: { t: { <<: *a }, u: { <<: *a } }"),
    ] {
        assert_eq!(lines_with_errors(&format!("version: 1\n{wrong}\n{rest}")), [2], "{wrong}");
    }
}
