//! Holds every `junit.xml` that a test produces to what Jenkins accepts.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use regex::Regex;

/// Jenkins' schema is not ours to ship, so CI names its copy in this variable.
const SCHEMA: &str = "PROBEGATE_JUNIT_SCHEMA";

/// Always checks the form of the times, and with a schema has xmllint check everything.
pub fn validate(xml: &str) {
    static TIME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\d+(\.\d{1,3})?$").unwrap());
    let document = roxmltree::Document::parse(xml).unwrap();
    for time in document.descendants().filter_map(|node| node.attribute("time")) {
        assert!(TIME.is_match(time), "Jenkins refuses time=\"{time}\"");
    }
    let Some(schema) = std::env::var_os(SCHEMA) else { return };
    let mut xmllint = Command::new("xmllint");
    xmllint.args(["--noout", "--huge", "--schema"]).arg(schema).arg("-");
    let mut xmllint = xmllint.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    xmllint.stdin.take().unwrap().write_all(xml.as_bytes()).unwrap();
    let output = xmllint.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Validates the report of each run folder near the top of a test's own folder.
pub fn validate_all_in(root: &Path) {
    for entry in walkdir::WalkDir::new(root).max_depth(4).into_iter().flatten() {
        if entry.file_name() == "junit.xml" && entry.path().with_file_name("run.json").is_file() {
            validate(&std::fs::read_to_string(entry.path()).unwrap());
        }
    }
}
