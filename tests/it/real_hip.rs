//! Live runs whose stand-in profiler returns what real HIP and the real rocprofv3 wrote.

use crate::support::{Outcome, Place, Probe, Project, captures, has, lacks};

/// Scenarios in which no check has anything to find.
const HEALTHY: [&str; 22] = [
    "basic",
    "blit",
    "capture_inside",
    "capture_last",
    "cooperative",
    "failed_middle",
    "graph",
    "graph_last",
    "graph_mem",
    "graph_twice",
    "host_copy",
    "host_func",
    "no_sync",
    "odd_memset",
    "paused",
    "queued",
    "shape",
    "start_stop",
    "streams",
    "thread",
    "two_gpus",
    "two_processes",
];

const KEYS: &str =
    "region: probe_region, expect: { kernels: { never: { match: '^never_', absent: never_a } } }";

fn probe(name: &str, capture: &str) -> String {
    format!("  {name}: {{ run: ['true'], env: {{ EMULATED: {capture} }}, {KEYS} }}\n")
}

#[test]
#[ignore = "needs Docker"]
fn the_healthy_scenarios_are_green_and_a_lost_child_is_named() {
    let mut probes = String::from("probes:\n");
    for (line, lost) in [("6.4", "fork"), ("7.2", "exec")] {
        for scenario in HEALTHY {
            probes += &probe(&format!("{line}-{scenario}"), &format!("hip-{line}/{scenario}"));
        }
        probes += &probe(&format!("{line}-idle"), &format!("roll-call/hip-{line}/idle-child"));
        probes += &probe(&format!("{line}-lost"), &format!("roll-call/hip-{line}/{lost}"));
    }
    let run = Project::on(Place::Docker, &probes).run("--parallel 2").exits(1);
    assert_eq!(
        run.red(),
        [
            "t/6.4-lost/trace",
            "t/6.4-lost/kernel.never",
            "t/7.2-lost/trace",
            "t/7.2-lost/kernel.never"
        ]
    );
    has(run.check("t/7.2-idle/trace")["control"].as_str().unwrap(), "added to HIP's logs");
    run.has("t/6.4-lost/trace", "fail workload", "process 39 started HIP and left no trace").has(
        "t/7.2-lost/trace",
        "fail workload",
        "`spawn`",
    );
}

fn healthy() -> Probe {
    Probe::emulated("hip-7.2/basic").keys(KEYS)
}

fn lost_child() -> Probe {
    Probe::emulated("roll-call/hip-7.2/fork").keys(KEYS)
}

#[test]
fn a_lost_process_can_be_accepted_and_every_report_still_names_it() {
    let project = lost_child().keys("accept_lost: a loader that launches nothing").project();
    project.run("").exits(0).says("process 38 started HIP");
    for report in ["junit.xml", "run.json", "summary.md", "report.html"] {
        has(&project.read(&format!("out/{report}")), "accepted: a loader that launches nothing");
    }
    project.probegate("trace out/t/p/trace").exits(0).says("warning: process 38");
}

#[test]
fn the_reports_name_the_hip_library_that_a_probe_loaded() {
    let path = "/usr/lib/x86_64-linux-gnu/libamdhip64.so.7";
    let project = Probe::emulated("roll-call/hip-7.2/idle-child").keys(KEYS).project();
    let run = project.run("").exits(0);
    let jobs = run.run["jobs"].as_array().unwrap();
    let probe = jobs.iter().find(|job| job["id"] == "t/p").unwrap();
    assert_eq!(probe["hip"], serde_json::json!([{ "path": path, "version": "7.2.53211" }]));
    has(&project.read("out/summary.md"), "t loaded HIP 7.2.53211 from");
    let older = Probe::emulated("roll-call/hip-6.4/idle-child").keys(KEYS).run();
    lacks(&older.exits(0).stdout, "loaded HIP");
}

#[test]
fn no_xfail_covers_a_trace_that_lost_rows() {
    Probe::capture("matmul")
        .edit_trace("sed -i 2d */*kernel_trace.csv")
        .keys("xfail: { trace: known }")
        .run()
        .exits(1)
        .has("t/p/trace", "fail workload", "the excuse does not cover this");
}

const COPY_THE_GPU_LIST: &str = "cp host/27_agent_info.csv host/38_agent_info.csv";

#[test]
fn a_lost_process_that_left_only_a_list_of_gpus_is_still_lost() {
    let probe = lost_child().edit_trace(COPY_THE_GPU_LIST);
    probe.run().exits(1).has("t/p/trace", "fail workload", "process 38 started HIP");
}

#[test]
fn with_no_hip_trace_a_list_of_gpus_shows_that_a_process_was_traced() {
    let probe = || lost_child().keys("hip_trace: false");
    probe().edit_trace(COPY_THE_GPU_LIST).run().has("t/p/trace", "pass", "");
    probe().run().has("t/p/trace", "fail workload", "process 38");
}

#[test]
fn a_recording_of_counters_alone_may_have_gaps_only_if_it_was_filtered() {
    let project = Project::new();
    let from = captures("emulated/hip-7.2-counters/filtered/trace");
    project.sh(&format!(
        "mkdir p; cp '{0}'/*/*_agent_info.csv '{0}'/*/*_counter_collection.csv p",
        from.display()
    ));
    let run = |filter: &str| {
        project.write_recorded_probe(&format!(
            "hip_trace: false, counters: {{ pmc: [SQ_WAVES], {filter} }}"
        ));
        project.run("--recorded")
    };
    run("").has("t/p/trace", "fail workload", "a gap in its dispatch ids");
    run("kernels: in_").has("t/p/trace", "pass", "");
}

