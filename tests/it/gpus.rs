//! Only my GPUs: assignment, what a job sees, and sharing.

use crate::support::{Place, Project, has, wait_for};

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
            project.edit("probegate.yaml", "gfx942", "gfx90a");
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

#[test]
fn limits_narrow_and_never_widen() {
    let rocr = "ROCR_VISIBLE_DEVICES";
    let hip = "HIP_VISIBLE_DEVICES";
    let cuda = "CUDA_VISIBLE_DEVICES";
    let buildkite = "BUILDKITE_AGENT_META_DATA_RENDER_DEVICES";
    let ours = |settings: &[(&str, &str)], flags: &str| assigned(|_| {}, settings, flags);
    // HIP reads CUDA's mask only when its own is unset or empty.
    assert_eq!(ours(&[(hip, "2"), (cuda, "")], "").unwrap(), "130");
    assert_eq!(ours(&[(hip, "2"), (cuda, "3")], "").unwrap(), "130");
    assert_eq!(ours(&[(hip, ""), (cuda, "3")], "").unwrap(), "131");
    assert_eq!(ours(&[], "--gpus 1,renderD131").unwrap(), "129 131");
    assert_eq!(ours(&[(rocr, "5,2,7"), (hip, "0,2")], "").unwrap(), "133 135");
    assert_eq!(ours(&[(rocr, "4,5"), (cuda, "1")], "").unwrap(), "133");
    assert_eq!(ours(&[(hip, "3,-1,4")], "").unwrap(), "131");
    assert_eq!(
        ours(&[(buildkite, "--device /dev/dri/renderD130 --device=/dev/dri/renderD140")], "")
            .unwrap(),
        "130 140"
    );
    assert_eq!(
        ours(
            &[
                (DEVICES, "--device /dev/dri/renderD129 --device /dev/dri/renderD130\n"),
                (rocr, "2,3")
            ],
            ""
        )
        .unwrap(),
        "130"
    );
    // The same masks, in the file and loaded from it, are applied once.
    let file = "ROCR_VISIBLE_DEVICES=2,3\r\nHIP_VISIBLE_DEVICES=\"1\"\n";
    assert_eq!(ours(&[(SETTINGS, file)], "").unwrap(), "131");
    assert_eq!(ours(&[(SETTINGS, file), (rocr, "2,3"), (hip, "1")], "").unwrap(), "131");

    has(&ours(&[(rocr, "1"), (cuda, "1")], "").unwrap_err(), "Masks stack");
    for empty in [(rocr, ""), (hip, "-1"), (rocr, "99"), (DEVICES, "\n"), (buildkite, "")] {
        has(&ours(&[empty], "").unwrap_err(), "no GPU is assigned");
    }
    has(
        &ours(&[(rocr, "0,1")], "--gpus 1,2").unwrap_err(),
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
fn a_host_job_gets_one_mask_counted_among_the_nodes_that_are_there() {
    let mut project = Project::on(Place::Host, SHOW);
    project.set("HIP_VISIBLE_DEVICES", "1");
    project.set("ROCR_VISIBLE_DEVICES", "2,4");
    project.sh("rm ../aside/sysroot/dev/dri/renderD128");
    project.run("").exits(0);
    assert_eq!(
        (
            project.read("out/t/g/stdout.log"),
            &project.json("out/t/g/job.json")["gpus"][0]["render"]
        ),
        ("4//\n".into(), &"renderD133".into())
    );
    project.edit("probegate.yaml", "gpu: { count: 1 }, ", "");
    project.run("").exits(0);
    assert_eq!(project.read("out/t/g/stdout.log"), "-1//\n");
}

#[test]
#[ignore = "needs Docker"]
fn a_container_gets_only_its_own_nodes_their_groups_and_no_mask() {
    let show = "[sh, -c, 'ls /dev/kfd /dev/dri/* | xargs; id -G; env | grep -c VISIBLE; true']";
    let jobs = format!(
        "gates: {{ two: {{ run: {show}, gpu: {{ count: 2 }}, unproven: why }}, none: {{ run: {show}, unproven: why }} }}"
    );
    let mut project = Project::with_target(Place::Docker, "container: { user: '5:5' }", &jobs);
    project.write(
        "Dockerfile",
        format!("FROM {}\nENV HIP_VISIBLE_DEVICES=7\n", *crate::support::images::ROCM),
    );
    project.edit(
        "probegate.yaml",
        &format!("image: '{}'", *crate::support::images::ROCM),
        "build: {}",
    );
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
    let project = Project::with_target(place, "KEYS", &format!("gates:\n{gates}"));
    let folder = project.aside.join("meet").display().to_string();
    let mounts = if place == Place::Docker {
        format!(", container: {{ mounts: ['{folder}:{folder}'] }}")
    } else {
        String::new()
    };
    project.edit("probegate.yaml", "KEYS", &format!("env: {{ D: '{folder}' }}{mounts}"));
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
        sharing(place, 3, "mkdir $D/alone; sleep 0.3; rmdir $D/alone").run("--parallel 1").exits(0);
    }
}

#[test]
fn two_runs_keep_off_the_same_gpu_and_the_wait_is_visible_and_bounded() {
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
