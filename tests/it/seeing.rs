//! `trace --by-kernel`, `suggest`, `compare`'s numbers and `history`.

use serde_json::json;

use crate::support::{Place, Project, captures, has, lacks, repo, shared, utf8};

#[test]
fn by_kernel_agrees_with_the_dispatches_one_by_one() {
    let project = Project::new();
    let trace = format!(
        "trace {} --top 0 --format json",
        utf8(&captures("emulated/hip-7.2/streams/trace"))
    );
    for (region, outside) in [("--region probe_region", 9), ("", 0)] {
        let report = project.probegate(&format!("{trace} {region} --by-kernel")).exits(0).json();
        let kernels = report["kernels"].as_array().unwrap();
        for kernel in kernels {
            let own = report["dispatches"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|row| row["name"] == kernel["name"]);
            let times: Vec<_> = own.map(|row| row["duration_ns"].as_u64().unwrap()).collect();
            let median =
                times.get(times.len() / 2).map(|time| time.midpoint(times[(times.len() - 1) / 2]));
            assert_eq!(
                json!([kernel["inside"], kernel["total_ns"], kernel["median_ns"]]),
                json!([times.len(), times.iter().sum::<u64>(), median])
            );
        }
        assert_eq!(
            kernels.iter().map(|kernel| kernel["outside"].as_u64().unwrap()).sum::<u64>(),
            outside
        );
        assert!(
            (kernels.iter().map(|kernel| kernel["share"].as_f64().unwrap()).sum::<f64>() - 1.0)
                .abs()
                < 1e-9
        );
        assert!(kernels.is_sorted_by_key(|kernel| std::cmp::Reverse(kernel["total_ns"].as_u64())));
    }
    assert!(project.probegate(&trace).json().get("kernels").is_none());
    let basic = captures("emulated/hip-7.2/basic/trace");
    project
        .probegate(&format!("trace {} --region probe_region --by-kernel", utf8(&basic)))
        .says("1        0  119.363 ms 100.0%  119.363 ms    4   16      0       0  in_a");
}

/// Runs a recording, adds what `suggest` prints to its probe, and returns that if it then holds.
fn suggestion_holds(recording: &std::path::Path, keys: &str) -> String {
    let project = Project::new();
    project.sh(&format!("ln -s '{}' ../aside/p", utf8(recording)));
    let suite = format!(
        "version: 1\ngpu: {{ arch: gfx942 }}\ntargets: {{ t: {{ host: true, recorded: ../aside }} }}\nprobes:\n  p:\n    run: [x]\n    {keys}\n"
    );
    project.write("probegate.yaml", &suite);
    let before = project.run("--recorded");
    let block = project.probegate("suggest out t/p").exits(0).stdout;
    project.write(
        "probegate.yaml",
        suite + &block.lines().map(|line| format!("    {line}\n")).collect::<String>(),
    );
    let after = project.run("--recorded");
    assert_eq!(after.red(), before.red(), "{block}{}", after.said());
    assert_eq!(
        after.checks().len() - before.checks().len(),
        block.lines().count() - 2 - block.matches("# ").count()
    );
    block
}

#[test]
fn what_suggest_prints_loads_and_holds() {
    let recorded = |name| repo("probes/recorded").join(name);
    let block = suggestion_holds(&recorded("rocm-7.2/disjoint"), "region: probe_region");
    assert!(block.lines().all(|line| line.len() < 140), "{block}");
    has(&suggestion_holds(&recorded("rocm-6.4/matmul"), "region: probe_region"), "match: 'Cijk_");
    lacks(&suggestion_holds(&recorded("rocm-7.2/matmul"), ""), "outside");
    has(
        &suggestion_holds(&captures("emulated/hip-7.2/two_gpus/trace"), "region: probe_region"),
        "gpus: 2",
    );
}

