//! `probegate shell`: the prepared target, in a sandbox that follows the checkout.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::case::{Backend, Case};
use crate::support::screen::Screen;
use crate::support::{MI300X, Outcome, lacks, utf8, wait_for};

on_every_backend!(
    a_command_gets_the_checkout_and_what_prepare_left,
    a_command_gets_our_input_and_we_exit_as_it_does,
    a_command_does_not_run_if_prepare_fails,
    what_a_command_writes_belongs_to_the_user,
    a_build_in_a_shell_reaches_no_later_run,
    nothing_that_is_written_or_moved_is_lost,
    a_private_file_stays_private_when_it_is_moved,
    the_editor_and_the_shell_see_each_others_changes_while_a_run_goes_by,
    ignored_files_can_be_changed_and_moved,
    a_file_that_nobody_may_read_is_kept_without_its_secret,
    a_folder_can_be_replaced_by_a_link_to_its_new_place,
);

fn shell(case: &Case, arguments: &str) -> Outcome {
    case.sh("chown -R --reference=. .");
    let child = case.start(&format!("shell {arguments}"));
    let pid = child.id();
    let outcome = Outcome::new(child.wait_with_output().unwrap(), None);
    assert_eq!(case.leftovers(pid), "", "{}", outcome.said());
    outcome
}

fn a_command_gets_the_checkout_and_what_prepare_left(backend: Backend) {
    if backend == Backend::EngineApart {
        return;
    }
    let mut case = Case::new(backend);
    case.cache("c", "deep/cache");
    case.prepare(
        "mkdir build; echo a >build/a; echo b >package/b.so; ln -s build/a link; echo c >deep/cache/c
        echo $PWD/package >$HOME/editable",
    );
    case.target()["prepare"]["inputs"] = json!(["prepare.sh"]);
    case.write("package/module", "");
    case.write(".gitignore", "ignored\n");
    case.write("package/ignored", "live\n");
    let command =
        "-- sh -c 'cat build/a package/b.so link deep/cache/c $(cat $HOME/editable)/ignored'";
    assert_eq!(shell(&case, command).exits(0).stdout, "a\nb\na\nc\nlive\n");
    let again = shell(&case, command).exits(0).says("reusing");
    assert_eq!(again.stdout, "a\nb\na\nc\nlive\n");
    assert_eq!(
        case.sh("find . ! -path './bulk*' | sort | xargs"),
        ". ./.gitignore ./package ./package/ignored ./package/module ./prepare.sh ./probegate.yaml"
    );
}

fn a_command_gets_our_input_and_we_exit_as_it_does(backend: Backend) {
    let case = Case::small(backend);
    case.write("probegate.yaml", case.suite.to_string());
    let mut command = case.command("shell t -- sh -c 'cat; echo problem >&2; exit 7'");
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"typed\n").unwrap();
    let outcome = Outcome::new(child.wait_with_output().unwrap(), None).exits(7).says("problem");
    assert_eq!(outcome.stdout, "typed\n");
}

fn a_command_does_not_run_if_prepare_fails(backend: Backend) {
    let mut case = Case::small(backend);
    case.prepare("echo no compiler; exit 5");
    shell(&case, "-- touch ran").exits(1).says("no compiler").says("ended in exit 5");
    assert!(!case.dir.join("ran").exists());
}

fn what_a_command_writes_belongs_to_the_user(backend: Backend) {
    for is_root in [true, false] {
        let mut case = Case::small(backend);
        if backend == Backend::Engine {
            case.project_mut().run_as_engine_user();
        }
        if !is_root {
            case.as_another_user();
        }
        shell(&case, "-- sh -c 'mkdir -m 700 new; echo >new/file; ln -s file new/link'").exits(0);
        let owners = case.sh("stat -c %u . new new/file new/link | uniq | wc -l");
        assert_eq!(owners, "1", "{}", case.sh("ls -lnR"));
    }
}

fn with_build(backend: Backend) -> Case {
    let mut case = Case::small(backend);
    case.cache("c", "cache");
    case.write("library", "broken\n");
    case.prepare("rm -rf build; mkdir build; cp library build; cp library cache");
    case.target()["prepare"]["inputs"] = json!(["library", "prepare.sh"]);
    case.gate("g", "cat build/library cache/library");
    case
}

