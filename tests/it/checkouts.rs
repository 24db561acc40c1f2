//! A job gets the source that git would give it.

use crate::support::{Outcome, Place, Project, has, lacks};

const LIST: &str = "gates: { g: { run: [sh, -c, 'find . ! -type d ! -name \".git*\" ! -name \"*.yaml\" | sort | xargs'], unproven: why } }";
const GIT: &str = "git() { command git -c user.name=a -c user.email=a@example.com -c protocol.file.allow=always \"$@\"; }";

fn run(project: &Project) -> Outcome {
    project.run_to("../aside/out", "run").exits(0)
}

/// The files that a job gets.
fn files(project: &Project) -> String {
    run(project);
    project.read("../aside/out/t/g/stdout.log").trim().replace("./", "")
}

#[test]
fn a_submodule_follows_its_own_rules() {
    let project = Project::plain(LIST);
    project.sh(&format!("{GIT}
        mkdir -p ../aside/sub/lib; (cd ../aside/sub; touch lib/a kept.o; echo '*.o' >.gitignore; git init -q; git add -Af; git commit -qm x)
        git init -q; printf 'lib/\\nvendor/\\n' >.gitignore; mkdir lib; touch lib/ignored
        git submodule -q add ../aside/sub dep 2>/dev/null || git submodule -q add \"$PWD/../aside/sub\" dep
        git submodule -q add -f \"$PWD/../aside/sub\" vendor/dep; touch dep/built.o dep/lib/new"));
    assert_eq!(
        files(&project),
        "dep/kept.o dep/lib/a dep/lib/new vendor/dep/kept.o vendor/dep/lib/a"
    );
    project.sh("git submodule -q deinit -f dep");
    run(&project).says(
        "warning: these submodules are not checked out, so jobs get none of their files: dep;",
    );
}

#[test]
fn only_the_gitignore_files_within_the_repository_count() {
    let project = Project::plain(&format!("source: inner\n{LIST}"));
    project.sh("git init -q; mkdir inner; touch inner/a.py inner/b.log; echo '*.log' >.gitignore; echo '*.py' >../.gitignore");
    assert_eq!(files(&project), "a.py");
}

#[test]
#[ignore = "needs root"]
fn a_checkout_of_another_user_still_gives_its_tracked_files() {
    let mut project = Project::plain(LIST);
    project.sh("git init -q; mkdir build; touch build/tracked build/new; echo build >.gitignore; git add -f build/tracked; chown -R 1234 .");
    project.set("GIT_CONFIG_GLOBAL", "/dev/null");
    assert_eq!(files(&project), "build/tracked");
}

#[test]
fn where_git_cannot_say_what_is_tracked_the_reports_do() {
    let project = Project::plain(LIST);
    project.sh("echo build >.gitignore");
    run(&project).says("this is not a git checkout");
    project.sh("git init -q; echo damaged >.git/index");
    project.run_to("../aside/out", "run").exits(3).says("git cannot list the files");
}

in_both_places!(links_of_every_spelling_lead_to_the_jobs_own_files);

fn links_of_every_spelling_lead_to_the_jobs_own_files(place: Place) {
    let project = Project::on(
        place,
        "gates: { g: { run: [sh, -c, 'echo new >>real/f; cat link*; echo old >real/f'], unproven: why } }",
    );
    let long = "./".repeat(60);
    project.sh(&format!(
        "mkdir real; echo old >real/f; ln -s real//f link1; ln -s $PWD/real/f link2; ln -s ../source/real/f link3
        ln -s {long}real/f link4; ln -s $PWD/real folder; ln -s folder/f link5"
    ));
    lacks(&project.run("").exits(0).stdout, "warning");
    assert_eq!(project.read("out/t/g/stdout.log"), "old\nnew\n".repeat(5));
    project.sh("ln -s /etc/hostname away; ln -s /no/such/file nowhere; touch x.o; ln -s x.o built; echo '*.o' >.gitignore");
    let said = project.run("").exits(0).stdout;
    has(&said, "lead out of the source, so jobs do not get their files: away, nowhere");
    has(&said, "lead to ignored files, so jobs do not get their files: built");
}

#[test]
fn replay_refuses_to_speak_for_another_source() {
    let project = Project::plain(LIST);
    project.run("").exits(0);
    project.set_key("source", "./");
    project.probegate("replay out --suite probegate.yaml").exits(0);
    project.set_key("source", "other");
    project
        .probegate("replay out --suite probegate.yaml")
        .exits(4)
        .says("other files than this suite's `source` gives");
}

#[test]
fn include_copies_ignored_files_and_says_when_it_finds_none() {
    let project = Project::plain(
        "include: [build/, '**/*.so', absent]\ngates: { g: { run: [find, ., -type, f], unproven: why } }",
    );
    project.write(".gitignore", "build\n*.so\n*.o\nout");
    for file in ["build/deep/a.o", "lib/b.so", "lib/c.o"] {
        project.write(file, "");
    }
    project.run("").exits(0).says("`include` names absent, which matches nothing");
    assert_eq!(
        project.sh("grep -F o out/t/g/stdout.log | sort | xargs"),
        "./.gitignore ./build/deep/a.o ./lib/b.so ./probegate.yaml"
    );
}
