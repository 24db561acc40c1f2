//! `probegate doctor`, which reports a part of the runner as ok only if it could check it.

use crate::support::{MI210, Place, Project};

#[track_caller]
fn finds(project: &Project, code: i32, wanted: &[(&str, &str)]) {
    let report = project.probegate("doctor --gpus 0 --format json").exits(code).json();
    for (id, status) in wanted {
        let finding =
            report["checks"].as_array().unwrap().iter().find(|finding| finding["id"] == *id);
        assert_eq!(
            finding.map(|finding| &finding["status"]),
            Some(&(*status).into()),
            "{id} in {report:#}"
        );
    }
}

fn runner() -> Project {
    Project::on(Place::Docker, "probes: { p: { run: [x] } }")
}

#[test]
#[ignore = "needs Docker"]
fn what_doctor_cannot_check_on_a_healthy_runner_is_unknown() {
    let project = runner();

    let fine =
        ["engine", "devices", "assignment", "arch", "disk.work", "override"].map(|id| (id, "ok"));
    finds(&project, 0, &[&fine[..], &[("vram", "unknown"), ("driver.t", "unknown")]].concat());
    project.probegate("doctor --strict").exits(4).says("unknown vram");
}

#[test]
#[ignore = "needs Docker"]
fn vram_in_use_and_a_driver_too_old_for_the_target_fail() {
    let project = runner();
    let sys = "../aside/sysroot/sys";
    project.write(format!("{sys}/class/drm/renderD128/device/mem_info_vram_total"), "1000\n");
    for (used, module, code, status) in [("3", "6.16.6", 0, "ok"), ("940", "6.10.5", 3, "fail")] {
        project.write(format!("{sys}/class/drm/renderD128/device/mem_info_vram_used"), used);
        project.write(format!("{sys}/module/amdgpu/version"), module);
        finds(&project, code, &[("vram", status), ("driver.t", status)]);
    }
    project.set_key("targets/t/rocm", "6.4");
    finds(&project, 3, &[("driver.t", "ok")]);
}

#[test]
#[ignore = "needs Docker"]
fn a_harmful_variable_fails_its_own_check() {
    for (name, value, id) in [
        ("HSA_OVERRIDE_GFX_VERSION", "9.4.2", "override"),
        ("DOCKER_HOST", "unix:///nowhere", "engine"),
        ("HIP_VISIBLE_DEVICES", "", "assignment"),
    ] {
        let mut project = runner();
        project.set(name, value);
        finds(&project, 3, &[(id, "fail")]);
    }
}

#[test]
#[ignore = "needs Docker"]
fn wrong_or_missing_devices_fail() {
    let project = runner();
    project.machine(&MI210);
    project.sh("chmod 600 ../aside/sysroot/dev/kfd");
    finds(&project, 3, &[("arch", "fail"), ("devices", "fail")]);
    project.sh("rm ../aside/sysroot/dev/kfd");
    finds(&project, 3, &[("devices", "fail"), ("arch", "unknown")]);
}

#[test]
#[ignore = "needs Docker"]
fn a_device_that_a_target_needs_and_the_runner_lacks_fails() {
    for (device, code) in [("/dev/null:/dev/other", 0), ("/dev/no-such-infiniband", 3)] {
        let keys = format!("container: {{ devices: ['{device}'] }}");
        let gate = "gates: { g: { run: ['true'], unproven: why } }";
        let project = Project::with_target(Place::Docker, &keys, gate);
        project.probegate("doctor").exits(code).says("devices.t");
        project.run("").exits(code);
    }
}