/// The folder that a shell names as it is left.
#[track_caller]
fn kept_by(outcome: &Outcome) -> String {
    let said = outcome.said();
    let (_, rest) = said.split_once(" is in ").expect(&said);
    rest.lines().next().unwrap().into()
}

fn a_build_in_a_shell_reaches_no_later_run(backend: Backend) {
    let case = with_build(backend);
    let try_a_fix = "echo fixed >library; sh -e prepare.sh; sh g.sh; echo broken >library";
    assert_eq!(shell(&case, &format!("-- sh -ec '{try_a_fix}'")).exits(0).stdout, "fixed\nfixed\n");
    case.run("").exits(0).says("reusing");
    assert_eq!(case.stdout("g"), "broken\nbroken\n");
}

fn nothing_that_is_written_or_moved_is_lost(backend: Backend) {
    let mut case = with_build(backend);
    case.prepare("mkdir build; echo patched >>patched");
    for name in ["a", "b", "c", "d", "patched"] {
        case.write(name, format!("{name}\n"));
    }
    let script = "mv a build; mv b cache; rm c; mkdir new; mv d new/e; echo mine >>patched";
    let kept = kept_by(&shell(&case, &format!("-- sh -ec '{script}'")).exits(0));
    assert_eq!(
        case.sh(&format!("cd '{kept}'; cat workspace/build/a caches/*/b deleted/c workspace/patched | xargs; ls deleted | xargs")),
        "a b c patched patched mine\na b c"
    );
    assert_eq!(
        case.sh("cat new/e patched; ls | xargs"),
        "d\npatched\ng.sh library new patched prepare.sh probegate.yaml"
    );
}

fn a_private_file_stays_private_when_it_is_moved(backend: Backend) {
    let case = Case::small(backend);
    case.sh("umask 077; mkdir keys; echo one >key; echo two >keys/other");
    shell(&case, "-- sh -ec 'mv key old-key; mv keys old-keys'").exits(0);
    assert_eq!(case.sh("stat -c %a old-key old-keys | xargs"), "600 700");
}

fn the_editor_and_the_shell_see_each_others_changes_while_a_run_goes_by(backend: Backend) {
    if backend == Backend::EngineApart {
        return;
    }
    let case = with_build(backend);
    let script = "mkdir new; echo one >new/file
        until grep -qs two new/file && [ ! -e library ]; do sleep 0.1; done; cat build/library";
    case.sh("chown -R --reference=. .");
    let open = case.start(&format!("shell -- sh -ec '{script}'"));
    wait_for("the shell's file", || case.dir.join("new/file").exists());
    assert_eq!(case.sh("find . -type l; ls | xargs"), "g.sh library new prepare.sh probegate.yaml");
    case.write("library", "edited\n");
    case.run_to("../out", "run").exits(0);
    assert_eq!(case.stdout("g"), "edited\nedited\n");
    case.sh("echo two >new/file; rm library");
    assert_eq!(Outcome::new(open.wait_with_output().unwrap(), None).exits(0).stdout, "broken\n");
}

fn ignored_files_can_be_changed_and_moved(backend: Backend) {
    if backend == Backend::EngineApart {
        return;
    }
    let case = Case::small(backend);
    case.sh("echo '*.x' >.gitignore; mkdir -p data.x/deep old.x; echo one | tee a.x b.x c.x old.x/d data.x/deep/e");
    let script = "echo two >>a.x; sed -i s/one/two/ b.x; mv c.x f.x; rm -r old.x/; echo new | tee data.x/g data.x/deep/h";
    shell(&case, &format!("-- sh -ec '{script}'")).exits(0);
    assert_eq!(
        case.sh("grep -r . *.x | sort | xargs; find . -type l; stat -c %u . data.x/g data.x/deep/h | uniq | wc -l"),
        "a.x:one a.x:two b.x:two data.x/deep/e:one data.x/deep/h:new data.x/g:new f.x:one old.x/d:one\n1"
    );
}

