//! A made-up host with eight GPUs, on which a job and a health check hang on any GPU that the test
//! has marked as broken.

use serde_json::{Value, json};

use crate::contract::case::{Backend, Case};
use crate::support::{BIN, Outcome, has, lacks, wait_for};

/// Sets `gpu` to the step's GPU and `state` to the folder of marks, in a container or not.
const WHERE: &str =
    "gpu=${ROCR_VISIBLE_DEVICES:-$(($(ls /dev/dri | tr -dc 0-9) - 128))}; state=$STATE";
const HANG_IF_BROKEN: &str = "[ ! -e $state/broken-$gpu ] || sleep 600";
/// As the runtime reports a hang, so that the test need not wait for a timeout.
const FAULT_IF_BROKEN: &str = "[ ! -e $state/broken-$gpu ] || { echo reason :GPU Hang; exit 1; }";

fn runner(backend: Backend) -> Case {
    let mut case = Case::small(backend);
    case.machine(&[("gfx942", 1); 8]);
    case.suite["gpu"] = json!({ "arch": "gfx942" });
    case.sh("mkdir -m 777 ../aside/state");
    let state = format!("{}/state", case.aside.display());
    case.target()["env"] = json!({ "STATE": state });
    if backend.has_containers() {
        case.target()["container"]["mounts"] = json!([format!("{state}:{state}")]);
    }
    let check = format!("{WHERE}; echo $gpu >>$state/checked; [ ! -e $state/broken-$gpu ]");
    case.project_mut().set("PROBEGATE_HEALTH_CHECK", &check);
    case
}

fn add_job<'a>(case: &'a mut Case, name: &str, script: &str) -> &'a mut Value {
    let gate = case.gate(name, &format!("{WHERE}; echo $gpu >>$state/used; {script}"));
    gate["gpu"] = json!({ "count": 1 });
    gate
}

fn break_gpu(case: &Case, index: usize) {
    case.write(format!("../aside/state/broken-{index}"), "");
}

/// The GPUs in one of the lists `used` and `checked`.
fn listed(case: &Case, name: &str) -> String {
    case.sh(&format!("cat ../aside/state/{name} 2>/dev/null | xargs"))
}

/// A runner whose first GPU has been withdrawn by an earlier run.
fn after_a_withdrawal() -> Case {
    let mut case = runner(Backend::Host);
    add_job(&mut case, "g", FAULT_IF_BROKEN);
    break_gpu(&case, 0);
    case.run("").exits(0);
    case.sh("rm ../aside/state/used ../aside/state/checked");
    case
}

fn a_job_that_hangs_on_a_broken_gpu_is_moved(backend: Backend) {
    let mut case = runner(backend);
    add_job(&mut case, "g", HANG_IF_BROKEN)["timeout"] = "5s".into();
    break_gpu(&case, 0);
    let run = case.run("").exits(0).says("renderD128 is withdrawn").says("renderD128 (withdrawn)");
    has(run.check("t/g/exit")["attempts"][0].as_str().unwrap(), "timed out on renderD128");
    assert_eq!(listed(&case, "used"), "0 1");
    assert_eq!(case.run_to("../again", "replay ../out").verdicts(), run.verdicts());
}

#[test]
fn a_job_that_hangs_on_a_broken_gpu_is_moved_on_the_host() {
    a_job_that_hangs_on_a_broken_gpu_is_moved(Backend::Host);
}

#[test]
#[ignore = "needs Docker"]
fn a_job_that_hangs_on_a_broken_gpu_is_moved_on_the_engine() {
    a_job_that_hangs_on_a_broken_gpu_is_moved(Backend::Engine);
}

#[test]
#[ignore = "needs Apptainer and root"]
fn a_job_that_hangs_on_a_broken_gpu_is_moved_on_apptainer() {
    a_job_that_hangs_on_a_broken_gpu_is_moved(Backend::ApptainerAsRoot);
}

