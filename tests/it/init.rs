//! `probegate init` in a project, and a run of what it wrote.

use serde_json::{Value, json};

use crate::support::{Project, has, lacks, utf8};

const TEST: &str = "def test_one():\n    assert 1 == 1\n";

fn project(files: &[(&str, &str)]) -> Project {
    let mut project = Project::new();
    let caches = project.aside.join("caches");
    project.set("XDG_CACHE_HOME", utf8(&caches));
    files.iter().for_each(|(path, text)| project.write(path, text));
    project
}

/// The suite that `init` writes for these files, which must be a valid one.
fn suite_for(files: &[(&str, &str)]) -> Value {
    let project = project(files);
    project.probegate("init").exits(0);
    project.probegate("plan").exits(0);
    project.suite()
}

fn keys(map: &Value) -> Vec<&str> {
    map.as_object().unwrap().keys().map(String::as_str).collect()
}

fn script<'a>(suite: &'a Value, target: &str) -> &'a str {
    suite["targets"][target]["prepare"]["run"][2].as_str().unwrap()
}

#[test]
fn a_project_gets_one_suite_and_its_run_folders_are_ignored() {
    let project = project(&[("app/tests/test_a.py", TEST), ("app/.gitignore", "*.pyc")]);
    project.probegate("init app").exits(0).says("for pytest").says("next: cd app && probegate run");
    assert_eq!(project.sh("ls -A app").replace('\n', " "), ".gitignore probegate.yaml tests");
    assert_eq!(project.read("app/.gitignore"), "*.pyc\n/probegate-out*\n");
    project.write("app/probegate.yaml", "mine");
    project.probegate("init app").exits(2).says("already there");
    assert_eq!(project.read("app/probegate.yaml"), "mine");
    project.sh("rm app/probegate.yaml");
    project.probegate("init app").exits(0);
    assert_eq!(project.read("app/.gitignore"), "*.pyc\n/probegate-out*\n");
}

#[test]
fn the_built_in_suites_go_into_a_project_only_when_asked_for() {
    let project = project(&[("README.md", "")]);
    project.probegate("init --builtin").exits(0).says("70 GB");
    project.run("--recorded --only '*/matmul'").exits(0);
}

#[test]
fn an_unknown_project_gets_a_suite_that_is_red_until_it_is_filled_in() {
    let files = [
        ("CMakeLists.txt", "project(a)\n# enable_testing()\n"),
        ("scripts/tool/test_tool.py", TEST),
        ("ruff.toml", "extend = '../ruff.toml'"),
        ("Dockerfile", "FROM ubuntu\n# rocm\n"),
        ("examples/Dockerfile", "FROM rocm/pytorch\n"),
        ("Dockerfile.any", "ARG BASE\nFROM rocm/$BASE\n"),
    ];
    let project = project(&files);
    project.probegate("init").exits(0).says("found no pytest, ctest or ruff");
    project.run("").exits(1).says("put your test command");
}

#[test]
fn a_broken_pyproject_is_named_with_its_line() {
    let project = project(&[("pyproject.toml", "[project]\nname = \n")]);
    project.probegate("init").exits(2).says("pyproject.toml").says("line 2");
    assert_eq!(project.sh("ls -A"), "pyproject.toml");
}

#[test]
fn a_rocm_dockerfile_becomes_the_target() {
    for (text, build) in [
        (
            "ARG V=7.2\nARG BASE=\"rocm/dev:${V}\"\nFROM $BASE\nCOPY a.txt /\n",
            json!({ "context": "ci: x", "dockerfile": "Dockerfile" }),
        ),
        (
            "FROM rocm/pytorch\nCOPY . /src\n",
            json!({ "context": ".", "dockerfile": "ci: x/Dockerfile" }),
        ),
        (
            "FROM rocm/dev AS a\nFROM a AS test\nFROM scratch\n",
            json!({ "context": "ci: x", "dockerfile": "Dockerfile", "target": "test" }),
        ),
    ] {
        let suite =
            suite_for(&[("ci: x/Dockerfile", text), ("ci: x/a.txt", ""), ("test_a.py", TEST)]);
        assert_eq!(keys(&suite["targets"]), ["rocm"]);
        assert_eq!(suite["targets"]["rocm"]["build"], build);
    }
}

#[test]
fn an_extension_is_built_with_the_machines_pytorch() {
    let setup = "from torch.utils import cpp_extension\nsetup(ext_modules=[])\n";
    let suite = suite_for(&[("setup.py", setup), ("tests/test_a.py", TEST)]);
    has(script(&suite, "local"), "pip install --no-build-isolation -e .");
}

#[test]
fn an_install_runs_again_whenever_a_file_changes() {
    for file in [("requirements.txt", "-r deps/base.txt"), ("pyproject.toml", "project.name = 'a'")]
    {
        let suite = suite_for(&[file, ("test_a.py", TEST)]);
        assert_eq!(suite["targets"]["local"]["prepare"]["inputs"], json!(["**"]));
    }
}

