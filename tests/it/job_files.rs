//! A job's `workdir`, and the files that `artifacts` and `expect.files` collect from it.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Place, Project, has};

in_both_places!(
    artifacts_are_collected_however_the_job_ends,
    a_glob_in_files_counts_only_what_the_job_wrote,
    a_job_starts_in_its_workdir,
);

fn artifacts_are_collected_however_the_job_ends(place: Place) {
    let project = Project::from_folder(place, "artifacts");
    project.set_key("targets/t/prepare/run", json!(["sh", "-c", "echo wheel >a.whl"]));
    assert_eq!(project.run("").exits(1).red(), ["t/slow/exit"]);
    for job in ["p", "slow"] {
        let files = project.dir.join(format!("out/t/{job}/files"));
        assert_eq!(
            project.sh(&format!("cd out/t/{job}/files; find . -type f | sort | xargs")),
            "./a.whl ./logs/deep/x.bin"
        );
        assert_eq!(std::fs::read(files.join("logs/deep/x.bin")).unwrap(), b"a\xff\0\r\n");
        assert_eq!(
            files.join("logs/deep/x.bin").metadata().unwrap().permissions().mode() & 0o777,
            0o750
        );
        has(&project.read("out/report.html"), "a.whl\">files");
    }
}

fn a_glob_in_files_counts_only_what_the_job_wrote(place: Place) {
    let gate =
        |run: &str| format!("{{ run: [sh, -c, '{run}'], expect: {{ files: ['dist/*.whl'] }} }}");
    let jobs = format!(
        "gates: {{ good: {}, idle: {}, empty: {} }}",
        gate("echo x >dist/b.whl"),
        gate("true"),
        gate("touch dist/c.whl")
    );
    let project = Project::on(place, &jobs);
    project.write("dist/committed.whl", "stale");
    let run = project.run("").exits(1).has("t/good/files", "pass", "the job wrote dist/b.whl");
    let run = run.has("t/idle/files", "fail workload", "no file that matches");
    assert_eq!(
        run.has("t/empty/files", "fail workload", "dist/c.whl to contain something").red().len(),
        2
    );
}

fn a_job_starts_in_its_workdir(place: Place) {
    let project = Project::on(
        place,
        "probes:
  p: { workdir: sub dir, run: [cat, here], env: { CAPTURE: matmul } }
gates:
  g:
    workdir: sub dir
    run: [sh, -c, 'cp here a; cp here ../b; ! ls *.bad']
    expect: { files: [a, b] }
    canaries: { sub dir/x.bad: x }
  lost: { workdir: absent, run: ['true'], unproven: why, xfail: { exit: it cannot excuse this } }",
    );
    project.write("sub dir/here", "x");
    let run = project.run("").exits(1).says("the workdir absent is not among");
    assert_eq!(run.red(), ["t/lost/exit"]);
    project.write("../by-hand.sh", project.probegate("repro out t/p --print").exits(0).stdout);
    assert!(project.program("sh").arg("../by-hand.sh").output().unwrap().status.success());
}