#[test]
fn two_runs_at_once_give_a_broken_gpu_only_one_job() {
    let mut case = runner(Backend::Host);
    for number in 0..13 {
        add_job(&mut case, &format!("g{number}"), &format!("{FAULT_IF_BROKEN}; sleep 0.3"));
    }
    break_gpu(&case, 2);
    case.write("probegate.yaml", case.suite.to_string());
    let runs = ["../first", "../second"].map(|out| (case.spawn(&format!("run --out {out}")), out));
    for (run, out) in runs {
        case.finish(run, out).exits(0);
    }
    let used = listed(&case, "used");
    assert_eq!(used.split(' ').filter(|&gpu| gpu == "2").count(), 1, "{used}");

    let history = case.probegate("history ../first ../second --format json").exits(0).json();
    let worst = &history["gpus"][0];
    assert_eq!(worst["gpu"], "renderD130");
    assert_eq!(worst["jobs"], 1);
    assert_eq!(worst["failures"], 1);
    assert_eq!(worst["withdrawals"], 1);
    assert_eq!(history["gpus"][1]["failures"], 0);
    case.probegate("history ../first ../second").says("Failures by GPU");
    case.probegate("history ../first ../second --format html").says("<td>renderD130</td>");
}

#[test]
fn a_hang_on_a_healthy_gpu_stays_red_and_is_never_retried() {
    let mut case = runner(Backend::Host);
    add_job(&mut case, "g", "echo reason :GPU Hang; exit 1");
    let run = case.run("--retries 3").exits(1);
    let run = run.has("t/g/exit", "fail workload", "passed a health check");
    assert_eq!(listed(&case, "used"), "0");
    assert_eq!(case.run_to("../again", "replay ../out").verdicts(), run.verdicts());
}

#[test]
fn a_job_that_hangs_every_gpu_is_red_after_the_second() {
    let mut case = runner(Backend::Host);
    add_job(&mut case, "g", &format!("touch $state/broken-$gpu; {FAULT_IF_BROKEN}"));
    case.run("--retries 3").exits(1).has("t/g/exit", "fail workload", "the job is what hangs them");
    assert_eq!(listed(&case, "used"), "0 1");
}

#[test]
fn a_second_broken_gpu_is_not_blamed_on_the_job() {
    let mut case = runner(Backend::Host);
    add_job(&mut case, "g", FAULT_IF_BROKEN);
    break_gpu(&case, 0);
    break_gpu(&case, 1);
    case.run("").exits(0).says("renderD129 is withdrawn");
    assert_eq!(listed(&case, "used"), "0 2");
}

#[test]
fn an_xfail_does_not_excuse_a_broken_gpu() {
    let mut case = runner(Backend::Host);
    add_job(&mut case, "g", FAULT_IF_BROKEN)["xfail"] = json!({ "exit": "a known bug" });
    break_gpu(&case, 0);
    case.run("--gpus 0").exits(3);
}

#[test]
fn of_a_jobs_several_gpus_only_the_broken_one_is_withdrawn() {
    let mut case = runner(Backend::Host);
    let script = "case $gpu in *1*) echo reason :GPU Hang; exit 1 ;; esac";
    add_job(&mut case, "g", script)["gpu"]["count"] = 2.into();
    break_gpu(&case, 1);
    case.run("").exits(0);
    assert_eq!(listed(&case, "used"), "0,1 0,2");
}

#[test]
fn a_prepare_that_hangs_on_a_broken_gpu_is_moved_too() {
    let mut case = runner(Backend::Host);
    case.prepare(&format!("{WHERE}; {FAULT_IF_BROKEN}"));
    case.target()["prepare"]["gpu"] = json!({ "count": 1 });
    add_job(&mut case, "g", "true");
    break_gpu(&case, 0);
    case.run("").exits(0).says("renderD128 (withdrawn)");
}

#[test]
fn a_health_check_that_hangs_is_stopped_and_counts_as_failed() {
    let mut case = runner(Backend::Host);
    add_job(&mut case, "g", FAULT_IF_BROKEN);
    break_gpu(&case, 0);
    case.project_mut().set("PROBEGATE_HEALTH_CHECK", &format!("{WHERE}; {HANG_IF_BROKEN}"));
    case.run("--health-timeout 3s").exits(0).says("its health check ended in a timeout");
}

#[test]
fn a_health_check_that_cannot_start_withdraws_nothing() {
    let mut case = runner(Backend::Host);
    add_job(&mut case, "g", "echo hipErrorLaunchFailure; exit 1");
    let run = case.run("--health-check no-such-program").exits(1).says("could not be checked");
    lacks(&run.said(), "withdrawn");
}

#[test]
fn an_ordinary_failure_costs_no_health_check() {
    let mut case = runner(Backend::Host);
    add_job(&mut case, "g", "false");
    case.run("").exits(1);
    assert_eq!(listed(&case, "checked"), "");
}