#[test]
fn suggest_tells_apart_any_names() {
    let project = Project::new();
    for names in [
        ["add", "add_one", "add_one<int>"],
        ["f<a b>(x)", "f<b a>(x)", "f<a b>(x, x)"],
        ["it's ${{ x }} #", "##[error]\u{1b}é\u{85}", "null"],
        ["<>", "1", " "],
    ] {
        project.sh(&format!(
            "rm -rf trace; mkdir trace; cp {}/*/*.csv trace",
            utf8(&captures("emulated/hip-7.2/basic/trace"))
        ));
        let file = project.sh("ls trace/*kernel_trace.csv");
        let rows: Vec<_> = project.read(&file).lines().map(str::to_owned).collect();
        for (row, name) in rows[1..].iter().zip(names) {
            project.edit(
                &file,
                row,
                &row.replacen(
                    &format!("\"{}\"", row.split('"').rev().nth(1).unwrap()),
                    &format!("\"{name}\""),
                    1,
                ),
            );
        }
        assert_eq!(
            suggestion_holds(&project.dir.join("trace"), "region: probe_region")
                .matches("match:")
                .count(),
            3
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_suggest_holds_on_traces_from_hardware() {
    let project = Project::new();
    let mut tried = 0;
    for folder in
        std::fs::read_dir(shared("captures/hardware")).unwrap().map(|entry| entry.unwrap().path())
    {
        let report = project.probegate(&format!("trace '{}' --format json", utf8(&folder)));
        if report.code == Some(0) && report.json()["warnings"] == json!([]) {
            suggestion_holds(&folder, "hip_trace: false");
            tried += 1;
        }
    }
    assert!(tried >= 5, "{tried}");
}

#[test]
fn suggest_refuses_what_has_no_whole_trace_and_profile_suggests_too() {
    let jobs = "probes:
  cut: { run: ['true'], env: { CAPTURE: matmul, SPOIL: sed -i 2d */*kernel_trace.csv } }
  elsewhere: { run: ['true'], env: { CAPTURE: matmul }, region: other }
gates: { g: { run: ['true'], unproven: why } }";
    let project = Project::with_target(Place::Host, "env: { CAPTURE: matmul }", jobs);
    project.run("");
    for (job, problem) in [
        ("cut", "rows were lost"),
        ("elsewhere", "holds no dispatch"),
        ("g", "is no probe"),
        ("h", "has no job"),
    ] {
        project.probegate(&format!("suggest out t/{job}")).exits(2).says(problem);
    }
    let profiled = project
        .probegate("profile --region probe_region --suggest --out ../aside/out -- true")
        .exits(0);
    assert!(profiled.stdout.starts_with("expect:\n  dispatches: 2\n"), "{}", profiled.stdout);
}

/// A project with a run for each of these times of its GEMM, in `../aside/0` and so on.
fn nights(times: &[&str]) -> Project {
    let project = Project::timed(
        Place::Host,
        "GEMM: 'echo ${{ vars.TIME }}', WORK: 'echo rate ${{ vars.TIME }}'",
        "",
    );
    project.edit("probegate.yaml", "    baseline: { target: stable, max_slowdown: 5% }\n", "");
    project.edit(
        "probegate.yaml",
        "expect: {",
        "expect: { metrics: { rate: { regex: 'rate (.*)', max: 3 } },",
    );
    project.edit("probegate.yaml", "probes:", "name: '=1+1 <b>'\nvars: { TIME: 1 }\nprobes:");
    for (night, time) in times.iter().enumerate() {
        project.run_to(&format!("../aside/{night}"), &format!("run --only t/p --set TIME={time}"));
    }
    project
}

#[test]
fn compare_gives_numbers_and_can_limit_a_slowdown() {
    let project = nights(&["1", "1.3", "-9"]);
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

    project.probegate("compare ../aside/0 ../aside/1 --max-slowdown 15%").exits(0);
    project
        .probegate("compare ../aside/0 ../aside/1 --max-slowdown 14.9%")
        .exits(1)
        .says("too slow  t/p");
    project.probegate("compare ../aside/1 ../aside/0 --max-slowdown 0%").exits(0);
    project
        .probegate("compare ../aside/0 ../aside/2 --max-slowdown 15%")
        .exits(4)
        .says("no time for t/p");
    project
        .probegate("compare ../aside/2 ../aside/0 --max-slowdown 15%")
        .exits(4)
        .says("no probe has a time on both");
    project
        .probegate("compare ../aside/0 ../aside/1 --max-slowdown 15")
        .exits(2)
        .says("with its unit");
}

#[test]
fn history_shows_every_run_in_every_format_and_gives_no_verdict() {
    let project = nights(&["1", "5"]);
    project.sh("mv ../aside/1 '=cmd|\"a,b\"<i>'; rm -r ../aside/0/t");
    let history = |format: &str| {
        project
            .probegate(&format!("history ../aside/0 '=cmd|\"a,b\"<i>' --format {format}"))
            .exits(0)
    };

    let runs = &history("json").json()["runs"];
    let job = &runs[1]["jobs"][1];
    assert_eq!(
        json!([
            runs[0]["exit_code"],
            job["checks"]["metric.rate"],
            job["measurements"]["region.total_ns"]
        ]),
        json!([0, "fail", 600_000.0])
    );
    history("text").says("red (exit 1)  partial  t/p/metric.rate").says("600 us");

    let rows: Vec<_> = csv::Reader::from_reader(history("csv").stdout.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    assert!(rows.iter().any(
        |row| [&row[1], &row[7], &row[9]] == ["'=cmd|\"a,b\"<i>", "region.total_ns", "600000"]
    ));
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with(['=', '+', '-', '@'])));

    let page = history("html").stdout;
    ["<b>", "<i>", "<script"].iter().for_each(|markup| lacks(&page, markup));
    assert_eq!(page.matches("<svg").count(), job["measurements"].as_object().unwrap().len());
    has(&page, "<title>600 us; ");

    project.probegate("history ../aside/0 ../aside").exits(2).says("run.json is missing");
}

#[test]
fn runs_of_the_first_release_are_measured_and_take_their_place_in_time() {
    let project = nights(&["1"]);
    let old = repo("tests/stored/schema-1");
    let history = project
        .probegate(&format!("history ../aside/0 {} --format json", utf8(&old)))
        .exits(0)
        .json();
    let runs = history["runs"].as_array().unwrap();
    assert_eq!(runs.last().unwrap()["folder"], "../aside/0");
    has(&runs[0].to_string(), "region.total_ns");
    project
        .probegate(&format!(
            "compare {0} {0} --max-slowdown 1%",
            runs[0]["folder"].as_str().unwrap()
        ))
        .exits(0);
}

#[test]
fn nothing_is_suggested_from_a_probe_that_crashed_or_lost_a_process() {
    for (probe, why) in [
        ("run: ['false'], env: { CAPTURE: matmul }", "it ended in exit 1"),
        ("run: ['true'], env: { EMULATED: roll-call/hip-7.2/fork }", "not whole"),
    ] {
        let project = Project::on(Place::Host, &format!("probes: {{ p: {{ {probe} }} }}"));
        project.run("").exits(1);
        project.probegate("suggest out t/p").exits(2).says(why);
    }
}
