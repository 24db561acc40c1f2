//! What a command did, and assertions on it.

use std::path::Path;
use std::process::Output;

use serde_json::Value;

use super::{has, junit, lacks};

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// `run.json`, if the command writes a run folder.
    pub run: Value,
    pub junit: String,
}

impl Outcome {
    pub fn new(output: Output, folder: Option<&Path>) -> Self {
        let [stdout, stderr] = [&output.stdout, &output.stderr]
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        let mut outcome = Self {
            code: output.status.code(),
            stdout,
            stderr,
            run: Value::Null,
            junit: String::new(),
        };
        lacks(&outcome.stderr, "panicked");
        lacks(&outcome.said(), "\x1b");
        if let Some(folder) = folder {
            let read = |name| {
                std::fs::read_to_string(folder.join(name))
                    .unwrap_or_else(|_| panic!("no {name}: {}", outcome.said()))
            };
            let run = read("run.json");
            outcome.junit = read("junit.xml");
            outcome.run = serde_json::from_str(&run).unwrap();
            outcome.reports_agree();
            junit::validate(&outcome.junit);
        }
        outcome
    }

    /// These rules apply to every run folder, whatever the test is about.
    fn reports_agree(&self) {
        let document = roxmltree::Document::parse(&self.junit).unwrap();
        let is_red = document
            .descendants()
            .any(|node| ["failure", "error"].contains(&node.tag_name().name()));
        assert_eq!(
            is_red,
            self.code != Some(0),
            "junit.xml and the exit code differ: {}",
            self.said()
        );
        assert_eq!(is_red, !self.red().is_empty());
        if let Some(code) = self.code {
            assert_eq!(self.run["exit_code"], code, "{}", self.said());
        }
        let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
        let names: Vec<_> =
            cases.map(|case| (case.attribute("classname"), case.attribute("name"))).collect();
        assert_eq!(
            names.iter().collect::<std::collections::BTreeSet<_>>().len(),
            names.len(),
            "a name is repeated"
        );
        for check in self.checks() {
            assert_eq!(
                check["cause"].is_string(),
                check["status"] == "fail" || check["status"] == "error",
                "{check}"
            );
        }
    }

    pub fn said(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.said());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        has(&self.said(), text);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {}", self.said()))
    }

    pub fn checks(&self) -> &[Value] {
        self.run["checks"].as_array().unwrap()
    }

    #[track_caller]
    pub fn check(&self, id: &str) -> &Value {
        self.checks()
            .iter()
            .find(|check| check["id"] == id)
            .unwrap_or_else(|| panic!("no {id}: {}", self.said()))
    }

    /// `result` is a status, then the cause if it is red, as in `fail workload`.
    #[track_caller]
    pub fn has(self, id: &str, result: &str, message: &str) -> Self {
        let check = self.check(id);
        let words = [&check["status"], &check["cause"]].into_iter().filter_map(Value::as_str);
        assert_eq!(words.collect::<Vec<_>>().join(" "), result, "{check}\n{}", self.said());
        has(check["message"].as_str().unwrap(), message);
        self
    }

    pub fn red(&self) -> Vec<&str> {
        self.checks()
            .iter()
            .filter(|check| check["cause"].is_string())
            .map(|check| check["id"].as_str().unwrap())
            .collect()
    }

    /// All that judging decides, check by check.
    pub fn verdicts(&self) -> Vec<[Value; 5]> {
        self.checks()
            .iter()
            .map(|check| {
                ["id", "status", "cause", "message", "control"].map(|key| check[key].clone())
            })
            .collect()
    }
}
