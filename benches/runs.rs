//! Planning, judging and merging, with no engine.

use crate::support::Project;
use crate::support::generate::{Layout, Process};
use crate::{goal, once, show, time};

pub fn recorded() {
    let project = Project::built_in();
    let [run, replay] =
        time(&project, ["$P run --recorded --out out", "$P replay out --out again"]);
    goal("run --recorded, in seconds", run.seconds, 1.0);
    goal("replay, in seconds", replay.seconds, 1.0);
}

/// A suite of probes that have ten checks each, and one recording between them.
fn suite(probes: usize) -> Project {
    let project = Project::built_in();
    let kernels = (0..6)
        .map(|n| format!("k{n}: {{ match: Cijk_, inside: 1 }}"))
        .collect::<Vec<_>>()
        .join(", ");
    let probe = |n| {
        format!(
            "  p{n}: {{ run: [x], env: {{ N: {n} }}, region: probe_region, expect: {{ dispatches: 2, kernels: {{ {kernels} }} }} }}\n"
        )
    };
    let head = "version: 1\ngpu: { arch: gfx942 }\ntargets: { t: { image: i, recorded: ../aside } }\nprobes:\n";
    project.write(
        "probegate.yaml",
        (0..probes).map(probe).fold(head.to_owned(), |all, one| all + &one),
    );
    project.sh(&format!("for n in $(seq 0 {probes}); do ln -s $PWD/probes/recorded/rocm-7.2/matmul ../aside/p$n; done"));
    project
}

pub fn fleet() {
    let [small, large] =
        [1000, 10_000].map(|probes| time(&suite(probes), ["$P plan --recorded"])[0]);
    goal("planning 10,000 checks, in seconds", small.seconds, 1.0);
    goal("100,000 checks cost", large.seconds / small.seconds, 13.0);
    let [small, large] = [10, 100].map(|shards| {
        let project = suite(2 * shards);
        (1..=shards).for_each(|n| {
            drop(once(
                &project,
                &format!("$P run --recorded --shard {n}/{shards} --out ../s{n}"),
                0,
            ))
        });
        let all: String = (1..=shards).map(|n| format!(" ../s{n}")).collect();
        time(&project, [&format!("$P merge --out ../merged{all}")])[0]
    });
    goal("merging 100 shards of 20 checks, in seconds", large.seconds, 1.0);
    goal("100 shards cost, over 10", large.seconds / small.seconds, 13.0);
}

pub fn page() {
    let project = Project::built_in();
    project.sh("rm probes/recorded/rocm-7.2/matmul/*");
    Process::steady(1_000_000, 3, 1000)
        .write(Layout::Csv7, &project.dir.join("probes/recorded/rocm-7.2/matmul"));
    show(
        "copying and judging 1,000,000 dispatches",
        once(&project, "$P run --recorded --out out", 1).0,
    );
    crate::support::has(&project.read("out/report.html"), "Summarised");
    goal("report.html, in MB", project.read("out/report.html").len() as f64 / 1e6, 5.0);
}

pub fn cases() {
    let project = Project::plain(
        "gates: { g: { run: [sh, -c, 'cp ../aside/all.xml r.xml'], expect: { junit: { path: r.xml } } } }",
    );
    project.edit("probegate.yaml", "../aside", &project.aside.display().to_string());
    project.write(
        "test_a.py",
        "import pytest\n@pytest.mark.parametrize('n', range(100_000))\ndef test_gemm_matches_the_reference(n): pass\n",
    );
    project.sh("pytest -q -p no:cacheprovider --junitxml ../aside/all.xml >/dev/null");
    let (cost, said) = once(&project, "$P run --out out", 0);
    crate::support::has(&said, "100000 passed");
    show("a gate with 100,000 cases from pytest", cost);
    goal("its memory, in MB", cost.mb, 100.0);
    let browser = "chromium --headless --no-sandbox --disable-gpu --log-level=3 --user-data-dir=../aside/browser --dump-dom";
    let page = project.dir.join("out/report.html");
    let [empty, report] = time(
        &project,
        [&format!("{browser} about:blank"), &format!("{browser} {}", page.display())],
    );
    println!("  report.html has {:.1} MB", page.metadata().unwrap().len() as f64 / 1e6);
    goal("seconds that it adds to starting Chromium", report.seconds - empty.seconds, 2.0);
}

