//! `lacks` sees what the real pytest and ctest would keep to themselves, and nothing that no test said.

use serde_json::json;

use crate::support::{Outcome, Project};

fn forbidding_bad(project: &Project, command: &[&str]) -> Outcome {
    let lacks = json!([{ "regex": "^BAD|NaN", "example": "BAD" }]);
    project
        .set_key("gates/g", json!({ "run": command, "expect": { "output": { "lacks": lacks } } }));
    project.run("")
}

#[test]
#[ignore = "needs pytest with xdist"]
fn under_pytest() {
    let in_a_test = "def test_a(): print('BAD')";
    for (source, script) in [
        ("print('BAD')\ndef test_a(): pass", "pytest test_a.py"),
        ("def test_a(): print(); print('BAD')", "pytest -n 1 -s test_a.py"),
        (in_a_test, "pytest -qq test_a.py && pytest -rP test_b.py"),
        (in_a_test, "PYTHONPATH=src:$PYTHONPATH pytest -p no:junitxml test_a.py"),
        (in_a_test, "PYTEST_ADDOPTS= pytest test_a.py"),
    ] {
        let project = Project::plain("");
        project.write("test_a.py", source);
        project.write("test_b.py", "def test_b(): pass");
        project.write("ci.sh", script);
        forbidding_bad(&project, &["sh", "ci.sh"]).exits(1).says("saw: BAD");
        project.edit("test_a.py", "BAD", "fine");
        forbidding_bad(&project, &["sh", "ci.sh"]).exits(0);
        project.write("ci.sh", "PYTHONPATH=src pytest test_a.py; pytest -qq test_b.py");
        forbidding_bad(&project, &["sh", "ci.sh"]).exits(4);
    }
}

#[test]
#[ignore = "needs ctest"]
fn under_ctest() {
    let project = Project::plain("");
    project.write("CTestTestfile.cmake", "add_test(a true --abort-on=NaN)");
    forbidding_bad(&project, &["ctest"]).exits(0);
    forbidding_bad(&project, &["sh", "-c", "ctest -V; ctest"]).exits(4);
    let repeated = ["sh", "-c", "true; ctest --repeat until-fail:2"];
    forbidding_bad(&project, &repeated).exits(4).says("only the last repeat");
    project.write("CTestTestfile.cmake", "add_test(a echo BAD)");
    forbidding_bad(&project, &["ctest"]).exits(1).says("saw: BAD");
}

#[test]
#[ignore = "needs ctest"]
fn a_report_that_spells_out_colours_hides_neither_forbidden_text_nor_a_secret() {
    let mut project = Project::plain(
        "gates: { g: { run: [ctest, --output-junit, r.xml], env: { T: { from_env: T } }, expect: { junit: { path: r.xml }, output: { lacks: ['BAD race'] } } } }",
    );
    project.set("T", "hf_0123456789");
    project.write("CTestTestfile.cmake", "add_test(a sh t.sh)");
    project.write("t.sh", r"printf '\033[31mBAD\033[0m race\n'; echo $T | grep --color=always hf_");
    project.run("").exits(1).says("saw: BAD race");
    assert_eq!(project.sh("grep -rl 0123456789 out || true"), "");
}

#[test]
fn an_encoding_hides_no_forbidden_text() {
    let project = Project::plain("");
    let utf16: Vec<_> = "\u{feff}BAD\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for log in ["\u{feff}BAD\n".as_bytes(), &utf16, &[b"fine\n", &utf16[2..]].concat()] {
        project.write("log", log);
        forbidding_bad(&project, &["cat", "log"]).exits(1).says("saw: BAD");
    }
    project.write("log", b"\xc9CHEC\n");
    forbidding_bad(&project, &["cat", "log"]).exits(0);
    project.edit("probegate.yaml", "NaN", "❌");
    project.run("").exits(0);
    project.edit("probegate.yaml", "❌", "ÉCHEC");
    project.run("").exits(4).says("the output is not all UTF-8");
}
