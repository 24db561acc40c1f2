//! A cached build folder never keeps what a clean build would not make.

use serde_json::json;

use super::case::{Backend, Case};
use crate::support::has;

const LISTS: &str = "cmake_minimum_required(VERSION 3.20)
project(p C)
enable_testing()
set(STATUS 0 CACHE STRING \"\")
add_executable(program main.c)
target_compile_definitions(program PRIVATE STATUS=${STATUS})
";
const MAIN: &str =
    "#ifndef EXTRA\n#define EXTRA 0\n#endif\nint main(void) { return STATUS + EXTRA; }\n";

pub fn project() -> Case {
    let mut case = Case::small(Backend::Host);
    case.cache("build", "build");
    case.write("CMakeLists.txt", LISTS);
    case.write("Makefile", "build/program: main.c\n\tcc -DSTATUS=0 $(CFLAGS) -o $@ $<\n");
    case.write("main.c", MAIN);
    case
}

/// A project whose first run was green.
fn built_by(command: &str) -> Case {
    let mut case = project();
    case.prepare(command);
    case.target()["prepare"]["inputs"] = json!(["**"]);
    case.gate("g", "build/program");
    case.run("").exits(0);
    case
}

const WITH_NINJA: &str = "cmake -G Ninja -B build; cmake --build build";
const COMMANDS: [&str; 3] = [WITH_NINJA, "cmake -B build; cmake --build build", "make"];

fn edit_build_files(case: &Case, [from_cmake, to_cmake]: [&str; 2], [from, to]: [&str; 2]) {
    case.write("CMakeLists.txt", LISTS.replace(from_cmake, to_cmake));
    case.edit("Makefile", from, to);
}

#[test]
#[ignore = "needs CMake, Ninja and make"]
fn the_program_of_a_renamed_target_is_gone() {
    for command in COMMANDS {
        let case = built_by(command);
        edit_build_files(&case, ["program", "renamed"], ["program", "renamed"]);
        case.run("").exits(1);
        has(&case.read("../out/t/g/stderr.log"), "not found");
    }
}

#[test]
#[ignore = "needs CMake, Ninja and make"]
fn an_option_that_changed_in_a_build_file_is_used() {
    for command in COMMANDS {
        let case = built_by(command);
        edit_build_files(&case, ["STATUS 0", "STATUS 7"], ["STATUS=0", "STATUS=7"]);
        has(&case.run("").exits(1).said(), "saw exit 7");
    }
}

#[test]
#[ignore = "needs CMake, Ninja and make"]
fn a_compilers_flags_are_used_whether_the_suite_or_the_machine_sets_them() {
    for command in [WITH_NINJA, "make"] {
        let mut case = built_by(command);
        case.project_mut().set("CFLAGS", "-DEXTRA=5");
        has(&case.run("").exits(1).said(), "saw exit 5");
        case.target()["env"] = json!({ "CFLAGS": "-DEXTRA=6" });
        has(&case.run("").exits(1).said(), "saw exit 6");
    }
}

#[test]
#[ignore = "needs CMake, Ninja and make"]
fn an_option_that_a_script_or_a_gate_no_longer_gives_is_gone() {
    let command = "cmake -G Ninja -B build -D STATUS=0; cmake --build build";
    for (in_prepare, in_gate) in [(". ./script", "true"), ("true", ". ./script"), ("true", command)]
    {
        let mut case = project();
        case.edit("CMakeLists.txt", "STATUS 0", "STATUS 7");
        case.write("script", command);
        case.target()["prepare"] = json!({ "run": ["sh", "-ec", in_prepare] });
        case.gate("g", "")["run"] = json!(["sh", "-ec", format!("{in_gate}; build/program")]);
        case.run("").exits(0);
        case.write("script", command.replace("-D STATUS=0", ""));
        let in_gate = in_gate.replace("-D STATUS=0", "");
        case.gate("g", "")["run"] = json!(["sh", "-ec", format!("{in_gate}; build/program")]);
        has(&case.run("").exits(1).said(), "saw exit 7");
    }
}

#[test]
#[ignore = "needs make"]
fn a_variable_empties_the_folder_only_if_the_build_reads_it() {
    let mut case = project();
    case.edit("Makefile", "STATUS=0", "STATUS=$(BLOCK)");
    case.gate("other", "true");
    let set = |case: &mut Case, env| case.gate("g", "make; build/program")["env"] = env;
    set(&mut case, json!({ "BLOCK": "0", "SEED": "1" }));
    case.run("").exits(0);
    case.run("--only t/other").exits(0);
    set(&mut case, json!({ "BLOCK": "0", "SEED": "2" }));
    case.write("README", "An edit of this is no reason either.");
    case.write("test.sh", "true # Nor is this, which only says to make sure.");
    case.run("").exits(0);
    has(&case.stdout("g"), "up to date");
    case.run("--only t/other").exits(0);
    set(&mut case, json!({ "BLOCK": "7", "SEED": "2" }));
    has(&case.run("").exits(1).said(), "saw exit 7");
}

#[test]
#[ignore = "needs Docker, Apptainer and root"]
fn a_build_folder_outside_the_workspace_loses_a_deleted_files_product_and_other_caches_stay() {
    for backend in [Backend::engine(), Backend::apptainer()] {
        let mut case = Case::small(backend);
        case.cache("build", "/opt/rocm");
        case.cache("downloads", "/downloads");
        case.sh("touch a.c b.c");
        case.gate(
            "g",
            "for unit in *.c; do touch /opt/rocm/$unit.built; done; echo >>/downloads/0a1b
            cd /opt/rocm; echo *.built; cat .info/version; wc -l </downloads/0a1b",
        );
        case.run("").exits(0);
        case.sh("rm b.c");
        case.run("").exits(0);
        assert_eq!(case.stdout("g"), "a.c.built\n7.2.0\n2\n");
    }
}

#[test]
#[ignore = "needs setuptools and a compiler"]
fn an_extension_is_compiled_again_when_its_header_changes() {
    let mut case = Case::small(Backend::Host);
    case.cache("build", "build");
    case.write(
        "setup.py",
        "from setuptools import *\nsetup(ext_modules=[Extension('e', ['e.c'])])\n",
    );
    case.write("e.c", "#include \"e.h\"\n");
    case.write("e.h", "int fine;\n");
    case.gate("g", "python3 setup.py build_ext");
    case.run("").exits(0);
    case.write("e.h", "#error broken\n");
    has(&case.run("").exits(1).said(), "#error broken");
}

#[test]
#[ignore = "needs make"]
fn the_output_of_a_failed_rule_does_not_pass_for_a_product() {
    let mut case = project();
    case.write(
        "Makefile",
        "build/table: build/main.o\n\tfalse >$@\nbuild/main.o:\n\tcc -DSTATUS=0 -c -o $@ main.c\n",
    );
    case.gate("g", "make");
    case.run("").exits(1);
    case.run("").exits(1);
    assert_eq!(case.stdout("g"), "false >build/table\n");
}

#[test]
#[ignore = "needs a compiler"]
fn coverage_counts_only_this_runs_tests() {
    let mut case = project();
    case.prepare("cd build; cc --coverage -DSTATUS=0 ../main.c");
    case.target()["prepare"]["inputs"] = json!(["main.c"]);
    case.gate("g", "ls build | grep -c gcda || true; build/a.out; ls build | grep -c gcda");
    for _cold_then_warm in 0..2 {
        case.run("").exits(0);
        assert_eq!(case.stdout("g"), "0\n1\n");
    }
}

#[test]
#[ignore = "needs make"]
fn a_job_does_not_get_what_another_built_with_other_flags_in_an_earlier_run() {
    let mut case = project();
    for (name, flags) in [("a", "-DEXTRA=0"), ("b", "-DEXTRA=7")] {
        case.gate(name, "make; build/program")["env"] = json!({ "CFLAGS": flags });
    }
    case.run("--only t/a").exits(0);
    has(&case.run("--only t/b").exits(1).said(), "saw exit 7");
    case.run("--only t/b").exits(1);
    case.run("--only t/a").exits(0);
}

#[test]
#[ignore = "needs make"]
fn a_new_header_that_hides_another_is_used() {
    let mut case = project();
    case.write("far/extra.h", "#define EXTRA 0\n");
    case.gate("g", "make CFLAGS='-Inear -Ifar -include extra.h'; build/program");
    case.run("").exits(0);
    case.write("near/extra.h", "#define EXTRA 7\n");
    has(&case.run("").exits(1).said(), "saw exit 7");
}

#[test]
#[ignore = "needs CMake and make"]
fn a_crash_leaves_no_gaps_in_a_build_folder() {
    let build = "[ -e build/CMakeCache.txt ] || cmake -B build; cmake --build build";
    for prepare in ["true", build] {
        let mut case = project();
        case.prepare(prepare);
        case.target()["prepare"]["inputs"] = json!(["CMakeLists.txt"]);
        case.gate("g", &format!("{build}; build/program || kill -SEGV $$"));
        case.run("").exits(0);
        case.edit("main.c", "EXTRA 0", "EXTRA 7");
        has(&case.run("").exits(1).said(), "signal 11");
        case.edit("main.c", "EXTRA 7", "EXTRA 0");
        case.run("").exits(0);
    }
}

#[test]
#[ignore = "needs make"]
fn a_job_that_crashes_does_not_cost_what_prepare_built() {
    let mut case = built_by("make; touch build/main.o");
    case.target()["prepare"]["inputs"] = json!(["main.c"]);
    case.gate("g", "[ ! -e build/log ]; echo >build/log; kill -SEGV $$");
    case.run("").exits(1);
    has(&case.run("").exits(1).says("reusing").said(), "signal 11");
}

#[test]
fn each_change_that_a_build_tool_could_miss_empties_the_folder() {
    for (before, change) in [
        ("echo make >called.sh", "echo make A=1 >called.sh"),
        ("echo make >called.bash", "echo make A=1 >called.bash"),
        ("seq 200000 >large.cmake", "echo >>large.cmake"),
        ("touch a.c b.c; ln -s a.c link.c", "ln -sf b.c link.c"),
        ("touch a.c", "rm a.c"),
    ] {
        let mut case = Case::small(Backend::Host);
        case.cache("build", "build");
        case.gate("g", "ls build; touch build/built");
        case.sh(before);
        case.run("").exits(0);
        case.sh(change);
        case.run("").exits(0);
        assert_eq!(case.stdout("g"), "", "{change}");
    }
}

#[test]
fn what_prepare_built_from_a_deleted_input_is_gone() {
    let mut case = Case::small(Backend::Host);
    case.cache("build", "build");
    case.sh("touch a.c b.c");
    case.prepare("for unit in *.c; do touch build/$unit.o; done");
    case.target()["prepare"]["inputs"] = json!(["*.c"]);
    case.gate("g", "ls build");
    case.run("").exits(0);
    case.sh("rm b.c");
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), "a.c.o\n");
}

#[test]
fn what_is_built_right_after_an_edit_is_newer_than_the_edited_file() {
    let mut case = project();
    case.gate("g", "touch build/built; find main.c -newer build/built");
    case.run("").exits(0);
    case.write("main.c", "edited");
    // The edited file's time follows this one, however long the first run took to end.
    case.sh(&format!("touch -d '0.9 seconds' '{}'/caches/*/built", case.states()[0]));
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), "");
}

#[test]
fn no_cache_keeps_coverage_counts() {
    let mut case = Case::small(Backend::Host);
    case.cache("build", "~/build");
    case.gate("g", "ls ~/build; touch ~/build/main.gcda");
    for _cold_then_warm in 0..2 {
        case.run("").exits(0);
        assert_eq!(case.stdout("g"), "");
    }
}
