//! A target's `caches`: whose they are, how long they last, and where they can be.

use crate::support::{Place, Project, lacks, utf8};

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
        let mut project = Project::with_target(place, &keys, &jobs);
        let mut other = Project::with_target(place, &keys, &jobs);
        other.set("XDG_CACHE_HOME", utf8(&project.aside.join("caches")));
        if place == Place::Host {
            project.set("PROBEGATE_RUNTIME", "host");
        }
        let counts = |project: &Project| {
            project.run("").exits(0).says("caches: t may use");
            project.sh("cat out/t/g/stdout.log")
        };
        assert_eq!(counts(&project), "1 1");
        assert_eq!(counts(&project), "2 2");
        assert_eq!(counts(&other), "1 1");
        if place == Place::Host {
            lacks(&project.run("--no-cache").exits(0).said(), "caches: t may use");
            assert_eq!(project.sh("cat out/t/g/stdout.log"), "1 1");
        }
        project.probegate("clean --caches --dry-run").says("would remove the state of t in");
        assert_eq!(counts(&project), "3 3");
        project.probegate("clean --caches").says("removed the state of t in");
        assert_eq!(counts(&project), "1 1");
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
        let project =
            Project::plain_with_target(target, "gates: { g: { run: [x], canaries: { cc/x: x } } }");
        project.run("").exits(2).says(problem);
    }
}

#[test]
fn a_cache_that_would_hide_a_source_file_is_refused() {
    let gate = "gates: { g: { run: ['true'], unproven: why } }";
    let project = Project::with_target(Place::Host, "caches: { jit: kernels }", gate);
    project.write("kernels/.gitkeep", "");
    project.run("").exits(0);
    project.write("kernels/gemm.hip", "");
    project.run("").exits(2).says("would hide the source file kernels/gemm.hip");
    project.write(".gitignore", "kernels/");
    project.run("").exits(0);
}

#[test]
fn a_host_job_finds_no_cache_through_the_runners_variables() {
    let gate = "gates: { g: { run: [sh, -c, 'test -z \"$XDG_CACHE_HOME\"'], unproven: why } }";
    Project::on(Place::Host, gate).run("").exits(0);
}

#[test]
fn a_state_that_is_kept_in_the_checkout_is_not_source() {
    let gate = "gates: { g: { run: [find, ., -type, f], unproven: why } }";
    let mut project = Project::on(Place::Host, gate);
    project.set("XDG_CACHE_HOME", &format!("{}/.ci-cache", project.dir.display()));
    for _ in 0..2 {
        project.run("").exits(0);
        assert_eq!(project.read("out/t/g/stdout.log"), "./probegate.yaml\n");
    }
}

#[test]
fn with_nowhere_to_keep_its_state_a_run_starts_from_nothing() {
    let gate = "gates: { g: { run: [mkdir, build/new], unproven: why } }";
    let mut project = Project::with_target(Place::Host, "caches: { build: build }", gate);
    project.set("XDG_CACHE_HOME", "/dev/null/caches");
    for _ in 0..2 {
        project.run("").exits(0).says("nothing is kept for later runs");
    }
    assert_eq!(project.sh("ls -A ../aside/tmp"), "");
}

#[test]
fn profile_has_the_state_of_its_own_suite() {
    let keys =
        "caches: { jit: jit }, prepare: { run: [sh, -c, 'echo >>jit/builds'], inputs: [lib] }";
    let gate = "gates: { g: { run: ['true'], unproven: why } }";
    let [project, mut other] = [(); 2].map(|()| Project::with_target(Place::Host, keys, gate));
    other.set("XDG_CACHE_HOME", utf8(&project.aside.join("caches")));
    let profile = |project: &Project| {
        project.probegate("profile --out ../out -- sh -c 'wc -l <jit/builds; echo >>jit/kernels; wc -l <jit/kernels'");
        project.read("../out/t/profile/stdout.log")
    };
    for each in [&project, &other] {
        each.write("lib", "");
        each.run_to("../out", "run").exits(0);
        assert_eq!(profile(each), "1\n1\n");
    }
}

#[test]
fn a_build_folder_keeps_only_what_its_source_and_its_command_still_give() {
    let keys = "caches: { build: build }, prepare: { run: [sh, -c, 'echo >>build/prepared'], inputs: [a, b] }";
    let gate =
        "gates: { g: { run: [sh, -c, 'echo >>build/job; cat build/* | wc -l'], unproven: why } }";
    let project = Project::with_target(Place::Host, keys, gate);
    project.sh("mkdir b; touch a b/1 b/2 other");
    for (change, lines) in [
        ("", "2"),
        ("echo >a", "4"),
        // The job's file goes, and `prepare` may have relied on it.
        ("rm other", "4"),
        ("mv b/1 b/3", "2"),
        ("sed -i 's/echo >>build.prepared/true/' probegate.yaml", "1"),
    ] {
        project.sh(change);
        project.run("").exits(0);
        assert_eq!(project.read("out/t/g/stdout.log").trim(), lines, "{change}");
    }
}
