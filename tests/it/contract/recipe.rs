//! A build folder starts afresh when its flags change, wherever they come from, and only then.

use serde_json::json;

use super::builds::project;
use super::case::{Backend, Case};
use crate::support::has;

/// Each file is a name and a text. The first has the flags, and `command` builds.
fn assert_flags_count(command: &str, files: &[(&str, &str)]) {
    for is_in_prepare in [true, false] {
        let mut case = project();
        files.iter().for_each(|(name, text)| case.write(name, text));
        if is_in_prepare {
            case.target()["prepare"] = json!({ "run": ["sh", "-ec", command] });
            case.gate("g", "build/program");
        } else {
            case.gate("g", "")["run"] = json!(["sh", "-ec", format!("{command}; build/program")]);
        }
        case.run("").exits(0);
        case.edit(files[0].0, "EXTRA=0", "EXTRA=7");
        let run =
            case.run("").exits(1).says("changed, so the build at /workspace/build starts afresh");
        has(&run.said(), "saw exit 7");
    }
}

#[test]
#[ignore = "needs make"]
fn flags_count_wherever_a_shell_script_gets_them() {
    let exported = ("ci/flags", "export CFLAGS=-DEXTRA=0");
    let plain = |name| (name, "-DEXTRA=0");
    let script = |text| ("ci/build.sh", text);
    let run = "sh ci/build.sh";
    assert_flags_count(". ./ci/flags; make", &[exported]);
    assert_flags_count(run, &[exported, script(". \"$(dirname \"$0\")/flags\"\nmake\n")]);
    assert_flags_count("make CFLAGS=$(cat 'my flags.txt')", &[plain("my flags.txt")]);
    assert_flags_count(run, &[plain("flags.txt"), script("make CFLAGS=$(cat ${F:-flags.txt})")]);
    assert_flags_count(run, &[plain("a/gfx.txt"), script("A=gf; make CFLAGS=$(cat a/${A}x.txt)")]);
    assert_flags_count(run, &[plain("a/x1"), script("N=x$((1)); make CFLAGS=$(cat a/$N)")]);
    assert_flags_count(run, &[script("sh ci/inner -DEXTRA=0"), ("ci/inner", "make CFLAGS=$1")]);
    assert_flags_count("while read -r f; do make CFLAGS=$f; done <in", &[("in", "-DEXTRA=0\n")]);
    let library = ("ci/lib.sh", "build() { make CFLAGS=$(cat $1); }");
    assert_flags_count(run, &[plain("in"), library, script(". ci/lib.sh\nbuild in")]);
    assert_flags_count(run, &[plain("v.h"), script("make CFLAGS=$(cat v.h)")]);
    assert_flags_count("make CFLAGS=$(cat v.h)", &[plain("v.h")]);
    assert_flags_count("sh ci/build.sh $(cat in)", &[plain("in"), script("make CFLAGS=$1")]);
}

#[test]
#[ignore = "needs make and Python"]
fn flags_count_wherever_a_python_script_gets_them() {
    let run = "python3 -B ci/run.py";
    let script = |text| ("ci/run.py", text);
    let options = ("ci/options.py", "FLAGS = 'CFLAGS=-DEXTRA=0'");
    let imports = script("import os\nfrom options import FLAGS\nos.system('make ' + FLAGS)\n");
    assert_flags_count(run, &[options, imports]);
    let module = ("ci/b.py", "import os; os.system('make CFLAGS=-DEXTRA=0')");
    assert_flags_count("python3 -B -m ci.b", &[module]);
    let data = ("config/gfx942.json", "\"CFLAGS=-DEXTRA=0\"");
    for path in
        ["'config/gfx942.json'", "f'config/gfx{942}.json'", "'config/gfx%d' % 942 + '.json'"]
    {
        let reads = format!("import json\nFLAGS = json.load(open({path}))");
        assert_flags_count(run, &[data, imports, ("ci/options.py", &reads)]);
    }
    let builder = ("ci/builder.py", "import os\ndef go(flags): os.system('make ' + flags)");
    assert_flags_count(run, &[script("import builder\nbuilder.go('CFLAGS=-DEXTRA=0')"), builder]);
    let middle = ("ci/cli.py", "import builder\nbuilder.go('CFLAGS=-DEXTRA=0')");
    assert_flags_count(run, &[middle, script("import cli"), builder]);
    let lines = "import os\nos.system(f'''\n  cd .\n  make CFLAGS=-DEXTRA=0\n''')";
    assert_flags_count(run, &[script(lines)]);
}

