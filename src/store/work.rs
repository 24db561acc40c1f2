//! Records what a job ran, as part of `job.json`. `check` compares it with the suite that judges
//! the job. The suite's own types refuse keys that they do not know, so the settings are plain JSON
//! here.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::suite::{Time, Work};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredWork {
    pub origin: Value,
    pub container: Value,
    pub env: Value,
    pub gpu: Value,
    pub run: Vec<String>,
    pub timeout: String,
    pub profile: Value,
    pub report: Option<Vec<String>>,
    pub canaries: IndexMap<String, String>,
    pub outputs: Vec<String>,
    pub workdir: Option<String>,
    pub artifacts: Vec<String>,
    /// Its command and its variables.
    pub prepare: Value,
    /// Each one's place.
    pub caches: IndexMap<String, String>,
    pub emulated: bool,
    pub wrap: Vec<String>,
}

impl StoredWork {
    pub fn of(work: &Work) -> Self {
        Self {
            origin: json!(work.origin),
            container: json!(work.container),
            env: json!(work.env),
            gpu: json!(work.gpu),
            run: work.run.clone(),
            emulated: work.emulated,
            wrap: work.wrap.clone(),
            timeout: work.timeout.to_string(),
            profile: json!(work.profile),
            report: work.report.clone(),
            canaries: work
                .canaries
                .iter()
                .map(|(path, text)| (path.0.clone(), text.clone()))
                .collect(),
            outputs: work.outputs.iter().map(ToString::to_string).collect(),
            workdir: work.workdir.as_ref().map(ToString::to_string),
            artifacts: work
                .artifacts
                .iter()
                .chain(&work.output_globs)
                .map(ToString::to_string)
                .collect(),
            prepare: json!(work.prepare.as_ref().map(|it| json!({ "run": it.run, "env": it.env }))),
            caches: work
                .caches
                .iter()
                .map(|(name, place)| (name.clone(), place.to_string()))
                .collect(),
        }
    }

    pub fn timeout(&self) -> Option<Time> {
        self.timeout.parse().ok()
    }

    /// The first setting that makes `work` another run than this one, whose evidence then says
    /// nothing about it. Under the suite that ran, a mount's source may differ from runner to runner.
    pub fn difference_from(&self, work: &Work, is_same_suite: bool) -> Option<&'static str> {
        let mut other = Self::of(work);
        if is_same_suite {
            other.container["mounts"] = self.container["mounts"].clone();
        }
        let differences = [
            (self.run != other.run, "command"),
            (self.emulated != other.emulated, "target's `emulated`"),
            (self.wrap != other.wrap, "target's `wrap`"),
            (self.origin != other.origin, "image"),
            (self.env != other.env, "environment"),
            (self.workdir != other.workdir, "workdir"),
            (self.prepare != other.prepare, "prepare"),
            (self.profile != other.profile, "profiler settings"),
            (self.container != other.container, "container settings"),
            (self.gpu["count"] != other.gpu["count"], "number of GPUs"),
        ];
        let (_, what) = differences.into_iter().find(|&(differs, _)| differs)?;
        Some(what)
    }
}
