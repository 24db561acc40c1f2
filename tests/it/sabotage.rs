//! For every check, ways to break the workload, the trace or the suite, with the exit code and
//! the check that must name each.

use Break::{Edit, Flags, Suite, Trace};
use serde_json::{Value, json};

use crate::support::{Place, Project, has};

fn healthy(place: Place) -> Project {
    let project = Project::from_folder(place, "sabotage");
    project.write("good.py", "fine\n");
    project
}

enum Break {
    /// A script that runs in the trace, where `$K`, `$M` and `$H` name its files.
    Trace(&'static str),
    /// Keys to set in the suite, as an object from each key's path to its value.
    Suite(Value),
    /// A file of the source, some text in it, and what replaces that text.
    Edit(&'static str, &'static str, &'static str),
    /// The flags of the run.
    Flags(&'static str),
}

/// A break, the exit code, the check that must name it, that check's result, and its words.
type Sabotage = (Break, i32, &'static str, &'static str, &'static str);

fn is_named(place: Place, (how, code, id, result, message): Sabotage) {
    let project = healthy(place);
    let mut flags = if id.starts_with("t/g/") { "--only t/g" } else { "--only t/p" };
    match how {
        Trace(edit) => {
            let edit =
                format!("K=$(ls host/*kernel*) M=$(ls host/*marker*) H=$(ls host/*hip*); {edit}");
            project.set_key("probes/p/env/EDIT_TRACE", edit);
        }
        Suite(keys) => {
            for (path, value) in keys.as_object().unwrap() {
                project.set_key(path, value.clone());
            }
        }
        Edit(name, from, to) => project.edit(name, from, to),
        Flags(own) => flags = own,
    }
    let run = project.run(flags).exits(code).has(id, result, message);
    assert_eq!(project.run_to("again", "replay out").verdicts(), run.verdicts());
}

/// Makes a test of each sabotage on the host, since judging does not depend on the back end. Those
/// that are marked `+ in_containers` run in Docker too.
macro_rules! sabotages {
    ($($name:ident $(+ $in_containers:ident)?: $sabotage:expr,)*) => {$(
        mod $name {
            use super::*;

            fn sabotage() -> Sabotage {
                $sabotage
            }

            #[test]
            fn on_the_host() {
                is_named(Place::Host, sabotage());
            }

            $(
                #[test]
                #[ignore = "needs Docker"]
                fn $in_containers() {
                    is_named(Place::Docker, sabotage());
                }
            )?
        }
    )*};
}

sabotages! {
    no_gpu_of_that_architecture: (Suite(json!({ "gpu/arch": "gfx90a" })), 3, "t/setup/gpu", "error runner", "expected 1 gfx90a GPU, found 0"),
    too_few_gpus: (Suite(json!({ "gpu/count": 64 })), 3, "t/p/exit", "error runner", "blocked by setup/gpu"),
    another_rocm: (Suite(json!({ "targets/t/rocm": "6.4" })), 1, "t/setup/rocm", "fail workload", "expected ROCm 6.4, found 7.2.0"),
    the_profiler_lacks_libdw + in_containers: (Suite(json!({ "targets/t/env/BROKEN_PROFILER": "libdw.so.1: cannot open shared object file" })), 1, "t/setup/profiler", "fail workload", "install libdw"),
    the_gpu_hangs_in_setup: (Suite(json!({ "targets/t/env/BROKEN_PROFILER": "reason :GPU Hang" })), 3, "t/setup/profiler", "error runner", "reset it"),
    no_gpu_blocks_the_rest_of_setup: (Suite(json!({ "gpu/arch": "gfx90a" })), 3, "t/setup/rocm", "error runner", "blocked by setup/gpu"),
    a_broken_profiler_blocks_probes: (Suite(json!({ "targets/t/env/BROKEN_PROFILER": "no" })), 1, "t/p/trace", "error workload", "blocked by setup/profiler"),
    a_failing_probe: (Suite(json!({ "probes/p/run": ["sh", "-c", "exit 7"] })), 1, "t/p/exit", "fail workload", "saw exit 7"),
    a_missing_program + in_containers: (Suite(json!({ "probes/p/run": ["no-such-program"] })), 1, "t/p/exit", "error workload", "on the job's PATH"),
    a_probe_that_times_out + in_containers: (Suite(json!({ "probes/p/run": ["sleep", "600"], "probes/p/timeout": "1s" })), 1, "t/p/exit", "fail workload", "saw a timeout; raise `timeout`, or stop the workload's children"),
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
    a_link_in_the_trace + in_containers: (Trace("ln -s /etc/passwd link.csv"), 1, "t/p/trace", "error workload", "link.csv as a link"),
    another_architecture: (Trace("sed -i s/gfx942/gfx90a/ host/*agent*"), 1, "t/p/arch", "fail workload", "saw 3 on gfx90a"),
    no_agent_file: (Trace("rm host/*agent*"), 1, "t/p/arch", "error workload", "no agent_info"),
    no_markers: (Trace("rm $M"), 1, "t/p/scoped", "fail workload", "not found in the marker trace"),
    a_range_round_everything: (Trace("sed -i s/,2862728883729,/,1,/ $M"), 1, "t/p/scoped", "fail workload", "(3 of 3)"),
    a_kernel_on_the_wrong_side: (Trace("sed -i s/,2862728883729,/,1,/ $M"), 1, "t/p/kernel.randn", "fail workload", "inside: 1 × Cijk_"),
    a_range_round_nothing: (Trace("sed -i s/,2862728883729,/,2862732067000,/ $M"), 1, "t/p/scoped", "fail workload", "matched no dispatch"),
    a_misspelt_region: (Suite(json!({ "probes/p/region": "probe_regoin" })), 1, "t/p/scoped", "fail workload", "the nearest are 'probe_region'"),
    not_all_inside: (Suite(json!({ "probes/p/all_inside": true })), 1, "t/p/scoped", "fail workload", "every dispatch inside"),
    too_few_dispatches: (Suite(json!({ "probes/p/expect/dispatches": { "min": 3 } })), 1, "t/p/dispatches", "fail workload", "expected at least 3 dispatches inside, saw 2"),
    too_many_dispatches: (Suite(json!({ "probes/p/expect/dispatches": { "max": 1 } })), 1, "t/p/dispatches", "fail workload", "expected at most 1"),
    a_minimum_of_zero: (Suite(json!({ "probes/p/expect/dispatches": { "min": 0 } })), 4, "t/p/dispatches", "error unproved", "cannot fail"),
    a_maximum_out_of_reach: (Suite(json!({ "probes/p/expect/dispatches/max": 99_999_999_999_u64 })), 4, "t/p/dispatches", "error unproved", "too far off"),
    too_many_ranges: (Suite(json!({ "probes/p/env/CAPTURE": "disjoint" })), 1, "t/p/ranges", "fail workload", "expected 1 range, saw 2"),
    too_many_processes: (Suite(json!({ "probes/p/env/CAPTURE": "two-processes" })), 1, "t/p/processes", "fail workload", "saw 2"),
    a_kernel_that_never_ran: (Trace("sed -i s/Cijk_/naive_conv_/ $K"), 1, "t/p/kernel.gemm", "fail workload", "saw 0"),
    a_forbidden_kernel: (Trace("sed -i s/Cijk_/naive_conv_/ $K"), 1, "t/p/kernel.slow", "fail workload", "found: 1 × naive_conv_"),
    too_few_outside: (Suite(json!({ "probes/p/expect/kernels/randn/outside": 2 })), 1, "t/p/kernel.randn", "fail workload", "2 dispatches outside, saw 1"),
    a_misspelt_kernel: (Suite(json!({ "probes/p/expect/kernels/randn": { "match": "distribution_elementwize", "inside": 0 } })), 4, "t/p/kernel.randn", "error unproved", "matches no dispatch"),
    a_misspelt_forbidden_kernel: (Suite(json!({ "probes/p/expect/kernels/slow/match": "niave_conv" })), 4, "t/p/kernel.slow", "error unproved", "still passes"),
    a_tool_with_a_fixed_header + in_containers: (Edit("tool.sh", "grep -qr probe_region \"$1\"", "true"), 4, "t/p/report", "error unproved", "even for a trace with no markers"),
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
    a_canary_that_times_out: (Suite(json!({ "gates/g/run": ["sh", "-c", "! ls new/*/* || sleep 600"], "gates/g/timeout": "2s" })), 4, "t/g/canary.new/folder/bad.py", "error unproved", "did not finish"),
    a_gate_that_times_out: (Suite(json!({ "gates/g/run": ["sleep", "600"], "gates/g/timeout": "1s" })), 1, "t/g/canary.new/folder/bad.py", "error workload", "blocked by exit"),
    an_xfail_that_passes: (Suite(json!({ "probes/p/per_target/t/xfail/ranges": "why" })), 1, "t/p/ranges", "fail workload", "but it passed"),
    an_xfail_of_missing_evidence: (Suite(json!({ "probes/p/env/EDIT_TRACE": "rm -r host", "probes/p/xfail/trace": "why" })), 1, "t/p/trace", "error workload", "left no trace"),
    every_job_skipped: (Suite(json!({ "probes/p/skip": "why", "gates/g/skip": "why" })), 4, "probegate/run/selection", "error unproved", "all skipped"),
    a_misspelt_glob: (Flags("--only t/p --only t/gg"), 4, "probegate/run/selection", "error unproved", "did you mean `t/g`?"),
    a_glob_that_matches_nothing: (Flags("--only nothing"), 4, "probegate/run/selection", "error unproved", "nothing selected"),
    a_header_with_no_rows: (Trace("head -n 1 $K >host/99_kernel_trace.csv"), 1, "t/p/trace", "fail workload", "host/99_kernel_trace.csv has a header and no row"),
    an_overwritten_hip_trace: (Trace("sed -i 2,6d $H"), 1, "t/p/trace", "fail workload", "lacks the calls of 3 of its 3"),
    a_profiler_that_loses_the_status + in_containers: (Suite(json!({ "targets/t/env/AT_EXIT": "exit 0" })), 4, "t/p/exit", "error unproved", "ended in exit 0"),
    an_xfail_of_a_missing_program: (Suite(json!({ "probes/p/run": ["no-such-program"], "probes/p/xfail/exit": "why" })), 1, "t/p/exit", "error workload", "never started"),
    an_xfail_of_a_missing_script: (Suite(json!({ "gates/g/run": ["sh", "gone.sh"], "gates/g/xfail/exit": "why" })), 1, "t/g/exit", "error workload", "never started"),
    a_gate_that_crashes_on_its_canary: (Edit("lint.sh", "!", "! ls new/*/* || kill -SEGV $$; !"), 4, "t/g/canary.new/folder/bad.py", "error unproved", "crashed"),
    an_edit_that_keeps_size_and_time + in_containers: (Edit("lint.sh", "!", "cp -p tool.sh /tmp/$$; tr a b </tmp/$$ >tool.sh; touch -r /tmp/$$ tool.sh; rm /tmp/$$; !"), 1, "t/g/unchanged", "fail workload", "deleted tool.sh;"),
}

in_both_places!(the_healthy_project_passes_each_check_with_its_control);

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
fn a_skip_or_an_xfail_is_green_with_its_reason() {
    let project = healthy(Place::Host);
    project.set_key("probes/p/expect/ranges", 2);
    project.set_key("probes/p/per_target/t/xfail/ranges", "a known bug");
    project.set_key("gates/g/per_target/t/skip", "no linter");
    let run = project.run("").exits(0).has("t/p/ranges", "xfail", "a known bug").has(
        "t/g/exit",
        "skip",
        "no linter",
    );
    has(&run.junit, r#"<skipped type="skip" message="no linter">"#);
}

#[test]
fn setup_shows_the_profilers_version_if_it_has_one() {
    let project = healthy(Place::Host);
    project.run("--gpus 0").exits(0).has("t/setup/profiler", "pass", "rocprofv3 1.0.0 starts");
    project.set_key("targets/t/env/LINE", "6.4");
    project.run("").exits(0).has("t/setup/profiler", "pass", "rocprofv3 starts");
}

#[test]
fn setup_blocks_only_the_jobs_that_need_what_failed() {
    let project = healthy(Place::Host);
    project
        .run("--gpus 99")
        .exits(3)
        .has("t/p/exit", "error runner", "blocked")
        .has("t/g/exit", "pass", "");
    project.set_key("targets/t/env/BROKEN_PROFILER", "no");
    project
        .run("")
        .exits(1)
        .has("t/p/exit", "error workload", "blocked")
        .has("t/g/exit", "pass", "");
}