#[test]
fn no_ignored_file_is_lost_when_another_takes_its_name() {
    for (script, left) in [
        ("sed -i.x s/a/new/ a.x", "a.x.x:a a.x:new b.x:b d.x/e:e"),
        ("mv b.x c.x; mv a.x b.x", "b.x:a c.x:b d.x/e:e"),
        ("mv a.x c.x; mv b.x a.x; mv c.x b.x", "a.x:b b.x:a d.x/e:e"),
        ("mv d.x old.x; mkdir d.x; echo new >d.x/e", "a.x:a b.x:b d.x/e:new old.x/e:e"),
        ("cp -r d.x copy.x", "a.x:a b.x:b copy.x/e:e d.x/e:e"),
        ("mv a.x b.x", "b.x:a d.x/e:e deleted/b.x:b"),
        (
            "sed -i s/a/shell/ a.x; echo editor >CHECKOUT/a.x",
            "a.x:editor b.x:b d.x/e:e workspace/a.x:shell",
        ),
    ] {
        let case = Case::small(Backend::Host);
        case.sh("echo '*.x' >.gitignore; mkdir d.x; echo a >a.x; echo b >b.x; echo e >d.x/e");
        shell(&case, &format!("-- sh -ec '{}'", script.replace("CHECKOUT", utf8(&case.dir))))
            .exits(0);
        let kept = "! cd ../aside/caches/probegate/probegate-kept-* 2>/dev/null || grep -r .";
        assert_eq!(
            case.sh(&format!("{{ grep -r . *.x; {kept}; }} | LC_ALL=C sort | xargs")),
            left,
            "{script}"
        );
    }
}

#[test]
fn a_secret_that_a_shell_writes_in_a_cache_is_not_kept() {
    let mut case = with_build(Backend::Host);
    case.secret("hunter2222");
    let kept = kept_by(&shell(&case, "-- sh -c 'echo token $TOKEN >cache/login'").exits(0));
    assert_eq!(case.sh(&format!("cat '{kept}'/caches/*/login")), "token ***");
}

#[test]
fn what_was_written_in_a_shell_that_was_killed_is_kept() {
    let mut case = with_build(Backend::Host);
    case.hide_the_engine();
    let mut open =
        case.start("shell -- sh -c 'echo precious >build/notes; touch began; sleep 600'");
    wait_for("the shell", || case.dir.join("began").exists());
    open.kill().and_then(|()| open.wait()).unwrap();
    let kept = kept_by(&case.probegate("clean --caches").exits(0));
    assert_eq!(case.read(&format!("{kept}/workspace/build/notes")), "precious\n");
}

#[test]
fn a_killed_shells_work_is_kept_without_its_secret() {
    let mut case = with_build(Backend::Host);
    case.hide_the_engine();
    case.secret("hunter2222");
    let mut open =
        case.start("shell -- sh -c 'echo precious $TOKEN | tee build/login ~/.login; ln -s $TOKEN build/$TOKEN; touch began; sleep 600'");
    wait_for("the shell", || case.dir.join("began").exists());
    open.kill().and_then(|()| open.wait()).unwrap();
    wait_for("the watchdog", || !case.leftovers(open.id()).contains("in-use"));
    assert_eq!(case.sh("grep -rl hunter ../aside || ls -lR ../aside | grep hunter || true"), "");
    let kept = kept_by(&case.probegate("clean").exits(0));
    assert_eq!(case.read(&format!("{kept}/home/.login")), "precious ***\n");
    assert_eq!(case.read(&format!("{kept}/workspace/build/login")), "precious ***\n");
}

#[test]
fn a_watchdog_keeps_no_work_of_a_killed_shell_whose_secrets_it_does_not_know() {
    let mut case = with_build(Backend::Host);
    case.hide_the_engine();
    case.secret("hunter2222");
    let mut open = case.start("shell -- sh -c 'echo $TOKEN >build/login; touch began; sleep 600'");
    wait_for("the shell", || case.dir.join("began").exists());
    case.sh(&format!("echo another run | tee '{}'/slots/*/shell", case.states()[0]));
    open.kill().and_then(|()| open.wait()).unwrap();
    wait_for("the watchdog", || !case.leftovers(open.id()).contains("in-use"));
    assert_eq!(case.sh("find ../aside -name login"), "");
}

