//! `prepare`, caches, artifacts and `workdir`, in containers and on the host.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Place, Project, has, lacks};

/// Declares a test for each place.
macro_rules! in_both_places {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            fn on_the_host() {
                super::$test(super::Place::Host);
            }

            #[test]
            #[ignore = "needs Docker"]
            fn in_a_container() {
                super::$test(super::Place::Docker);
            }
        }
    )*};
}

in_both_places!(
    every_job_starts_from_what_prepare_left,
    a_failed_prepare_blocks_its_target,
    no_secret_is_kept_from_prepare,
    a_gate_cannot_hide_a_change_behind_prepare,
    artifacts_come_back_however_the_job_ends,
    a_glob_in_files_counts_only_what_the_job_wrote,
    a_job_starts_in_its_workdir
);

const INSTALL: &str = "prepare: { run: [sh, -ec, 'echo $RANDOM$$ >built; rm -r old; echo \"cat $PWD/lib\" >$HOME/installed; \
                       ln -s $PWD/lib link'], env: { ONLY_HERE: x } }";

fn every_job_starts_from_what_prepare_left(place: Place) {
    let project = Project::with_target(
        place,
        INSTALL,
        "probes: { p: { run: [cat, built], env: { CAPTURE: matmul } } }\ngates:\n  \
         g: { matrix: { n: [1, 2] }, run: [sh, -ec, 'cat built; echo spoiled >built; test ! -e old -a -z \"$ONLY_HERE\"'], unproven: why }\n  \
         installed: { run: [sh, -c, '! sh $HOME/installed | grep bad && ! grep bad link'], canaries: { lib: 'bad lib' } }",
    );
    project.write("old/file", "");
    project.write("lib", "good");
    let child = project.spawn("run --parallel 1 --out ../out");
    let pid = child.id();
    let run = project.finish(child, "../out").exits(0).has("t/setup/prepare", "pass", "exited 0");
    let run = run.says("`prepare` changed or deleted source files, and jobs get them so: old/file");
    let built = project.read("../out/t/p/stdout.log");
    assert!(
        ["g+1", "g+2"]
            .iter()
            .all(|job| project.read(&format!("../out/t/{job}/stdout.log")) == built)
    );
    assert_eq!(project.sh("ls | xargs"), "lib old probegate.yaml");
    assert_eq!(project.run_to("../again", "replay ../out").verdicts(), run.verdicts());

    project.run_to("../repro", "repro ../out t/installed --yes").exits(0).has(
        "t/setup/prepare",
        "pass",
        "",
    );
    project.write("../by-hand.sh", project.probegate("repro ../out t/g+1 --print").exits(0).stdout);
    let by_hand = project.program("sh").arg("../by-hand.sh").output().unwrap();
    assert!(by_hand.status.success(), "{by_hand:?}");
    if place == Place::Docker {
        assert_eq!(project.volumes_and_images(pid), 0);
    }

    project.write("../other.yaml", project.read("probegate.yaml").replace("rm -r old", "true"));
    let other = project.run_to("../again", "replay ../out --suite ../other.yaml").exits(4);
    other.has("t/g+1/exit", "error unproved", "prepare differed");
}

fn a_failed_prepare_blocks_its_target(place: Place) {
    let jobs = "gates: { g: { matrix: { n: [1, 2, 3] }, run: ['true'], unproven: why } }";
    let project = Project::with_target(
        place,
        "prepare: { run: [sh, -c, 'echo no such $0 >&2; exit 3', wheel], timeout: 2s }",
        jobs,
    );
    let run = project.run("").exits(1).has("t/setup/prepare", "fail workload", "saw exit 3");
    let run =
        run.has("t/g+2/exit", "error workload", "blocked by setup/prepare").says("| no such wheel");
    has(&run.junit, "no such wheel");
    project.edit("probegate.yaml", "exit 3", "sleep 60");
    project.run("").exits(1).has("t/setup/prepare", "fail workload", "within 2s, saw a timeout");
}

fn no_secret_is_kept_from_prepare(place: Place) {
    let prepare = "prepare: { run: [sh, -c, 'echo $TOKEN; test -n \"$TOKEN\"'], env: { TOKEN: { from_env: CI_TOKEN } } }";
    let look = "gates: { g: { run: [sh, -c, 'test -z \"$TOKEN\" && ! ls /probegate/variables'], unproven: why } }";
    let mut project = Project::with_target(place, prepare, look);
    project.set("CI_TOKEN", "it's a s3cret");
    project.run("--follow").exits(0).says("t/setup prepare | ***");
    let suite = project.read("probegate.yaml");
    for file in ["kept", "$HOME/.netrc"] {
        project.write(
            "probegate.yaml",
            suite.replace("echo $TOKEN;", &format!("echo $TOKEN >{file};")),
        );
        let run = project.run("").exits(1).has(
            "t/setup/prepare",
            "error workload",
            "left a secret in a file",
        );
        lacks(&run.has("t/g/exit", "error workload", "blocked by setup/prepare").said(), "s3cret");
    }
}

fn a_gate_cannot_hide_a_change_behind_prepare(place: Place) {
    let jobs = "gates: { g: { run: [sh, -c, 'echo fixed >src/a.py; rm made'], expect: { files: [report] } } }";
    let project = Project::with_target(
        place,
        "prepare: { run: [sh, -c, 'echo x | tee made report src/new'] }",
        jobs,
    );
    project.write("src/a.py", "broken");
    let run = project.run("").exits(1).has("t/g/unchanged", "fail workload", "deleted src/a.py;");
    run.has("t/g/files", "fail workload", "did not write it");
}

