//! Which GPUs a run is assigned, which of them a job sees, and how runs share them.

use serde_json::json;

use crate::support::images::ROCM;
use crate::support::{MI300X, Place, Project, has, lacks, wait_for};

const SHOW: &str = "gates: { g: { run: [sh, -c, 'echo $ROCR_VISIBLE_DEVICES/${HIP_VISIBLE_DEVICES-}/${CUDA_VISIBLE_DEVICES-}'], gpu: { count: 1 }, unproven: why } }";
const DEVICES: &str = "../aside/sysroot/etc/podinfo/gha-render-devices";
const SETTINGS: &str = "../aside/sysroot/etc/podinfo/gha-gpu-isolation-settings";

/// The render minors that a run is assigned, or its error. Each setting is a variable or a pod file.
fn assigned(
    machine: impl Fn(&Project),
    settings: &[(&str, &str)],
    flags: &str,
) -> Result<String, String> {
    let mut project = Project::on(Place::Host, SHOW);
    machine(&project);
    for (name, value) in settings {
        if name.contains('/') { project.write(name, value) } else { project.set(name, value) }
    }
    let run = project.run(flags);
    if run.code != Some(0) {
        return Err(run.exits(3).has("t/g/exit", "error runner", "blocked by setup/gpu").said());
    }
    let record = project.json("out/t/setup/job.json");
    let minors =
        record["gpus"].as_array().unwrap().iter().map(|gpu| &gpu["render"].as_str().unwrap()[7..]);
    Ok(minors.collect::<Vec<_>>().join(" "))
}

