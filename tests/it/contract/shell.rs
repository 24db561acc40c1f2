//! `probegate shell`: the prepared target, on the checkout itself.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::case::{Backend, Case};
use crate::support::screen::Screen;
use crate::support::{MI300X, Outcome};

on_every_backend!(
    a_command_gets_the_checkout_and_what_prepare_left,
    a_command_gets_our_input_and_we_exit_as_it_does,
    a_command_does_not_run_if_prepare_fails,
    what_a_command_writes_belongs_to_the_user,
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
    let mut case = Case::new(backend);
    case.keep_caches_apart();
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
        case.keep_caches_apart();
        if !is_root {
            case.as_another_user();
        }
        shell(&case, "-- sh -c 'mkdir -m 700 new; echo >new/file; ln -s file new/link'").exits(0);
        let owners = case.sh("stat -c %u . new new/file new/link | uniq | wc -l");
        assert_eq!(owners, "1", "{}", case.sh("ls -lnR"));
    }
}

fn in_a_terminal(backend: Backend) {
    let case = Case::small(backend);
    case.write("probegate.yaml", case.suite.to_string());
    let screen = Screen::open(&case);
    screen.type_line("$P shell; echo left with $?");
    screen.type_line("echo in$((1 + 1))side");
    screen.shows("in2side");

    case.write("edited", "from the editor\n");
    screen.type_line("cat edited; sh -c 'echo sleep$((1 + 1))ing; exec sleep 100'");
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
    in_a_terminal(Backend::Engine);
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