#[test]
fn with_no_healthy_gpu_left_the_other_jobs_do_not_run() {
    let mut case = runner(Backend::Host);
    for name in ["a", "b", "c", "d"] {
        add_job(&mut case, name, FAULT_IF_BROKEN);
    }
    // This shows that the check can pass here.
    break_gpu(&case, 1);
    case.run("--gpus 1,2 --only t/a").exits(0);
    case.sh("rm ../aside/state/used");
    break_gpu(&case, 0);
    case.run("--gpus 0").exits(3).has("t/d/exit", "error runner", "1 healthy gfx942 GPU, found 0");
    assert_eq!(listed(&case, "used"), "0");
}

#[test]
fn a_later_run_keeps_off_a_withdrawn_gpu_that_still_fails() {
    let case = after_a_withdrawal();
    case.run("").exits(0);
    assert_eq!(listed(&case, "checked"), "0");
    assert_eq!(listed(&case, "used"), "1");
}

#[test]
fn a_withdrawn_gpu_that_passes_again_is_restored() {
    let case = after_a_withdrawal();
    case.sh("rm ../aside/state/broken-0");
    case.run("--gpus 0").exits(0).says("renderD128 is healthy again");
    lacks(&case.probegate("doctor").said(), "withdrawn");
}

#[test]
fn doctor_shows_a_withdrawn_gpu_and_fails_if_it_is_the_only_one() {
    let case = after_a_withdrawal();
    case.probegate("doctor").says("warn    withdrawn.renderD128").says("ended in exit 1, in t/g");
    case.probegate("doctor --gpus 0").exits(3).says("FAIL    withdrawn.renderD128");
}

#[test]
#[ignore = "needs root"]
fn a_restart_ends_a_withdrawal() {
    let case = after_a_withdrawal();
    let script = format!(
        "cat /proc/sys/kernel/random/uuid >../boot; mount --bind ../boot /proc/sys/kernel/random/boot_id
        {} doctor --sysroot {}",
        BIN,
        case.sysroot().display()
    );
    let doctor = case.program("unshare").args(["-m", "sh", "-c", &script]).output().unwrap();
    lacks(&Outcome::new(doctor, None).says("assignment").said(), "withdrawn");
}

#[test]
fn a_signal_during_a_health_check_withdraws_nothing() {
    let mut case = runner(Backend::Host);
    add_job(&mut case, "g", "echo reason :GPU Hang; exit 1");
    let check = format!("{WHERE}; echo $gpu >$state/checked; sleep 600");
    case.project_mut().set("PROBEGATE_HEALTH_CHECK", &check);
    let run = case.start("run --out ../out");
    wait_for("the check", || listed(&case, "checked") == "0");
    case.sh(&format!("kill -TERM {}", run.id()));
    case.finish(run, "../out").exits(143);
    lacks(&case.probegate("doctor").said(), "withdrawn");
}

/// A job and a health check that find no GPU wherever `$BROKEN` is set.
fn with_a_broken_image() -> Case {
    let mut case = runner(Backend::Host);
    let script = "[ -z \"$BROKEN\" ] || { echo No HIP GPUs are available; exit 1; }";
    add_job(&mut case, "g", script);
    case.project_mut().set("PROBEGATE_HEALTH_CHECK", script);
    case.suite["targets"]["stable"] = case.target().clone();
    case.target()["env"]["BROKEN"] = "yes".into();
    case
}

#[test]
fn a_broken_image_is_blamed_if_another_target_passes_and_withdraws_nothing() {
    let case = with_a_broken_image();
    let run = case.run("").exits(1).has("t/g/exit", "fail workload", "image is broken");
    assert_eq!(case.run_to("../again", "replay ../out").verdicts(), run.verdicts());
    case.run("--only t/g").exits(3).has("t/g/exit", "error runner", "nothing is withdrawn");
    lacks(&case.probegate("doctor").said(), "withdrawn");
}

