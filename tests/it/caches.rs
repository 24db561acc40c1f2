//! A target's `caches`: whose they are, how long they last, and where they can be.

use crate::support::{Place, Project, lacks};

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
        let home = project.aside.join("caches").display().to_string();
        project.set("XDG_CACHE_HOME", &home);
        other.set("XDG_CACHE_HOME", &home);
        if place == Place::Docker {
            let user = project.run_as_new_user();
            other.run_as(user);
        } else {
            // `clean --caches` must not reach this user's caches in the engine.
            project.set("DOCKER_HOST", "unix:///nowhere");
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
        project.probegate("clean --caches --dry-run").says("would remove the cache");
        assert_eq!(counts(&project), "3 3");
        project.probegate("clean --caches").says("removed the cache");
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