#[test]
fn an_application_is_not_installed() {
    let pyproject = "project.name = 'a'\ntool.uv.package = false";
    let suite = suite_for(&[("pyproject.toml", pyproject), ("test_a.py", TEST)]);
    assert_eq!(suite["targets"]["local"], json!({ "host": true }));
}

#[test]
#[ignore = "needs pytest"]
fn tests_outside_the_tests_folder_run_too() {
    let project =
        project(&[("tests/test_a.py", TEST), ("pkg/test_b.py", "def test_two(): assert 0")]);
    project.probegate("init").exits(0);
    project.run("").exits(1).says("test_two");
}

/// A build back end with no dependency, so that pip needs no index. As setuptools may, it installs a
/// finder that Python asks after it has searched its path.
const BACKEND: &str = r#"
import os, zipfile
def build_editable(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/ops-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("ops.pth", "import ops_finder")
        wheel.writestr("ops_finder.py", f"""
import sys, importlib.machinery as m
class Finder:
    def find_spec(name, *_): return m.PathFinder.find_spec(name, [{os.path.abspath("src")!r}])
sys.meta_path.append(Finder)
""")
        wheel.writestr("ops-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: ops\nVersion: 1\n")
        wheel.writestr("ops-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("ops-1.dist-info/RECORD", "")
    return "ops-1-py3-none-any.whl"
"#;

/// A package `ops` with its suite, on a machine whose Python has an older install of it.
fn package_with_an_old_install() -> Project {
    let pyproject = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n[project]\nname = 'ops'\nversion = '1'\n";
    let mut project = project(&[
        ("pyproject.toml", pyproject),
        ("backend.py", BACKEND),
        ("src/ops.py", "ONE = 1\n"),
        (
            "tests/test_ops.py",
            "import os, ops\ndef test_one():\n    assert (ops.ONE, os.system('python3 -c \"import ops\"')) == (1, 0)\n",
        ),
    ]);
    project.set("PIP_NO_INDEX", "1");
    let outer = project.aside.join("outer");
    let outer = utf8(&outer);
    project.sh(&format!(r#"python3 -m venv --without-pip {outer}; packages=$(echo {outer}/lib/python*/site-packages)
        python3 -c 'import pytest; print(pytest.__path__[0] + "/..")' >$packages/pytest.pth; cp src/ops.py $packages
        old=$packages/ops-0.dist-info; mkdir $old; printf 'Name: ops\nVersion: 0\n' >$old/METADATA; echo ops >$old/top_level.txt"#));
    project.set("PATH", &format!("{outer}/bin:{}", std::env::var("PATH").unwrap()));
    project.probegate("init").exits(0);
    project
}

#[test]
#[ignore = "needs pytest"]
fn a_package_that_only_an_older_install_supplies_is_refused() {
    let project = package_with_an_old_install();
    project.sh("mv src/ops.py src/renamed.py");
    project.run("").exits(1).says("ops comes from an older install");
}

#[test]
#[ignore = "needs pytest"]
fn a_python_package_is_tested_with_the_machines_packages_but_not_its_old_install() {
    let project = package_with_an_old_install();
    project.run("").exits(0);
    project.write("src/ops.py", "ONE = 22\n");
    project.run("").exits(1).says("test_one");
    project.probegate("shell -- pytest").exits(1).says("test_one");
}

#[test]
#[ignore = "needs CMake"]
fn a_cmake_project_is_green_until_a_test_is_broken() {
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(a C)\noption(A_BUILD_TESTS \"\" OFF)
if(A_BUILD_TESTS)\n  add_subdirectory(test)\nendif()\n";
    let project = project(&[
        ("CMakeLists.txt", lists),
        (
            "test/CMakeLists.txt",
            "enable_testing()\nadd_executable(t t.c)\nadd_test(NAME sum COMMAND t)\n",
        ),
        ("test/t.c", "int main() { return 0; }\n"),
    ]);
    project.probegate("init").exits(0).says("CMake with ctest");
    project.run("").exits(0);
    project.write("test/t.c", "int main() { return 1; }\n");
    project.run("").exits(1).has("local/ctest/junit.sum.sum", "fail workload", "");
}

#[test]
#[ignore = "needs CMake"]
fn ctest_runs_the_tests_of_every_folder() {
    let project = project(&[
        ("CMakeLists.txt", "project(a NONE)\nadd_subdirectory(a)\nadd_subdirectory(b)\n"),
        ("a/CMakeLists.txt", "enable_testing()\nadd_test(a true)\n"),
        ("b/CMakeLists.txt", "enable_testing()\nadd_test(b false)\n"),
    ]);
    project.probegate("init").exits(0);
    project.run("").exits(1).has("local/ctest/junit.b.b", "fail workload", "");
}

#[test]
#[ignore = "needs CMake"]
fn a_later_run_has_no_old_option_and_nothing_that_a_test_left() {
    let lists = "project(a NONE)\nenable_testing()\nset(PROGRAM true CACHE STRING \"\")\nadd_test(a ${PROGRAM})\nadd_test(b mkdir scratch)\n";
    let project = project(&[("CMakeLists.txt", lists)]);
    project.probegate("init").exits(0);
    for _ in 0..2 {
        project.run("").exits(0).says("tests: 2 passed");
    }
    project.write("CMakeLists.txt", lists.replace("PROGRAM true", "PROGRAM false"));
    project.run("").exits(1).has("local/ctest/junit.a.a", "fail workload", "");
}

#[test]
#[ignore = "needs CMake"]
fn a_program_that_cmake_no_longer_builds_does_not_go_on_passing() {
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(a C)\nenable_testing()
add_executable(old t.c)\nadd_test(NAME sum COMMAND old)\n";
    let project = project(&[("CMakeLists.txt", lists), ("t.c", "int main() { return 0; }\n")]);
    project.probegate("init").exits(0);
    project.run("").exits(0);
    project.write("CMakeLists.txt", lists.replace("old t.c", "new t.c"));
    project.run("").exits(1).says("local/ctest");
}

#[test]
fn what_the_suite_lacks_is_said() {
    let project = project(&[
        ("CMakeLists.txt", "include(CTest)\nadd_executable(t EXCLUDE_FROM_ALL t.c)\nadd_test(t t)"),
        (".pre-commit-config.yaml", "repos:\n- hooks:\n  - id: ruff\n    entry: ./lint.sh\n"),
        ("a.py", ""),
    ]);
    project.probegate("init").exits(0).says("EXCLUDE_FROM_ALL").says("ruff has no gate");
    assert_eq!(keys(&project.suite()["gates"]), ["ctest"]);
}

#[test]
fn a_build_that_asks_git_gets_the_history_if_there_is_one() {
    let project =
        project(&[("CMakeLists.txt", "find_package(Git)\ninclude(CTest)\nadd_test(a b)")]);
    for (change, with_git) in
        [("true", Value::Null), ("rm probegate.yaml; git init -q", json!(true))]
    {
        project.sh(change);
        project.probegate("init").exits(0);
        assert_eq!(project.suite()["with_git"], with_git);
    }
}

#[test]
fn hipcc_is_the_compiler_unless_cmake_compiles_hip_itself() {
    let script_for = |languages: &str| {
        let lists = format!(
            "project(a {languages})\ninclude(CTest)\nadd_test(a b)\ntarget_link_libraries(a hip::device)"
        );
        script(&suite_for(&[("CMakeLists.txt", &lists)]), "local").to_owned()
    };
    has(&script_for("CXX"), "-DCMAKE_CXX_COMPILER=hipcc");
    lacks(&script_for("CXX HIP"), "hipcc");
}

#[test]
#[ignore = "needs ruff"]
fn each_canary_breaks_a_rule_that_its_folder_has() {
    let settings = "exclude = ['old']\n[lint]\nselect = ['F401', 'B']\nper-file-ignores = { 'tools/*' = ['F401'] }\n";
    let project = project(&[
        ("ruff.toml", settings),
        ("src/a/b.py", ""),
        ("tools/t.py", ""),
        ("old/o.py", "import os\n"),
    ]);
    project.probegate("init").exits(0);
    let suite = project.suite();
    assert_eq!(keys(&suite["gates"]), ["ruff"]);
    let canaries = json!({ "tools/probegate_canary.py": "def f(x=[]): pass\n", "src/a/probegate_canary.py": "import os\n" });
    assert_eq!(suite["gates"]["ruff"]["canaries"], canaries);
    project.run("").exits(0);
}

#[test]
fn the_ruff_that_a_project_pins_is_installed_on_a_target_of_its_own() {
    let hooks = "repos:\n- repo: https://example.org/ruff-pre-commit\n  rev: v0.1.2\n  hooks:\n  - id: ruff\n";
    let suite = suite_for(&[(".pre-commit-config.yaml", hooks), ("test_a.py", TEST)]);
    has(script(&suite, "lint"), "pip install ruff==0.1.2");
    assert_eq!(suite["gates"]["ruff"]["targets"], json!(["lint"]));
    assert_eq!(suite["gates"]["pytest"]["targets"], json!(["local"]));
}

#[test]
#[ignore = "needs ruff"]
fn ruff_checks_what_its_hook_checks() {
    let hooks = "exclude: _pb2\nrepos:\n- hooks:\n  - id: ruff\n    args: [--fix, --config, ci/ruff.toml]\n    exclude: ^old/\n";
    let project = project(&[
        (".pre-commit-config.yaml", hooks),
        ("ci/ruff.toml", "lint.select = ['T20']"),
        ("old/a.py", "print()\n"),
        ("src/a_pb2.py", "print()\n"),
        ("src/old/a.py", "import os\n"),
    ]);
    project.probegate("init").exits(0);
    project.run("").exits(0);
    project.write("src/old/a.py", "print()\n");
    project.run("").exits(1);
}

#[test]
#[ignore = "needs ruff"]
fn ruff_skips_what_it_skips_in_the_checkout() {
    let project = project(&[
        ("ruff.toml", "include = ['src/**/*.py']"),
        (".gitignore", "*_pb2.py\n"),
        ("scripts/b.py", ""),
        ("src/a.py", ""),
        ("src/a_pb2.py", "import os\n"),
    ]);
    project.sh("git init -q && git add -f .");
    project.probegate("init").exits(0);
    project.run("").exits(0);
}