#[test]
#[ignore = "needs make"]
fn flags_count_wherever_a_makefile_gets_them() {
    for line in [
        "CFLAGS = $(shell cat ci/flags.txt)",
        "CFLAGS = $(file <ci/flags.txt)",
        "CFLAGS != cat \\\n ci/flags.txt",
        "CFLAGS = @ci/flags.txt",
        "CFLAGS = $$(cat ci/flags.txt)",
        "NAME = flags.txt\nFILE := ci/$(NAME)\nCFLAGS = `cat $(FILE)`",
    ] {
        let files = [("ci/flags.txt", "-DEXTRA=0"), ("rules.mk", line)];
        assert_flags_count("make -f Makefile -f rules.mk", &files);
    }
    let task = |file, rule| assert_flags_count("make -f task.mk", &[file, ("task.mk", rule)]);
    task(("ci/env", "export CFLAGS=-DEXTRA=0"), "all:\n\t. ci/env && make");
    task(("ci/with", "CFLAGS=-DEXTRA=0 exec $*"), "all:\n\tsh ci/with $(MAKE)");
    for (file, line) in [
        (("ci/cc", "exec cc -DEXTRA=0 $*"), "CC := sh ci/cc"),
        (("lib/flags.py", "print('-DEXTRA=0')"), "CFLAGS = $(shell python3 -B -m lib.flags)"),
    ] {
        let rules = format!("{line}\nbuild/program:\n\t$(CC) -DSTATUS=0 $(CFLAGS) -o $@ main.c");
        assert_flags_count("make -f rules.mk", &[file, ("rules.mk", &rules)]);
    }
    let files = [("ci/Flags.inc", "CFLAGS=-DEXTRA=0"), ("rules.mk", "include ci/Flags.inc\n")];
    assert_flags_count("make -f Makefile -f rules.mk", &files);
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn flags_count_wherever_cmake_reads_them() {
    for statement in [
        "file(STRINGS flags.txt FLAGS)",
        "set(NAME\n  flags.txt)\nFILE(READ ${NAME} FLAGS)",
        "execute_process(COMMAND cat flags.txt OUTPUT_VARIABLE FLAGS)",
    ] {
        let mut case = project();
        case.write("flags.txt", "STATUS=0");
        let uses = format!("{statement}\nadd_compile_definitions(${{FLAGS}})\nadd_executable");
        case.edit("CMakeLists.txt", "target_compile_definitions", "# ");
        case.edit("CMakeLists.txt", "add_executable", &uses);
        case.gate(
            "g",
            "[ -e build/build.ninja ] || cmake -G Ninja -B build; ninja -C build; build/program",
        );
        case.run("").exits(0);
        case.write("flags.txt", "STATUS=7");
        has(&case.run("").exits(1).said(), "saw exit 7");
    }
}

#[test]
#[ignore = "needs make"]
fn a_build_file_counts_by_what_its_link_leads_to() {
    let mut case = project();
    case.sh("mv Makefile rules; ln -s rules Makefile");
    case.gate("g", "make; build/program");
    case.run("").exits(0);
    case.edit("rules", "STATUS=0", "STATUS=7");
    has(&case.run("").exits(1).said(), "saw exit 7");
}

#[test]
#[ignore = "needs make"]
fn the_arguments_of_a_build_script_count() {
    let mut case = project();
    case.write("ci/build", "make CFLAGS=$1; build/program");
    case.gate("g", "")["run"] = json!(["sh", "-e", "ci/build", "-DEXTRA=0"]);
    case.run("").exits(0);
    case.gate("g", "")["run"] = json!(["sh", "-e", "ci/build", "-DEXTRA=7"]);
    has(&case.run("").exits(1).said(), "saw exit 7");
}

#[test]
#[ignore = "needs make"]
fn a_file_that_the_tool_follows_or_that_only_a_test_reads_costs_no_build() {
    let mut case = project();
    let edited = ["data/a.txt", "table.csv", "expected.json", "test_a.py", "README.md", "b.c"];
    edited.iter().for_each(|name| case.write(name, "\n"));
    case.write(
        "rules.mk",
        "TABLES = table.csv $(wildcard data/*.txt)\nUNITS = $(shell ls *.c)\nbuild/all: $(TABLES)\n\t@cat $^ >$@\n",
    );
    case.write("ci.sh", "make # See expected.json.\npytest test_a.py; cat README.md\n");
    let command = "make -f Makefile -f rules.mk build/program build/all; cat expected.json";
    case.gate("g", "")["run"] = json!(["sh", "-ec", command]);
    case.run("").exits(0);
    edited.iter().for_each(|name| case.write(name, "edited\n"));
    case.run("").exits(0);
    assert_eq!(case.stdout("g"), "make: 'build/program' is up to date.\nedited\n");
}

fn with_command(words: &[&str]) -> Case {
    let mut case = project();
    case.gate("g", "")["run"] = json!(words);
    case
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn what_cmake_found_out_as_it_configured_follows_the_source() {
    for (statements, changed) in [
        ("file(STRINGS v.h V)\nif(V MATCHES BAD)\nset(STATUS 7)\nendif()", "v.h"),
        (
            "include(CheckSymbolExists)\ncheck_symbol_exists(BAD ${CMAKE_SOURCE_DIR}/v.h V)\nif(V)\nset(STATUS 7)\nendif()",
            "v.h",
        ),
        ("file(GLOB V src/*.h)\nif(V)\nset(STATUS 7)\nendif()", "src/new.h"),
    ] {
        let build = "[ -e build/build.ninja ] || cmake -G Ninja -B build; ninja -C build";
        let case = with_command(&["sh", "-ec", &format!("{build}; build/program")]);
        case.edit("CMakeLists.txt", "add_executable", &format!("{statements}\nadd_executable"));
        case.write("v.h", "\n");
        case.run("").exits(0);
        case.write(changed, "#define BAD 1\n");
        has(&case.run("").exits(1).said(), "saw exit 7");
    }
}

#[test]
#[ignore = "needs make"]
fn a_file_that_a_variable_names_counts() {
    for (name, value, command) in [
        ("FILE", "ci/opts", "make CFLAGS=$(cat $FILE); build/program"),
        ("CFLAGS", "@ci/opts", "make; build/program"),
        ("MAKEFILES", "ci/make", "make; build/program"),
    ] {
        let mut case = with_command(&["sh", "-ec", command]);
        case.target()["env"] = json!({ name: value });
        case.write("ci/make", "CFLAGS = @ci/opts");
        case.write("ci/opts", "-DEXTRA=0");
        case.run("").exits(0);
        case.write("ci/opts", "-DEXTRA=7");
        has(&case.run("").exits(1).said(), "saw exit 7");
    }
}

#[test]
#[ignore = "needs make"]
fn an_inherited_variable_counts_if_the_build_names_it() {
    let mut case = with_command(&["sh", "-ec", "make; build/program; echo $LABEL"]);
    case.edit("Makefile", "STATUS=0", "STATUS=0$(LEVEL)");
    case.run("").exits(0);
    case.project_mut().set("LABEL", "1");
    case.run("").exits(0);
    has(&case.stdout("g"), "up to date");
    case.project_mut().set("LEVEL", "7");
    has(&case.run("").exits(1).says("the variable LEVEL changed").said(), "saw exit 7");
}

#[test]
#[ignore = "needs make"]
fn a_wrapper_is_part_of_the_command() {
    let mut case = with_command(&["sh", "-ec", "make; build/program"]);
    for (flags, status) in [("CFLAGS=-DEXTRA=0", 0), ("CFLAGS=-DEXTRA=7", 1)] {
        case.target()["wrap"] = json!(["env", flags]);
        case.run("").exits(status);
    }
}

#[test]
#[ignore = "needs make and pytest"]
fn a_build_counts_that_python_finds_by_itself() {
    let builds = "import os\ndef test(): assert not os.system('make CFLAGS=-DEXTRA=0 && build/program')\ntest()";
    for (module, file) in [("pytest", "tests/test_a.py"), ("ci", "ci/__main__.py")] {
        let case = with_command(&["python3", "-Bm", module]);
        case.write(file, builds);
        case.run("").exits(0);
        case.edit(file, "EXTRA=0", "EXTRA=7");
        case.run("").exits(1);
    }
}

#[test]
#[ignore = "needs make"]
fn what_a_script_does_after_its_build_costs_no_build() {
    let script = "make -j$(nproc)\nfor n in 1; do cat cases.txt; done; echo \"$@\" $RUN_ID";
    let mut case = with_command(&["sh", "-e", "ci.sh"]);
    case.write("ci.sh", script);
    for text in ["first", "second"] {
        case.write("cases.txt", text);
        case.write("hint.py", format!("'''\ncmake ..\n'''\nexit('The {text} step: cd b && make')"));
        case.write("check.py", format!("'''To make sure.'''\nassert '{text}', 'make sure of it'"));
        case.target()["env"] = json!({ "RUN_ID": text });
        case.run(&format!("--only t/g -- --filter={text}")).exits(0);
    }
    has(&case.stdout("g"), "up to date");
}

#[test]
fn a_script_that_nothing_runs_and_an_import_do_not_bring_in_the_whole_project() {
    let mut case = Case::small(Backend::Host);
    case.cache("build", "build");
    case.gate("g", "ls build; touch build/built");
    case.write("setup.py", "import package");
    case.write("package/__init__.py", "import ops");
    case.write("tools/release.sh", "cp data/*.json .; sh tools/notes.sh; make");
    case.write("tools/notes.sh", "cat notes.txt");
    for text in ["first", "second"] {
        ["package/ops.py", "data/a.json", "notes.txt"].iter().for_each(|it| case.write(it, text));
        case.run("").exits(0);
    }
    assert_eq!(case.stdout("g"), "built\n");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_linker_script_counts() {
    let case = with_command(&["sh", "-ec", "cmake -G Ninja -B build; ninja -C build"]);
    let options = "add_link_options(-Wl,--version-script=${CMAKE_SOURCE_DIR}/exports.map)";
    case.edit("CMakeLists.txt", "add_executable", &format!("{options}\nadd_executable"));
    for (text, status) in [("{ global: *; };", 0), ("broken", 1)] {
        case.write("exports.map", text);
        case.run("").exits(status);
    }
}

#[test]
#[ignore = "needs make"]
fn a_job_with_a_new_name_does_not_get_the_old_ones_build() {
    let mut case =
        with_command(&["sh", "-ec", "make CFLAGS=-DEXTRA=${{ matrix.n }}; build/program"]);
    for (n, status) in [(0, 0), (7, 1), (0, 0)] {
        case.suite["gates"]["g"]["matrix"] = json!({ "n": [n] });
        case.run("").exits(status);
    }
}

#[test]
#[ignore = "needs make"]
fn neither_a_shells_build_nor_a_job_that_is_left_out_costs_a_build() {
    let mut case = with_command(&["make"]);
    case.gate("other", "make -q");
    case.run("--only t/g").exits(0);
    for flags in ["A=1", "A=2"] {
        case.probegate(&format!("shell -- make {flags}")).exits(0);
    }
    case.run("--only t/other").exits(0);
}
