//! Generated suites, whose bundles must end as their runs did: `run.sh` fails, and `run.sh good`
//! passes. Each suite has one kind of failure, in surroundings that are drawn at random.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::bundle::unpack_and_run;
use crate::contract::case::{Backend, Case};
use crate::kernels::copy_binaries;
use crate::support::{Outcome, captures, lacks};

/// The check that fails, the gate's keys, its script when good and when bad, and the status of
/// `run.sh`. `$TOP` leads to the top of the source.
type Failure = (&'static str, Value, &'static str, &'static str, i32);

fn failures() -> Vec<Failure> {
    let expect = |key: &str, value: Value| json!({ "expect": { key: value } });
    let metric = |bounds: Value| expect("metrics", json!({ "m": bounds }));
    let code = |code: Value| expect("code", code);
    let mut ratio = metric(json!({ "regex": r"^m (\S+)$" }));
    ratio["baseline"] = json!({ "target": "stable", "metrics": { "m": { "max_drop": "5%" } } });
    let array = json!({ "baseline": { "target": "stable", "arrays": { "a": { "path": "a", "atol": 0.1 } } } });
    vec![
        ("exit", json!({ "unproven": "a test" }), "true", "exit 7", 7),
        ("exit", json!({ "unproven": "a test" }), "true", "kill -ABRT $$", 134),
        ("exit", json!({ "unproven": "a test", "timeout": "3s" }), "true", "exec sleep 60", 124),
        ("unchanged", json!({ "unproven": "a test" }), "true", "echo >>$TOP/sub/data", 1),
        (
            "output",
            expect("output", json!({ "matches": ["a+b (ok)"] })),
            "echo 'a+b (ok)'",
            "echo aab ok",
            1,
        ),
        (
            "output",
            expect("output", json!({ "lacks": ["built"] })),
            "echo fine",
            "echo built >&2",
            1,
        ),
        (
            "metric.m",
            metric(json!({ "regex": r"m (\S+)", "max": 5 })),
            "echo m 5",
            "echo m 1; echo m 6e0",
            1,
        ),
        ("files", expect("files", json!(["old"])), "echo >old", "true", 1),
        ("files", expect("files", json!(["*.txt"])), "echo >a.txt", "touch a.txt", 1),
        ("baseline.m", ratio, "echo m 100", "echo m 90", 1),
        (
            "array.a",
            array,
            "cp $TOP/logits.safetensors a",
            "cp $TOP/logits-drifted.safetensors a",
            1,
        ),
        (
            "code",
            code(json!({ "files": ["lib.so"], "archs": ["gfx90a"] })),
            "cp $TOP/hip-7.2/tiny-gfx90a-gfx942 lib.so",
            "cp $TOP/hip-7.2/libtiny-gfx942.so lib.so",
            1,
        ),
    ]
}

fn finished(case: &Case, arguments: &str) -> Outcome {
    Outcome::new(case.start(arguments).wait_with_output().unwrap(), None)
}

/// Gives the job a `prepare`, a cache and a workdir, or not. Returns lines that fail unless the job
/// has what the run gave it.
fn surround(case: &mut Case, rng: &mut Rng) -> String {
    let mut lines = vec![
        r#"test "$ODD" = "it's \$a \"b\"""#,
        // Each run starts afresh.
        "mkdir once",
    ];
    case.target()["env"] = json!({ "ODD": "it's $a \"b\"", "STATE": "${{ vars.STATE }}" });
    if rng.bool() {
        let mut script = "echo built; echo $PWD >made; echo >~/made".to_owned();
        lines.push(r#"test -f "$(cat $TOP/made)/made" -a -f ~/made -a -z "$ONLY_PREPARE""#);
        if rng.bool() {
            case.cache("c", "build");
            script += "; echo >build/made";
            lines.push("test -f $TOP/build/made");
        }
        case.prepare(&script);
        case.target()["prepare"]["env"] = json!({ "ONLY_PREPARE": "1" });
    }
    lines.join("\n")
}

fn the_script_ends_as_the_run_did(
    backend: Backend,
    (check, keys, good, bad, status): Failure,
    seed: u64,
) {
    let mut rng = Rng::with_seed(seed);
    let mut case = Case::small(backend);
    copy_binaries(&case);
    case.sh(&format!("cp '{}'/logits*.safetensors .", captures("arrays").display()));
    case.write("sub/data", "from the source");
    case.suite["vars"] = json!({ "STATE": "good" });
    let surroundings = surround(&mut case, &mut rng);
    let top = if rng.bool() { ".." } else { "." };
    case.write(
        "g.sh",
        format!("TOP={top}\n{surroundings}\nif [ $STATE = good ]; then {good}\nelse {bad}\nfi"),
    );
    case.write(if top == "." { "old" } else { "sub/old" }, "from the source");
    let mut gate = keys;
    gate["run"] = json!(["sh", "-e", format!("{top}/g.sh")]);
    if top == ".." {
        gate["workdir"] = "sub".into();
    }
    if gate["baseline"].is_object() {
        case.suite["targets"]["stable"] = case.target().clone();
        case.suite["targets"]["stable"]["env"]["STATE"] = "good".into();
    }
    case.suite["gates"]["g"] = gate;

    println!("{check}, with seed {seed}");
    finished(&case, "run --no-cache --out ../good").exits(0);
    let run = case.run("--no-cache --set STATE=bad").exits(1);
    assert!(run.red().contains(&&*format!("t/g/{check}")), "{}", run.said());
    let packed =
        case.probegate("bundle ../out t/g --good ../good --out ../failure.tar.gz").exits(0);
    lacks(&packed.says(&format!("fails if {check}")).stderr, "cannot show");
    unpack_and_run(&case, "").exits(status);
    case.sh("TRIES=2 ../elsewhere/failure/run.sh good");
}

#[test]
#[ignore = "needs Python"]
fn every_kind_of_failure_on_a_host() {
    for (seed, failure) in (0..).zip(failures()) {
        the_script_ends_as_the_run_did(Backend::Host, failure, seed);
    }
}

#[test]
#[ignore = "needs Docker and Python"]
fn some_kinds_of_failure_in_a_container() {
    for (seed, failure) in (0..).zip(failures()).step_by(5) {
        the_script_ends_as_the_run_did(Backend::Engine, failure, seed);
    }
}