#[test]
fn bisect_names_the_first_candidate_in_which_the_gpu_does_not_work() {
    for is_blocked in [false, true] {
        let mut case = runner(Backend::Host);
        let script = "[ $NIGHT -lt 3 ] || { echo No HIP GPUs are available; exit 1; }";
        add_job(&mut case, "g", script);
        case.project_mut().set("PROBEGATE_HEALTH_CHECK", script);
        case.suite["vars"] = json!({ "NIGHT": "0" });
        case.target()["env"]["NIGHT"] = "${{ vars.NIGHT }}".into();
        if is_blocked {
            case.prepare(script);
            case.target()["prepare"]["gpu"] = json!({ "count": 1 });
        }
        let search = case.start("bisect t/g/exit --var NIGHT 1 2 3 --out ../search");
        Outcome::new(search.wait_with_output().unwrap(), None).exits(0).says("first bad: 3");
        lacks(&case.probegate("doctor").said(), "withdrawn");
    }
}

#[test]
fn jobs_that_all_wait_for_a_control_lend_each_other_their_gpus() {
    let mut case = with_a_broken_image();
    case.suite["gates"]["h"] = case.suite["gates"]["g"].clone();
    case.run("--only 't/*' --gpus 0,1").exits(3).says("nothing is withdrawn");
}

#[test]
fn a_jobs_own_mask_is_kept_from_the_health_check_and_is_the_jobs_fault() {
    let mut case = runner(Backend::Host);
    let script =
        "[ \"${HIP_VISIBLE_DEVICES:-0}\" = 0 ] || { echo No HIP GPUs are available; exit 1; }";
    add_job(&mut case, "g", script)["env"] = json!({ "HIP_VISIBLE_DEVICES": "1" });
    case.project_mut().set("PROBEGATE_HEALTH_CHECK", script);
    lacks(&case.run("").exits(1).said(), "withdrawn");
}

/// Has the default check find this `torch.ones`, or no PyTorch, and a rocminfo that sees a GPU.
fn use_the_default_check(case: &mut Case, ones: Option<&str>) {
    let torch = ones.map(|it| format!("class version: hip = '7'\ndef ones(*_, **__): {it}\n"));
    case.write("../aside/tools/torch.py", torch.unwrap_or("raise ImportError".into()));
    case.write("../aside/tools/rocminfo", "#!/bin/sh\necho 'Device Type: GPU'\n");
    case.sh("chmod +x ../aside/tools/rocminfo");
    let tools = format!("{}/tools", case.aside.display());
    let project = case.project_mut();
    project.set("PROBEGATE_HEALTH_CHECK", "");
    project.set("PYTHONPATH", &tools);
    project.set("PATH", &format!("{tools}:{}", std::env::var("PATH").unwrap()));
}

#[test]
fn a_check_that_lacks_code_or_memory_cannot_tell() {
    for error in ["invalid kernel file", "HIP out of memory"] {
        let mut case = runner(Backend::Host);
        add_job(&mut case, "g", "echo hipErrorLaunchFailure; exit 1");
        use_the_default_check(&mut case, Some(&format!("raise RuntimeError('{error}')")));
        case.run("").exits(1).says("could not be checked");
    }
}

#[test]
fn a_check_that_launches_no_kernel_restores_nothing() {
    let mut case = after_a_withdrawal();
    use_the_default_check(&mut case, None);
    lacks(&case.run("").exits(0).said(), "healthy again");
    case.probegate("doctor").says("withdrawn.renderD128");
}

#[test]
#[ignore = "needs ctest"]
fn a_hang_that_the_test_runners_own_timeout_ended_gets_a_health_check() {
    let mut case = runner(Backend::Host);
    case.write("CTestTestfile.cmake", "add_test(a sh hang.sh)");
    case.write("hang.sh", format!("{WHERE}; {HANG_IF_BROKEN}"));
    add_job(&mut case, "g", "ctest --timeout 1");
    break_gpu(&case, 0);
    case.run("").exits(0).says("had a test time out").says("renderD128 is withdrawn");
}

#[test]
fn no_xfail_covers_a_job_that_breaks_its_gpus() {
    let mut case = runner(Backend::Host);
    let gate = add_job(&mut case, "g", &format!("touch $state/broken-$gpu; {FAULT_IF_BROKEN}"));
    gate["xfail"] = json!({ "exit": "known" });
    case.run("").exits(1).says("it breaks the GPUs");
}

#[test]
fn a_missing_gpu_rejects_no_canary() {
    let mut case = runner(Backend::Host);
    let script = "[ ! -e bad ] || { echo bad: No HIP GPUs are available; exit 1; }";
    add_job(&mut case, "g", script)["canaries"] = json!({ "bad": "x" });
    case.run("").exits(3);
}