#[test]
#[ignore = "needs Docker"]
fn the_engine_does_not_store_a_shells_secret() {
    let mut case = Case::small(Backend::Engine);
    case.secret("hunter2222");
    let open =
        case.start("shell -- sh -c 'echo ${#TOKEN} >began; until [ -e go ]; do sleep 0.1; done'");
    wait_for("the shell", || case.dir.join("began").exists());
    let stored = case.sh(&format!(
        "docker inspect {}; grep -r hunter ../aside || true",
        case.containers(open.id())[0]
    ));
    case.write("go", "");
    Outcome::new(open.wait_with_output().unwrap(), None).exits(0);
    assert_eq!(case.read("began"), "10\n");
    lacks(&stored, "hunter");
}

fn in_a_terminal(backend: Backend) {
    let case = Case::small(backend);
    case.write("probegate.yaml", case.suite.to_string());
    let screen = Screen::open(&case);
    screen.type_line("$P shell; echo left with $?");
    screen.type_line("echo in$((1 + 1))side");
    screen.shows("in2side");

    case.write("edited", "from the editor\n");
    screen.type_line(
        "until cat edited; do sleep 0.1; done; sh -c 'echo sleep$((1 + 1))ing; exec sleep 100'",
    );
    screen.shows("from the editor");
    screen.shows("sleep2ing");
    screen.press("C-c");
    screen.type_line("echo status $?");
    screen.shows("status 130");

    screen.resize(101, 43);
    screen.type_line("until [ \"$(stty size)\" = '43 101' ]; do sleep 0.1; done; exit 9");
    screen.shows("left with 9");

    let outlives_ctrl_c = "trap \"exit 8\" INT; echo re$((1 + 1))ady; while :; do sleep 0.1; done";
    screen.type_line(&format!("$P shell -- sh -c '{outlives_ctrl_c}'; echo ended with $?"));
    screen.shows("re2ady");
    screen.press("C-c");
    screen.shows("ended with 8");
}

#[test]
#[ignore = "needs tmux"]
fn ctrl_c_resizing_and_the_exit_status_work_in_a_terminal_on_the_host() {
    in_a_terminal(Backend::Host);
}

#[test]
#[ignore = "needs tmux and Docker"]
fn ctrl_c_resizing_and_the_exit_status_work_in_a_terminal_on_the_engine() {
    in_a_terminal(Backend::engine());
}

#[test]
#[ignore = "needs tmux, Apptainer and root"]
fn ctrl_c_resizing_and_the_exit_status_work_in_a_terminal_on_apptainer() {
    in_a_terminal(Backend::ApptainerAsRoot);
}

#[test]
fn a_shell_has_only_the_gpus_that_it_asks_for() {
    let mut case = Case::small(Backend::Host);
    case.machine(&MI300X);
    let mask = "-- sh -c 'echo $ROCR_VISIBLE_DEVICES'";
    shell(&case, &format!("--gpu-count 2 {mask}")).exits(2).says("needs to know the architecture");
    case.suite["gpu"] = json!({ "arch": "gfx942" });
    assert_eq!(shell(&case, &format!("--gpu-count 2 {mask}")).exits(0).stdout, "0,1\n");
    assert_eq!(shell(&case, mask).exits(0).stdout, "-1\n");
    shell(&case, &format!("--gpu-count 99 {mask}")).exits(3);
}

#[test]
fn a_target_must_be_named_if_there_are_several() {
    let mut case = Case::small(Backend::Host);
    case.suite["targets"]["other"] = json!({ "host": true });
    shell(&case, "-- true").exits(2).says("name the target to open: t, other");
    shell(&case, "othre -- true").exits(2).says("did you mean `other`");
}

fn a_file_that_nobody_may_read_is_kept_without_its_secret(backend: Backend) {
    let mut case = Case::small(backend);
    case.cache("c", "cache");
    case.secret("hunter2222");
    shell(&case, "-- sh -c 'echo is $TOKEN | tee cache/a >cache/b; chmod 0 cache/a'").exits(0);
    assert_eq!(case.sh("grep -rh 'is [h*]' ../aside/caches"), "is ***\nis ***");
}

fn a_folder_can_be_replaced_by_a_link_to_its_new_place(backend: Backend) {
    let case = Case::small(backend);
    case.write("old/file", "text");
    shell(&case, "-- sh -c 'mv old new; ln -s new old'").exits(0);
    assert_eq!(case.sh("readlink old; cat new/file"), "new\ntext");
}
