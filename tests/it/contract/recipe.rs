//! A build folder starts afresh when its flags change, wherever they come from, and only then.

use serde_json::json;

use super::builds::project;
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
}

#[test]
#[ignore = "needs make"]
fn flags_count_wherever_a_makefile_gets_them() {
    for line in [
        "CFLAGS = $(shell cat ci/flags.txt)",
        "CFLAGS = $(file <ci/flags.txt)",
        "CFLAGS != cat \\\n ci/flags.txt",
        "CFLAGS = @ci/flags.txt",
        "NAME = flags.txt\nFILE := ci/$(NAME)\nCFLAGS = `cat $(FILE)`",
    ] {
        let files = [("ci/flags.txt", "-DEXTRA=0"), ("rules.mk", line)];
        assert_flags_count("make -f Makefile -f rules.mk", &files);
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
