//! For every check, ways to break the workload, the trace or the suite, with the exit code and
//! the check that must name each.

use crate::support::{Place, Project, has};

const JOBS: &str = r#"
probes:
  p:
    run: ["true"]
    region: probe_region
    env: { CAPTURE: matmul, SPOIL: "" }
    report: { run: [sh, tool.sh, "{trace}"] }
    expect:
      dispatches: { min: 1, max: 4 }
      ranges: 1
      processes: 1
      kernels:
        gemm: { match: Cijk_, inside: { min: 1 } }
        randn: { match: distribution_elementwise, inside: 0, outside: { min: 1 } }
        slow: { match: naive_conv, absent: naive_conv_fwd }
gates:
  g:
    run: [sh, lint.sh]
    canaries: { new/folder/bad.py: "BAD" }
"#;

const TOOL: &str = r#"echo
if grep -qr probe_region "$1"; then scope="region 'probe_region' (2 of 3), 2"; else scope="ALL kernels, 3"; fi
echo "rocprofv3 kernel profile ($scope kernel dispatch(es), sorted by duration):"
"#;

fn healthy(place: Place) -> Project {
    let project = Project::with_target(place, "env: {}", JOBS);
    project.write("tool.sh", TOOL);
    project.write("lint.sh", "! grep -r BAD --include=*.py . 2>/dev/null && ! find . -name '*.py' | xargs grep -H BAD /dev/null\n");
    project.write("good.py", "fine\n");
    project
}