#[test]
fn two_dispatches_with_one_id_are_red() {
    let project =
        healthy().edit_trace("sed -i '/in_a/{p;s/,3538/,3539/g}' */*kernel_trace.csv").project();
    project.run("").exits(1).has("t/p/trace", "fail workload", "two dispatches with the id 2");
}

#[test]
fn no_setting_of_hips_log_turns_off_the_check_for_untraced_processes() {
    for (env, asked) in [
        ("AMD_LOG_LEVEL: 1", "3 2064"),
        ("AMD_LOG_LEVEL: 0, AMD_LOG_MASK: 0x8, AMD_LOG_LEVEL_FILE: mine", "3 2064"),
        ("AMD_LOG_LEVEL: 4, AMD_LOG_MASK: 1", "4 2065"),
        ("AMD_LOG_LEVEL: 4", "4 2147483647"),
    ] {
        let project = lost_child().env(env).script("echo $AMD_LOG_LEVEL $AMD_LOG_MASK").project();
        project.run("").exits(1).has("t/p/trace", "fail workload", "left no trace");
        assert_eq!(project.read("out/t/p/stdout.log").trim(), asked);
    }
}

#[test]
fn a_probe_that_asks_for_hips_log_finds_it_in_its_output() {
    let probe = |env| {
        Probe::emulated("libraries/rocblas-matmul")
            .env(env)
            .keys("expect: { output: { lacks: [Enumerated GPU] } }")
    };
    probe("").run().exits(0);
    probe("AMD_LOG_LEVEL: 3").run().exits(1).has("t/p/output", "fail workload", "Enumerated");
}

#[test]
fn hips_own_log_is_searched_for_known_failures() {
    let project = lost_child()
        .script("echo hipErrorNoBinaryForGpu >${AMD_LOG_LEVEL_FILE}_1; false")
        .project();
    project.run("").exits(1).has("t/p/exit", "fail workload", "no code for this GPU");
}

#[test]
fn a_healthy_log_of_the_real_profiler_earns_no_warning() {
    let log = captures("emulated/hip-7.2/basic/stderr.txt");
    let project = healthy().script(&format!("cat {} >&2", log.display())).project();
    lacks(&project.run("").exits(0).stdout, "warning");
}

/// `trace`, and `run --recorded`, of the files of one format in a capture, after `edit`.
fn in_format(capture: &str, format: &str, edit: impl Fn(&Project)) -> (Outcome, Outcome) {
    let project = Project::new();
    project.sh(&format!(
        "mkdir p; cp {}/trace/vm/*.{format}* p; gzip -dqr p || true",
        captures(capture).display()
    ));
    edit(&project);
    project.write_recorded_probe("");
    (project.probegate("trace p"), project.run("--recorded"))
}

#[test]
fn a_last_launch_with_no_dispatch_is_found_in_every_format() {
    for format in ["csv", "json", "db"] {
        let (trace, run) = in_format("emulated/hip-7.2/failed_last", format, |_| {});
        trace.exits(0).says("(correlation id 9) has no dispatch");
        run.exits(1).has("t/p/trace", "fail workload", "the last launch in");
        let (trace, run) = in_format("emulated/hip-7.2/graph_mem", format, |_| {});
        lacks(&(trace.exits(0).stdout + &run.exits(0).stdout), "warning");
    }
}

/// Keeps only the dispatches whose ids pass a test, in whichever format the project has.
fn keep_dispatches(project: &Project, keep: fn(u64) -> bool) {
    let name = format!("p/{}", project.sh("ls p | grep 'kernel_trace\\|results'"));
    if name.ends_with("json") {
        let mut root = project.json(&name);
        let rows = root["rocprofiler-sdk-tool"][0]["buffer_records"]["kernel_dispatch"]
            .as_array_mut()
            .unwrap();
        rows.retain(|row| keep(row["dispatch_info"]["dispatch_id"].as_u64().unwrap()));
        project.write(&name, root.to_string());
    } else if name.ends_with("db") {
        let database = rusqlite::Connection::open(project.dir.join(&name)).unwrap();
        let find = "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'rocpd_kernel_dispatch%'";
        let table: String = database.query_row(find, [], |row| row.get(0)).unwrap();
        for id in (1..10).filter(|&id| !keep(id)) {
            database.execute(&format!("DELETE FROM {table} WHERE dispatch_id = {id}"), []).unwrap();
        }
    } else {
        let text = project.read(&name);
        let is_kept = |row: &&str| row.split(',').nth(5).unwrap().parse().map_or(true, keep);
        project.write(&name, text.split_inclusive('\n').filter(is_kept).collect::<String>());
    }
}

#[test]
fn lost_dispatches_are_found_in_every_format() {
    for format in ["csv", "json", "db"] {
        let (trace, run) =
            in_format("emulated/hip-7.2/graph_mem", format, |it| keep_dispatches(it, |id| id == 1));
        trace.says("warning: a graph launch in");
        run.exits(1).has("t/p/trace", "fail workload", "a graph launch in");
        let (trace, run) =
            in_format("emulated/hip-7.2/basic", format, |it| keep_dispatches(it, |id| id != 2));
        trace.says("it lacks 2");
        run.exits(1).has("t/p/arch", "error workload", "it lacks 2");
    }
}

#[test]
fn counters_are_the_same_in_every_format() {
    let counters = |format| {
        let project = Project::new();
        project.sh(&format!(
            "cp {}/*.{format}* .",
            captures("emulated/hip-7.2-counters/traced/trace/vm").display()
        ));
        let rows = project.probegate("trace . --format json").exits(0).json()["dispatches"].clone();
        rows.as_array().unwrap().iter().map(|row| row["counters"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(counters("csv")[0].as_object().unwrap().len(), 3);
    assert_eq!(counters("json"), counters("csv"));
    assert_eq!(counters("db"), counters("csv"));
}