pub fn excuses() {
    let project = Project::new();
    let source =
        "import pytest\n@pytest.mark.parametrize('n', range(100_000))\ndef test_gemm(n): pass\n";
    project.write("../aside/test_ops.py", source);
    project.sh("cd ../aside; pytest -q -p no:cacheprovider --junitxml all.xml >/dev/null");
    let suite = |name: &str, pattern: fn(usize) -> String| {
        let flaky = (0..1000).map(|n| (pattern(n), "known")).filter(|(it, _)| !it.is_empty());
        let gate = serde_json::json!({
            "run": ["cp", project.aside.join("all.xml"), "r.xml"],
            "expect": { "junit": { "path": "r.xml" } },
            "flaky": flaky.collect::<std::collections::BTreeMap<_, _>>(),
        });
        let suite = serde_json::json!({ "version": 1, "targets": { "t": { "host": true } }, "gates": { "g": gate } });
        project.write(format!("{name}.yaml"), suite.to_string());
        format!("$P run {name}.yaml --out ../{name}")
    };
    let lines = [
        suite("none", |_| String::new()),
        suite("prefixes", |n| format!("junit.test_ops.test_gemm[{}?*", 1000 + n)),
        suite("middles", |n| format!("junit.test_ops.*[{}]", 97 * n)),
    ];
    let [none, prefixes, middles] = time(&project, [&lines[0], &lines[1], &lines[2]]);
    show("a gate with 100,000 tests", none);
    goal("seconds that 1,000 prefixes under `flaky` add", prefixes.seconds - none.seconds, 1.0);
    goal("seconds that 1,000 patterns with one prefix add", middles.seconds - none.seconds, 1.0);
}

pub fn causes() {
    let log = |name: &str| {
        std::fs::read_to_string(format!("{}/tests/failures/{name}", env!("CARGO_MANIFEST_DIR")))
            .unwrap()
    };
    let lines = |name, is_kept: fn(&str) -> bool| {
        log(name).split_inclusive('\n').filter(|line| is_kept(line)).collect::<String>()
    };
    let kinds = [
        ("warnings", lines("gcc-error-then-warnings/stderr", |line| !line.contains(": error:"))),
        (
            "a build's commands",
            lines("ninja-parallel-compile-error/stdout", |line| {
                line.starts_with(['[']) || line.starts_with("/usr")
            }),
        ),
        ("passing tests", lines("gtest-expect-eq/stdout", |line| line.contains("Launch.E"))),
        ("labelled errors", log("pip-resolver-conflict/stderr")),
    ];
    for (kind, filler) in kinds {
        let project = Project::plain(
            "gates: { g: { run: [sh, -c, 'cat $LOG; exit $STATUS'], unproven: why } }",
        );
        let whole = filler.repeat(64_000_000 / filler.len()) + &log("hipcc-lds-limit/stderr");
        project.write("../aside/log", whole);
        let run = |status| {
            format!(
                "$P run --out ../{status} --env LOG={}/log --env STATUS={status}",
                project.aside.display()
            )
        };
        let red = format!("sh -c '{} | grep -c seen:.*local.memory'", run(1));
        let [green, red] = time(&project, [&run(0), &red]);
        show(&format!("a red run with 64 MB of {kind}"), red);
        goal("seconds more than a green one", red.seconds - green.seconds, 1.0);
    }
}

pub fn loading() {
    let [small, large] = [2000, 20_000].map(|count| {
        let gates = (0..count).map(|n| format!("  g{n}: {{ Run: [x], UNPROVEN: why }}\n"));
        let project = Project::plain(&format!("Gates:\n{}", gates.collect::<String>()));
        time(&project, ["$P plan"])[0]
    });
    show("planning 20,000 gates whose keys are in other letter case", large);
    goal("over 2,000 gates", large.seconds / small.seconds, 13.0);
}

pub fn matrix() {
    let project = Project::plain(
        "gates:\n  ops:\n    matrix: { dtype: [a, b, c, d], file: { glob: 'tests/*.py' } }\n    \
         run: [pytest, '${{ matrix.file }}', -k, '${{ matrix.dtype }}']\n    artifacts: ['**/*.log']\n    \
         expect: { junit: { path: report.xml } }",
    );
    (0..250).for_each(|n| project.write(format!("tests/test_{n}.py"), ""));
    (0..10_000).for_each(|n| project.write(format!("src/{}/{n}.py", n % 100), ""));
    crate::support::has(&once(&project, "$P plan", 0).1, "1000 jobs");
    goal(
        "planning a matrix of 1,000 jobs among 10,000 files, in seconds",
        time(&project, ["$P plan"])[0].seconds,
        1.0,
    );
}

pub fn history() {
    let project = Project::built_in();
    once(&project, "$P run --recorded --out ../run", 0);
    project.sh("mkdir ../year ../decade; for n in $(seq 3650); do cp -al ../run ../decade/$n; done; for n in $(seq 365); do cp -al ../run ../year/$n; done");
    let line = |folder: &str, count: usize, format: &str| {
        let runs: String = (1..=count).map(|n| format!(" ../{folder}/{n}")).collect();
        format!("$P history --format {format}{runs}")
    };
    for format in ["text", "csv", "json", "html"] {
        let [year, decade] =
            time(&project, [&line("year", 365, format), &line("decade", 3650, format)]);
        show(&format!("365 runs as {format}"), year);
        goal("in seconds", year.seconds, 2.0);
        goal("ten times the runs cost", decade.seconds / year.seconds, 13.0);
    }
}