enum Break {
    /// A script that runs in the trace, where `$K`, `$M` and `$H` name its files.
    Trace(&'static str),
    Suite(&'static str, &'static str),
    Edit(&'static str, &'static str, &'static str),
    Flags(&'static str),
}
use Break::{Edit, Flags, Suite, Trace};

/// A break, the exit code, the check that must name it, that check's result, and its words.
type Sabotage = (Break, i32, &'static str, &'static str, &'static str);

fn is_named(place: Place, (how, code, id, result, message): Sabotage) {
    let project = healthy(place);
    let mut flags = if id.starts_with("t/g/") { "--only t/g" } else { "--only t/p" };
    match how {
        Trace(spoil) => {
            let spoil =
                format!("K=$(ls host/*kernel*) M=$(ls host/*marker*) H=$(ls host/*hip*); {spoil}");
            project.edit("probegate.yaml", "SPOIL: \"\"", &format!("SPOIL: '{spoil}'"));
        }
        Suite(from, to) => project.edit("probegate.yaml", from, to),
        Edit(name, from, to) => project.edit(name, from, to),
        Flags(own) => flags = own,
    }
    let run = project.run(flags).exits(code).has(id, result, message);
    assert_eq!(project.run_to("again", "replay out").verdicts(), run.verdicts());
}

/// Makes two tests of each sabotage, one for each back end.
macro_rules! sabotages {
    ($($name:ident: $sabotage:expr,)*) => {$(
        mod $name {
            use super::*;

            #[test]
            #[ignore = "needs Docker"]
            fn in_containers() {
                is_named(Place::Docker, $sabotage);
            }

            #[test]
            fn on_the_host() {
                is_named(Place::Host, $sabotage);
            }
        }
    )*};
}

sabotages! {
    no_gpu_of_that_architecture: (Suite("gfx942", "gfx90a"), 3, "t/setup/gpu", "error runner", "expected 1 gfx90a GPU, found 0"),
    too_few_gpus: (Suite("gfx942", "gfx942, count: 64"), 3, "t/p/exit", "error runner", "blocked by setup/gpu"),
    another_rocm: (Suite("rocm: '7.2'", "rocm: '6.4'"), 1, "t/setup/rocm", "fail workload", "expected ROCm 6.4, found 7.2.0"),
    the_profiler_lacks_libdw: (Suite("env: {}", "env: { BROKEN_PROFILER: 'libdw.so.1: cannot open shared object file' }"), 1, "t/setup/profiler", "fail workload", "install libdw"),
    the_gpu_hangs_in_setup: (Suite("env: {}", "env: { BROKEN_PROFILER: 'reason :GPU Hang' }"), 3, "t/setup/profiler", "error runner", "reset it"),
    no_gpu_blocks_the_rest_of_setup: (Suite("gfx942", "gfx90a"), 3, "t/setup/rocm", "error runner", "blocked by setup/gpu"),
    a_broken_profiler_blocks_probes: (Suite("env: {}", "env: { BROKEN_PROFILER: no }"), 1, "t/p/trace", "error workload", "blocked by setup/profiler"),
    a_failing_probe: (Suite("[\"true\"]", "[sh, -c, exit 7]"), 1, "t/p/exit", "fail workload", "saw exit 7"),
    a_missing_program: (Suite("[\"true\"]", "[no-such-program]"), 1, "t/p/exit", "error workload", "on the job's PATH"),
    a_probe_that_times_out: (Suite("[\"true\"]", "[sleep, '600']\n    timeout: 1s"), 1, "t/p/exit", "fail workload", "saw a timeout; raise `timeout`, or stop the workload's children"),
    no_trace: (Trace("rm -r host"), 1, "t/p/trace", "error workload", "left no trace"),
    no_trace_blocks_absent: (Trace("rm -r host"), 1, "t/p/kernel.slow", "error workload", "blocked by trace"),
    no_kernel_trace: (Trace("rm $K"), 1, "t/p/trace", "fail workload", "expected a dispatch at least"),
    a_row_lost_from_the_middle: (Trace("sed -i 3d $K"), 1, "t/p/trace", "fail workload", "it lacks 2, so"),
    a_lost_row_blocks_counts: (Trace("sed -i 3d $K"), 1, "t/p/dispatches", "error workload", "blocked by trace"),
    the_first_row_lost: (Trace("sed -i 2d $K"), 1, "t/p/trace", "fail workload", "it lacks 1"),
    a_torn_row: (Trace("head -c -30 $K >cut; mv cut $K"), 1, "t/p/trace", "error workload", "trace/host/10231_kernel_trace.csv, line 4"),
    no_last_line_end: (Trace("head -c -1 $K >cut; mv cut $K"), 1, "t/p/trace", "fail workload", "cut short"),
    a_repeated_id: (Trace("sed -i s/,10231,3,/,10231,2,/ $K"), 1, "t/p/trace", "fail workload", "two dispatches with the id 2"),
    the_last_row_lost: (Trace("sed -i 4d $K"), 1, "t/p/trace", "fail workload", "last launch in host/10231_hip_api_trace.csv"),
    no_hip_trace: (Trace("rm $H"), 1, "t/p/trace", "fail workload", "no HIP trace"),
    a_link_in_the_trace: (Trace("ln -s /etc/passwd link.csv"), 1, "t/p/trace", "error workload", "link.csv as a link"),
    another_architecture: (Trace("sed -i s/gfx942/gfx90a/ host/*agent*"), 1, "t/p/arch", "fail workload", "saw 3 on gfx90a"),
    no_agent_file: (Trace("rm host/*agent*"), 1, "t/p/arch", "error workload", "no agent_info"),
    no_markers: (Trace("rm $M"), 1, "t/p/scoped", "fail workload", "not found in the marker trace"),
    a_range_round_everything: (Trace("sed -i s/,2862728883729,/,1,/ $M"), 1, "t/p/scoped", "fail workload", "(3 of 3)"),
    a_kernel_on_the_wrong_side: (Trace("sed -i s/,2862728883729,/,1,/ $M"), 1, "t/p/kernel.randn", "fail workload", "inside: 1 × Cijk_"),
    a_range_round_nothing: (Trace("sed -i s/,2862728883729,/,2862732067000,/ $M"), 1, "t/p/scoped", "fail workload", "matched no dispatch"),
    a_misspelt_region: (Suite("region: probe_region", "region: probe_regoin"), 1, "t/p/scoped", "fail workload", "the nearest are 'probe_region'"),
    not_all_inside: (Suite("region: probe_region", "region: probe_region\n    all_inside: true"), 1, "t/p/scoped", "fail workload", "every dispatch inside"),
    too_few_dispatches: (Suite("min: 1, max: 4", "min: 3"), 1, "t/p/dispatches", "fail workload", "expected at least 3 dispatches inside, saw 2"),
    too_many_dispatches: (Suite("min: 1, max: 4", "max: 1"), 1, "t/p/dispatches", "fail workload", "expected at most 1"),
    a_minimum_of_nought: (Suite("min: 1, max: 4", "min: 0"), 4, "t/p/dispatches", "error unproved", "cannot fail"),
    a_maximum_out_of_reach: (Suite("max: 4", "max: 99999999999"), 4, "t/p/dispatches", "error unproved", "too far off"),
    too_many_ranges: (Suite("CAPTURE: matmul", "CAPTURE: disjoint"), 1, "t/p/ranges", "fail workload", "expected 1 range, saw 2"),
    too_many_processes: (Suite("CAPTURE: matmul", "CAPTURE: two-processes"), 1, "t/p/processes", "fail workload", "saw 2"),
    a_kernel_that_never_ran: (Trace("sed -i s/Cijk_/naive_conv_/ $K"), 1, "t/p/kernel.gemm", "fail workload", "saw 0"),
    a_forbidden_kernel: (Trace("sed -i s/Cijk_/naive_conv_/ $K"), 1, "t/p/kernel.slow", "fail workload", "found: 1 × naive_conv_"),
    too_few_outside: (Suite("outside: { min: 1 }", "outside: 2"), 1, "t/p/kernel.randn", "fail workload", "2 dispatches outside, saw 1"),
    a_misspelt_kernel: (Suite("elementwise, inside: 0, outside: { min: 1 }", "elementwize, inside: 0"), 4, "t/p/kernel.randn", "error unproved", "matches no dispatch"),
    a_misspelt_forbidden_kernel: (Suite("match: naive_conv", "match: niave_conv"), 4, "t/p/kernel.slow", "error unproved", "still passes"),
    a_tool_with_a_fixed_header: (Edit("tool.sh", "grep -qr probe_region \"$1\"", "true"), 4, "t/p/report", "error unproved", "even for a trace with no markers"),
    a_tool_with_wrong_counts: (Edit("tool.sh", "(2 of 3), 2", "(3 of 3), 3"), 1, "t/p/report", "fail workload", "expected a scoped header for region 'probe_region' (2 of 3)"),
    a_header_at_odds_with_itself: (Edit("tool.sh", "(2 of 3), 2", "(2 of 3), 3"), 1, "t/p/report", "fail workload", "expected a scoped header"),
    a_header_after_other_words: (Edit("tool.sh", "echo\n", "echo Loading\n"), 1, "t/p/report", "fail workload", "saw: Loading"),
    a_tool_that_fails: (Edit("tool.sh", "duration):\"", "duration):\"; exit 3"), 1, "t/p/report", "fail workload", "saw exit 3"),
    a_gate_that_fails: (Edit("good.py", "fine", "BAD"), 1, "t/g/exit", "fail workload", "saw exit 1"),
    a_gate_that_edits: (Edit("lint.sh", "!", "echo more >>good.py; !"), 1, "t/g/unchanged", "fail workload", "good.py"),
    a_gate_that_deletes: (Edit("lint.sh", "!", "rm good.py; !"), 1, "t/g/unchanged", "fail workload", "good.py"),
    an_edit_through_a_hard_link: (Edit("lint.sh", "!", "ln good.py a; ln tool.sh b; echo >>a; !"), 1, "t/g/unchanged", "fail workload", "deleted good.py;"),
    an_accepted_canary: (Edit("lint.sh", "!", "exit 0; !"), 4, "t/g/canary.new/folder/bad.py", "error unproved", "accepted it"),
    an_unnamed_canary: (Edit("lint.sh", "!", "exec >/dev/null; !"), 4, "t/g/canary.new/folder/bad.py", "error unproved", "does not name the file"),
    a_canary_that_times_out: (Suite("[sh, lint.sh]", "[sh, -c, '! ls new/*/* || sleep 600']\n    timeout: 2s"), 4, "t/g/canary.new/folder/bad.py", "error unproved", "did not finish"),
    a_gate_that_times_out: (Suite("[sh, lint.sh]", "[sleep, '600']\n    timeout: 1s"), 1, "t/g/canary.new/folder/bad.py", "error workload", "blocked by exit"),
    an_xfail_that_holds: (Suite("    report:", "    per_target: { t: { xfail: { ranges: why } } }\n    report:"), 1, "t/p/ranges", "fail workload", "but it passed"),
    an_xfail_of_missing_evidence: (Suite("SPOIL: \"\" }", "SPOIL: rm -r host }\n    xfail: { trace: why }"), 1, "t/p/trace", "error workload", "left no trace"),
    every_job_skipped: (Suite("gates:\n  g:", "    skip: why\ngates:\n  g:\n    skip: why"), 4, "probegate/run/selection", "error unproved", "all skipped"),
    a_misspelt_glob: (Flags("--only t/p --only t/gg"), 4, "probegate/run/selection", "error unproved", "did you mean `t/g`?"),
    a_glob_that_matches_nothing: (Flags("--only nothing"), 4, "probegate/run/selection", "error unproved", "nothing selected"),
    a_header_with_no_rows: (Trace("head -n 1 $K >host/99_kernel_trace.csv"), 1, "t/p/trace", "fail workload", "host/99_kernel_trace.csv has a header and no row"),
    an_overwritten_hip_trace: (Trace("sed -i 2,6d $H"), 1, "t/p/trace", "fail workload", "lacks the calls of 3 of its 3"),
    a_profiler_that_loses_the_status: (Suite("env: {}", "env: { AT_EXIT: exit 0 }"), 4, "t/p/exit", "error unproved", "ended in exit 0"),
    an_xfail_of_a_missing_program: (Suite("[\"true\"]", "[no-such-program]\n    xfail: { exit: why }"), 1, "t/p/exit", "error workload", "never started"),
    an_xfail_of_a_missing_script: (Suite("[sh, lint.sh]", "[sh, gone.sh]\n    xfail: { exit: why }"), 1, "t/g/exit", "error workload", "never started"),
    a_gate_that_crashes_on_its_canary: (Edit("lint.sh", "!", "! ls new/*/* || kill -SEGV $$; !"), 4, "t/g/canary.new/folder/bad.py", "error unproved", "crashed"),
    an_edit_that_keeps_size_and_time: (Edit("lint.sh", "!", "cp -p tool.sh /tmp/$$; tr a b </tmp/$$ >tool.sh; touch -r /tmp/$$ tool.sh; rm /tmp/$$; !"), 1, "t/g/unchanged", "fail workload", "deleted tool.sh;"),
}

fn the_healthy_project_passes_each_check_with_its_control(place: Place) {
    let green = healthy(place).run("").exits(0);
    let names = green
        .checks()
        .iter()
        .map(|check| check["id"].as_str().unwrap().splitn(3, '/').last().unwrap());
    let planned = "rocm profiler exit trace arch scoped dispatches ranges processes kernel.gemm kernel.randn \
        kernel.slow report exit unchanged canary.new/folder/bad.py";
    let image = if place == Place::Docker { " image" } else { "" };
    assert_eq!(names.collect::<Vec<_>>().join(" "), format!("gpu{image} {planned}"));
    for check in
        green.checks().iter().filter(|check| !check["id"].as_str().unwrap().starts_with("t/setup"))
    {
        has(check["control"].as_str().unwrap(), "failed, as it must, with ");
    }
}

#[test]
#[ignore = "needs Docker"]
fn healthy_in_containers() {
    the_healthy_project_passes_each_check_with_its_control(Place::Docker);
}

#[test]
fn healthy_on_the_host() {
    the_healthy_project_passes_each_check_with_its_control(Place::Host);
}

#[test]
fn skip_and_xfail_are_green_and_show_their_reasons() {
    let project = healthy(Place::Host);
    project.edit("probegate.yaml", "ranges: 1", "ranges: 2");
    project.edit("probegate.yaml", "gates:\n  g:", "    per_target: { t: { xfail: { ranges: a known bug } } }\ngates:\n  g:\n    per_target: { t: { skip: no linter } }");
    let run = project.run("").exits(0).has("t/p/ranges", "xfail", "a known bug").has(
        "t/g/exit",
        "skip",
        "no linter",
    );
    has(&run.junit, r#"<skipped type="skip" message="no linter">"#);
}

#[test]
fn setup_blocks_only_the_jobs_that_need_what_failed() {
    let project = healthy(Place::Host);
    project.run("--gpus 0").exits(0).has("t/setup/profiler", "pass", "rocprofv3 1.0.0 starts");
    project.edit("probegate.yaml", "env: {}", "env: { LINE: '6.4' }");
    project.run("").exits(0).has("t/setup/profiler", "pass", "rocprofv3 starts");
    project.edit("probegate.yaml", "env: { LINE: '6.4' }", "env: {}");
    project
        .run("--gpus 99")
        .exits(3)
        .has("t/p/exit", "error runner", "blocked")
        .has("t/g/exit", "pass", "");
    project.edit("probegate.yaml", "env: {}", "env: { BROKEN_PROFILER: no }");
    project
        .run("")
        .exits(1)
        .has("t/p/exit", "error workload", "blocked")
        .has("t/g/exit", "pass", "");
}

#[test]
fn the_scoping_keys_reach_the_checks() {
    let green = |capture: &str, keys: &str| {
        Project::on(
            Place::Host,
            &format!("probes: {{ p: {{ run: ['true'], env: {{ CAPTURE: {capture} }}, {keys} }} }}"),
        )
        .run("")
        .exits(0)
    };
    green("two-threads", "region: probe_region, expect: { dispatches: 3 }")
        .says("launched 2 dispatches inside it");
    green("two-threads", "region: probe_region, threads: own, expect: { dispatches: 1 }");
    green(
        "matmul",
        "region: probe_region, expect: { dispatches: { min: 0, max: 2 }, kernels: { k: { match: Cijk_, outside: 0 } } }",
    );
    green("disjoint", "region_regex: 'probe_region.*', expect: { dispatches: 5, ranges: 3 }");
    green("fork", "region_regex: '.*', all_inside: true, expect: { ranges: 3, processes: 1 }");
    green("matmul", "region: probe_region, hip_trace: false").has(
        "t/p/scoped",
        "pass",
        "by marker",
    );
    green("matmul, LINE: '6.4'", "region: probe_region, hip_trace: false")
        .says("warning: attribution by time");
    let whole =
        green("disjoint", "expect: { dispatches: 7, kernels: { k: { match: Cijk_, inside: 2 } } }");
    assert!(whole.checks().iter().all(|check| check["id"] != "t/p/scoped"));
}