fn real(dump: &str) -> impl Fn(&Project) {
    move |project| {
        project.real_machine(dump);
        if dump == "kfd-mi210" {
            project.set_key("gpu/arch", "gfx90a");
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_every_gpu_of_each_real_host_is_found() {
    for (dump, count) in [("kfd-mi300x-cpx", 63), ("kfd-mi308-partitioned", 32), ("kfd-mi210", 8)] {
        assert_eq!(assigned(real(dump), &[], "").unwrap().split(' ').count(), count);
    }
    assert_eq!(assigned(real("kfd-mi308-partitioned"), &[], "--gpus 3,4").unwrap(), "131 136");
}

const ROCR: &str = "ROCR_VISIBLE_DEVICES";

const HIP: &str = "HIP_VISIBLE_DEVICES";

const CUDA: &str = "CUDA_VISIBLE_DEVICES";

const BUILDKITE: &str = "BUILDKITE_AGENT_META_DATA_RENDER_DEVICES";

fn ours(settings: &[(&str, &str)], flags: &str) -> Result<String, String> {
    assigned(|_| {}, settings, flags)
}

#[test]
fn hip_reads_cudas_mask_only_if_its_own_is_unset_or_empty() {
    assert_eq!(ours(&[(HIP, "2"), (CUDA, "")], "").unwrap(), "130");
    assert_eq!(ours(&[(HIP, "2"), (CUDA, "3")], "").unwrap(), "130");
    assert_eq!(ours(&[(HIP, ""), (CUDA, "3")], "").unwrap(), "131");
}

#[test]
fn the_gpus_flag_takes_indexes_and_node_names() {
    assert_eq!(ours(&[], "--gpus 1,renderD131").unwrap(), "129 131");
}

#[test]
fn hips_mask_counts_within_rocrs() {
    assert_eq!(ours(&[(ROCR, "5,2,7"), (HIP, "0,2")], "").unwrap(), "133 135");
    assert_eq!(ours(&[(ROCR, "4,5"), (CUDA, "1")], "").unwrap(), "133");
}

#[test]
fn a_mask_ends_at_its_first_invalid_index() {
    assert_eq!(ours(&[(HIP, "3,-1,4")], "").unwrap(), "131");
}

#[test]
fn buildkites_list_of_devices_is_followed() {
    assert_eq!(
        ours(&[(BUILDKITE, "--device /dev/dri/renderD130 --device=/dev/dri/renderD140")], "")
            .unwrap(),
        "130 140"
    );
}

#[test]
fn a_pods_devices_and_a_mask_both_narrow_the_assignment() {
    assert_eq!(
        ours(
            &[
                (DEVICES, "--device /dev/dri/renderD129 --device /dev/dri/renderD130\n"),
                (ROCR, "2,3")
            ],
            ""
        )
        .unwrap(),
        "130"
    );
}

#[test]
fn masks_that_are_in_a_pods_file_and_loaded_from_it_apply_once() {
    let file = "ROCR_VISIBLE_DEVICES=2,3\r\nHIP_VISIBLE_DEVICES=\"1\"\n";
    assert_eq!(ours(&[(SETTINGS, file)], "").unwrap(), "131");
    assert_eq!(ours(&[(SETTINGS, file), (ROCR, "2,3"), (HIP, "1")], "").unwrap(), "131");
}

#[test]
fn limits_that_leave_no_gpu_are_an_error() {
    has(&ours(&[(ROCR, "1"), (CUDA, "1")], "").unwrap_err(), "Masks stack");
    for empty in [(ROCR, ""), (HIP, "-1"), (ROCR, "99"), (DEVICES, "\n"), (BUILDKITE, "")] {
        has(&ours(&[empty], "").unwrap_err(), "no GPU is assigned");
    }
}

#[test]
fn the_gpus_flag_cannot_widen_the_assignment() {
    has(
        &ours(&[(ROCR, "0,1")], "--gpus 1,2").unwrap_err(),
        "--gpus names renderD130, but by ROCR_VISIBLE_DEVICES=0,1",
    );
    has(&ours(&[], "--gpus 63").unwrap_err(), "not here");
}

#[test]
fn a_uuid_names_one_gpu_or_is_an_error() {
    let second_card = format!("GPU-{:016x}", 0x1001);
    assert_eq!(
        assigned(|it| it.machine(&[("gfx942", 1); 3]), &[], &format!("--gpus {second_card}"))
            .unwrap(),
        "129"
    );
    has(&assigned(|_| {}, &[], &format!("--gpus {second_card}")).unwrap_err(), "is ambiguous");
    has(
        &assigned(|_| {}, &[("ROCR_VISIBLE_DEVICES", &second_card)], "").unwrap_err(),
        "is ambiguous",
    );
}

#[test]
fn a_host_job_gets_masks_counted_among_the_nodes_that_are_there() {
    let mut project = Project::on(Place::Host, SHOW);
    project.set("HIP_VISIBLE_DEVICES", "1");
    project.set("ROCR_VISIBLE_DEVICES", "2,4");
    project.sh("rm ../aside/sysroot/dev/dri/renderD128");
    project.run("").exits(0);
    assert_eq!(project.read("out/t/g/stdout.log"), "4/0/\n");
    assert_eq!(project.json("out/t/g/job.json")["gpus"][0]["render"], "renderD133");
    project.remove_key("gates/g/gpu");
    project.run("").exits(0);
    assert_eq!(project.read("out/t/g/stdout.log"), "-1/-1/\n");
}

#[test]
fn hips_mask_counts_a_jobs_gpus_unless_the_suite_picks_among_them() {
    for (name, seen) in [("OTHER", "2,4/0,1/\n"), (HIP, "2,4/1/\n"), (CUDA, "2,4/1/1\n")] {
        let project = Project::on(Place::Host, SHOW);
        project.set_key("gates/g/gpu/count", 2);
        project.set_key(&format!("gates/g/env/{name}"), "1");
        project.run("--gpus 2,4").exits(0);
        assert_eq!(project.read("out/t/g/stdout.log"), seen);
    }
}

#[test]
fn a_run_says_when_its_driver_does_not_support_a_targets_rocm() {
    let project = Project::on(Place::Host, SHOW);
    for (module, is_outside) in [("6.10.5", true), ("6.16.13", false)] {
        project.write("../aside/sysroot/sys/module/amdgpu/version", module);
        let said = project.run("").exits(0).said();
        assert_eq!(said.contains("ROCm 7.2 is outside the window"), is_outside, "{said}");
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_container_gets_only_its_own_nodes_their_groups_and_no_mask() {
    let show = "[sh, -c, 'ls /dev/kfd /dev/dri/* | xargs; id -G; env | grep -c VISIBLE; true']";
    let jobs = format!(
        "gates: {{ two: {{ run: {show}, gpu: {{ count: 2 }}, unproven: why }}, none: {{ run: {show}, unproven: why }} }}"
    );
    let mut project = Project::with_target(Place::Docker, "container: { user: '5:5' }", &jobs);
    project.write("Dockerfile", format!("FROM {}\nENV HIP_VISIBLE_DEVICES=7\n", *ROCM));
    project.build_the_image(json!({}));
    project.set("ROCR_VISIBLE_DEVICES", "9,4");
    project.run("").exits(0);
    assert_eq!(
        project.read("out/t/two/stdout.log"),
        "/dev/dri/renderD132 /dev/dri/renderD137 /dev/kfd\n5 992 993\n0\n"
    );
    assert_eq!(project.read("out/t/none/stdout.log"), "\n5\n0\n");
}

/// Gates that run `script` with `$D` a folder that they share, each on one GPU.
fn sharing(place: Place, count: usize, script: &str) -> Project {
    let gates: String = (0..count)
        .map(|n| {
            format!("  g{n}: {{ run: [sh, job, '{n}'], gpu: {{}}, timeout: 60s, unproven: why }}\n")
        })
        .collect();
    let project = Project::on(place, &format!("gates:\n{gates}"));
    let folder = project.aside.join("meet").display().to_string();
    project.set_key("targets/t/env/D", folder.as_str());
    if place == Place::Docker {
        project.set_key("targets/t/container/mounts", json!([format!("{folder}:{folder}")]));
    }
    project
        .write("job", format!("set -e; gpu=${{ROCR_VISIBLE_DEVICES:-$(ls /dev/dri)}}\n{script}\n"));
    std::fs::create_dir(folder).unwrap();
    project
}

#[test]
#[ignore = "needs Docker"]
fn jobs_run_at_once_on_gpus_of_their_own_and_reports_keep_the_plans_order() {
    // None can end until three have begun, and none can begin on a GPU that is taken.
    let script = "mkdir $D/$gpu; touch $D/began$1; until [ $(ls $D/began* | wc -l) -ge 3 ]; do sleep 0.05; done; sleep 0.$((7 - $1)); rmdir $D/$gpu";
    for place in [Place::Host, Place::Docker] {
        let run = sharing(place, 7, script).run("--gpus 0,1,2").exits(0);
        let order: Vec<_> = run
            .checks()
            .iter()
            .filter_map(|check| check["id"].as_str()?.strip_suffix("/exit"))
            .collect();
        assert_eq!(order, ["t/g0", "t/g1", "t/g2", "t/g3", "t/g4", "t/g5", "t/g6"]);
    }
}

#[test]
#[ignore = "needs Docker"]
fn parallel_1_runs_one_job_at_a_time() {
    for place in [Place::Host, Place::Docker] {
        sharing(place, 3, "mkdir $D/alone; sleep 0.3; rmdir $D/alone").run("--parallel 1").exits(0);
    }
}

#[test]
fn a_run_keeps_off_a_gpu_until_another_run_has_finished_with_it() {
    let project = sharing(
        Place::Host,
        1,
        "mkdir $D/$gpu; while [ -e $D/hold$gpu ]; do sleep 0.05; done; rmdir $D/$gpu",
    );
    project.write("../aside/meet/hold0", "");
    let holder = project.spawn("run --gpus 0 --out first");
    wait_for("the first run's job", || project.aside.join("meet/0").exists());
    project.run("--gpus 0 --gpu-wait 1s").exits(3).says("waiting up to 1s for 1 gfx942").has(
        "t/g0/exit",
        "error runner",
        "waited 1s",
    );
    project.run("--gpus 0,1").exits(0);
    assert_eq!(project.json("out/t/g0/job.json")["gpus"][0]["index"], 1);

    let mut waiter = project.spawn("run --gpus 0 --out second");
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(waiter.stdout.take().unwrap()));
    assert!(lines.any(|line| line.unwrap().contains("waiting up to 30m")));
    project.sh("rm ../aside/meet/hold0");
    project.finish(holder, "first").exits(0);
    project.finish(waiter, "second").exits(0);
}

#[test]
fn no_gpu_is_red_and_never_skipped() {
    let project = Project::built_in();
    std::fs::create_dir(project.sysroot()).unwrap();
    let run = project.run("--only '*/matmul'").exits(3).has(
        "rocm-7.2/setup/gpu",
        "error runner",
        "no AMD GPU is here",
    );
    assert_eq!(run.red().len(), run.checks().len());
}

#[test]
fn a_privileged_job_is_limited_to_its_own_gpus() {
    let gates = "gates: { gpu: { run: [x], gpu: { count: 1 }, unproven: why }, cpu: { run: [x], unproven: why } }";
    let project = Project::plain_with_target("image: any, container: { privileged: true }", gates);
    project.set_key("gpu/arch", "gfx942");
    project.machine(&MI300X);
    // The container sees this GPU though we do not, so our second is its third.
    project.sh("rm ../aside/sysroot/dev/dri/renderD128");
    project
        .probegate("plan --gpus 1 --only t/gpu")
        .exits(0)
        .says("--env ROCR_VISIBLE_DEVICES=2 --env HIP_VISIBLE_DEVICES=0 ");
    project.probegate("plan --only t/cpu").exits(0).says("--env ROCR_VISIBLE_DEVICES=-1 ");
}

const OPTIONAL_GPUS: &str = "gates:
  one: { run: ['true'], gpu: { count: 1 }, unproven: why }
  two: { run: ['false'], gpu: { count: 2, optional: true }, unproven: why }";

#[test]
fn optional_gpus_skip_a_job_on_a_small_runner_and_every_report_says_so() {
    let project = Project::on(Place::Host, OPTIONAL_GPUS);
    project.run("--gpus 0,1").exits(1).has("t/two/exit", "fail workload", "");
    let reason = "it needs 2 gfx942 GPUs, and this run has 1";
    let ran = project.run("--gpus 0").exits(0).has("t/two/exit", "skip", reason);
    assert_eq!(project.run_to("again", "replay out").verdicts(), ran.verdicts());
    for report in ["junit.xml", "summary.md", "report.html"] {
        has(&project.read(&format!("out/{report}")), &format!("two: {reason}"));
    }
    lacks(&project.probegate("doctor --gpus 0").stdout, "FAIL    arch");
}

#[test]
fn optional_gpus_do_not_excuse_a_runner_with_none() {
    let project = Project::on(Place::Host, OPTIONAL_GPUS);
    project.machine(&[]);
    project.run("--only t/two").exits(3);
}

#[test]
fn one_gpu_cannot_be_optional() {
    let project = Project::on(Place::Host, OPTIONAL_GPUS);
    project.set_key("gates/two/gpu/count", 1);
    project.run("").exits(2).says("`optional` needs a `count` of 2");
}
