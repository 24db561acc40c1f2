//! Rule 1: a step starts with what `docker run -v` would give it on a fresh clone, after `prepare`.

use serde_json::json;

use super::case::{Backend, Case};
use crate::support::has;

on_every_backend!(
    files_keep_their_modes_times_and_links,
    the_steps_user_owns_its_files,
    a_folder_of_the_source_or_of_prepare_can_be_renamed,
    a_folder_of_prepare_can_be_removed_and_made_again,
    no_step_sees_what_an_earlier_one_left,
    steps_that_run_at_once_each_use_their_own_installation,
    a_path_that_prepare_wrote_in_a_source_file_is_no_change,
    a_folder_that_only_mentions_probegate_is_source,
    what_prepare_closed_to_its_owner_stays_closed,
);

#[test]
fn with_git_a_job_has_a_clean_index_and_its_canary_is_added() {
    let mut case = Case::small(Backend::Host);
    case.suite["with_git"] = true.into();
    case.write("lib.c", "good\n");
    case.gate_with(
        "lint",
        "! git ls-files '*.c' | xargs grep -H BAD",
        "canaries",
        json!({ "new.c": "BAD" }),
    );
    case.gate("clean", "git diff-index --exit-code HEAD");
    case.sh("git init -q; git add .; touch -d 2001-01-01 *; git -c user.name=a -c user.email=a@example.com commit -qam first");
    case.run("").exits(0);
}

#[test]
fn with_no_namespace_jobs_take_turns_at_the_paths_that_prepare_saw() {
    let mut case = Case::small(Backend::Host);
    // As in a pod, where the system call is forbidden.
    case.write("../aside/bin/unshare", "#!/bin/sh\necho Operation not permitted >&2; exit 1\n");
    case.sh("chmod +x ../aside/bin/unshare");
    let path = format!("{}/bin:{}", case.aside.display(), std::env::var("PATH").unwrap());
    case.project_mut().set("PATH", &path);
    case.cache("c", "cache");
    case.prepare("ln -s $PWD/mine link");
    for name in ["a", "b", "c"] {
        case.gate(
            name,
            &format!(
                "mkdir cache/alone; echo {name} >mine; sleep 0.2; cat link; rmdir cache/alone"
            ),
        );
    }
    case.run("--parallel 3").exits(0);
    assert_eq!(["a", "b", "c"].map(|name| case.stdout(name)), ["a\n", "b\n", "c\n"]);
    has(&case.probegate("doctor").stdout, "take turns");
}

fn files_keep_their_modes_times_and_links(backend: Backend) {
    let mut case = Case::new(backend);
    case.sh(
        "mkdir d; echo >d/plain; echo >tool; chmod 775 tool; chmod 664 d/plain; ln -s d//plain link
        touch -d @1000000000.5 d/plain; touch -d @1100000000 tool d",
    );
    case.gate("g", "stat -c '%n %a %Y' d tool; stat -c '%n %a' d/plain; stat -c %y d/plain | cut -c 20-22; readlink link");
    case.run("").exits(0);
    assert_eq!(
        case.stdout("g"),
        "d 755 1100000000\ntool 755 1100000000\nd/plain 644\n.50\nd//plain\n"
    );
}

fn the_steps_user_owns_its_files(backend: Backend) {
    let mut case = Case::new(backend);
    case.as_another_user();
    case.cache("objects", "build/deep/cache");
    case.prepare("mkdir made; echo >made/file");
    case.gate("g", "chmod 600 bulk/1 made/file; touch -d 2001-01-01 bulk/2; mkdir build/new build/deep/new made/new top");
    case.run("").exits(0);
}

fn a_folder_of_the_source_or_of_prepare_can_be_renamed(backend: Backend) {
    let mut case = Case::new(backend);
    case.prepare("mkdir build; echo object >build/a.o");
    // When the kernel refuses, `mv` copies, and the folder gets another inode.
    let script = r#"for folder in bulk build; do
        before=$(stat -c %i $folder); mv $folder moved-$folder; [ "$(stat -c %i moved-$folder)" = "$before" ]
    done; mv moved-bulk bulk"#;
    case.gate("g", script)["artifacts"] = ["moved-build/"].as_slice().into();
    case.run("").exits(0);
    assert_eq!(case.read("../out/t/g/files/moved-build/a.o"), "object\n");
}