fn artifacts_come_back_however_the_job_ends(place: Place) {
    let write = r"mkdir -p logs/deep; printf a\\377\\0\\r\\n >logs/deep/x.bin; chmod 750 logs/deep/x.bin; echo >no.txt";
    let keep = "artifacts: [logs/, '*.whl', none/*]";
    let jobs = format!(
        "probes: {{ p: {{ run: [sh, -c, '{write}'], env: {{ CAPTURE: matmul }}, {keep} }} }}\n\
         gates: {{ slow: {{ run: [sh, -c, 'trap \"\" TERM; {write}; sleep 60'], timeout: 2s, unproven: why, {keep} }} }}"
    );
    let project =
        Project::with_target(place, "prepare: { run: [sh, -c, 'echo wheel >a.whl'] }", &jobs);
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
    assert_eq!(run.has("t/empty/files", "fail workload", "dist/c.whl to hold").red().len(), 2);
}

fn a_job_starts_in_its_workdir(place: Place) {
    let project = Project::on(
        place,
        "probes: { p: { workdir: sub dir, run: [cat, here], env: { CAPTURE: matmul } } }\ngates:\n  \
         g: { workdir: sub dir, run: [sh, -c, 'cp here a; cp here ../b; ! ls *.bad'], expect: { files: [a, b] }, canaries: { sub dir/x.bad: x } }\n  \
         lost: { workdir: absent, run: ['true'], unproven: why, xfail: { exit: it cannot excuse this } }",
    );
    project.write("sub dir/here", "x");
    let run = project.run("").exits(1).says("the workdir absent is not among");
    assert_eq!(run.red(), ["t/lost/exit"]);
    project.write("../by-hand.sh", project.probegate("repro out t/p --print").exits(0).stdout);
    assert!(project.program("sh").arg("../by-hand.sh").output().unwrap().status.success());
}

#[test]
#[ignore = "needs Docker"]
fn prepare_runs_on_the_image_that_the_command_line_names_and_as_its_user() {
    let project = Project::plain(
        "gates: { g: { run: [cat, /tmp/made, built], expect: { output: { matches: ['1234'] } } } }",
    );
    let target = "image: unused, container: { user: '1234' }, prepare: { run: [sh, -c, 'id -u | tee /tmp/made built'] }";
    project.edit("probegate.yaml", "host: true", target);
    project.run(&format!("--image {}", *crate::support::images::ROCM)).exits(0);
}

#[test]
#[ignore = "needs Docker"]
fn a_cache_outlives_the_run_and_belongs_to_one_suite_and_target() {
    for (place, folder, user) in
        [(Place::Docker, "/cache", "container: { user: '1234' },"), (Place::Host, "~/.cache/x", "")]
    {
        let count = format!(
            "for c in {folder} build/cc; do mkdir -p $c; echo >>$c/n; wc -l <$c/n; done | xargs"
        );
        let jobs = format!("gates: {{ g: {{ run: [sh, -c, '{count}'], unproven: why }} }}");
        let keys = format!("{user} caches: {{ pip: '{folder}', cc: build/cc }}");
        let [mut project, mut other] = [(); 2].map(|()| Project::with_target(place, &keys, &jobs));
        let home = project.aside.join("caches").display().to_string();
        [&mut project, &mut other].into_iter().for_each(|own| own.set("XDG_CACHE_HOME", &home));
        if place == Place::Docker {
            let user = project.run_as_new_user();
            other.run_as(user);
        }
        let counts = |project: &Project, flags: &str| {
            let said = project.run(flags).exits(0).said();
            (project.sh("cat out/t/g/stdout.log"), said.contains("caches: t may use"))
        };
        assert_eq!(counts(&project, ""), ("1 1".into(), true));
        assert_eq!(counts(&project, "").0, "2 2");
        assert_eq!(counts(&other, "").0, "1 1");
        if place == Place::Host {
            assert_eq!(counts(&project, "--no-cache"), ("1 1".into(), false));
        }
        project.probegate("clean --caches --dry-run").says("would remove the cache");
        assert_eq!(counts(&project, "").0, "3 3");
        project.probegate("clean --caches").says("removed the cache");
        assert_eq!(counts(&project, "").0, "1 1");
        project.probegate("clean --caches");
    }
}

#[test]
fn a_cache_in_a_place_that_cannot_hold_one_is_refused() {
    for (target, problem) in [
        ("host: true, caches: { a: /root/.cache }", "on a host target"),
        ("image: i, caches: { a: ~/.cache }", "in full"),
        ("image: i, caches: { a: /workspace }", "a folder of its own"),
        ("image: i, caches: { a: ../x }", "a folder of its own"),
        ("image: i, caches: { a: /m/x }, container: { mounts: ['/tmp:/m'] }", "overlaps a mount"),
        ("image: i, caches: { a: cc }", "we write nothing through a mount"),
    ] {
        let project = Project::plain("gates: { g: { run: [x], canaries: { cc/x: x } } }");
        project.edit("probegate.yaml", "host: true", target);
        project.run("").exits(2).says(problem);
    }
}