fn a_folder_of_prepare_can_be_removed_and_made_again(backend: Backend) {
    let mut case = Case::new(backend);
    case.prepare("mkdir -p build/objects; echo >build/objects/a.o");
    case.gate("g", "rm -r build; mkdir build; ls -A build")["artifacts"] =
        ["build/"].as_slice().into();
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), "");
    assert!(!case.dir.join("../out/t/g/files").exists());
}

fn no_step_sees_what_an_earlier_one_left(backend: Backend) {
    let mut case = Case::new(backend);
    case.prepare(
        "mkdir -p made/locked; echo one >made/a; echo two >made/locked/b; chmod 555 made/locked",
    );
    let script = "find made new $HOME/new -exec stat -c '%n %a' {} + | sort; cat made/a made/locked/b
        chmod 755 made/locked; echo changed | tee made/a made/locked/b new $HOME/new; mv made/locked made/moved";
    for name in ["first", "second", "third"] {
        case.gate(name, script);
    }
    case.run("--parallel 1").exits(0);
    has(&case.stdout("first"), "made/locked 555\nmade/locked/b 644\none\ntwo\n");
    assert_eq!(case.stdout("second"), case.stdout("first"));
    assert_eq!(case.stdout("third"), case.stdout("first"));
}

fn steps_that_run_at_once_each_use_their_own_installation(backend: Backend) {
    let mut case = Case::new(backend);
    case.prepare(r#"echo "cat $PWD/mine" >$HOME/installed; ln -s $PWD/mine link"#);
    for name in ["a", "b", "c"] {
        case.gate(name, &format!("echo {name} >mine; sleep 1; sh $HOME/installed; cat link"));
    }
    case.run("--parallel 3").exits(0);
    assert_eq!(["a", "b", "c"].map(|name| case.stdout(name)), ["a\na\n", "b\nb\n", "c\nc\n"]);
}

fn a_path_that_prepare_wrote_in_a_source_file_is_no_change(backend: Backend) {
    let mut case = Case::new(backend);
    case.write("config", "root = ROOT\n");
    case.prepare(r#"sed -i "s|ROOT|$PWD|" config"#);
    for name in ["a", "b"] {
        case.gate(name, r#"touch config; sleep 1; grep -x "root = $PWD" config"#);
    }
    case.run("--parallel 2").exits(0);
}

fn a_folder_that_only_mentions_probegate_is_source(backend: Backend) {
    let mut case = Case::small(backend);
    case.write("ci/run.json", r#"{ "tool": "probegate" }"#);
    case.write(".probegate-settings", "");
    case.gate("g", "ls ci/run.json .probegate-settings");
    case.run("").exits(0);
}

#[test]
#[ignore = "needs root, to become another user"]
fn a_source_file_that_cannot_be_read_is_not_left_out() {
    for lock in ["chmod 000 tests/failing", "chmod 444 tests"] {
        let mut case = Case::small(Backend::HostAsUser);
        case.write("tests/failing", "");
        case.sh(lock);
        case.gate("g", "[ ! -e tests/failing ]");
        case.run("").exits(3).says("tests/failing: Permission denied");
    }
}

#[test]
fn an_unchanged_source_file_is_stored_once() {
    let mut case = Case::small(Backend::Host);
    case.gate("g", "true");
    // A file that was written a moment ago is rightly read again, as the suite always is.
    case.sh("sleep 0.1");
    let stored = || {
        case.run("").exits(0);
        case.sh("stat -c '%n %z' ../aside/caches/probegate/probegate-source-*/files/$(sha256sum <g.sh | head -c 64)")
    };
    assert_eq!(stored(), stored());
}

fn what_prepare_closed_to_its_owner_stays_closed(backend: Backend) {
    let mut case = Case::small(backend);
    case.prepare("mkdir drop; echo | tee file drop/file; chmod 200 file; chmod 300 drop");
    case.target()["prepare"]["inputs"] = json!(["prepare.sh"]);
    case.gate("g", "stat -c %a file drop; cat drop/file");
    for _cold_then_warm in 0..2 {
        case.run("").exits(0);
        assert_eq!(case.stdout("g"), "200\n300\n\n");
    }
}
