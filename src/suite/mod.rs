//! YAML to a validated suite, and the suite to jobs.

mod error;
mod job;

mod model;
mod mount;
mod shapes;
mod tree;
mod typed;
mod validate;
mod values;

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tree::Node;

pub use error::SuiteError;
pub use job::{Job, Kind, Need, Origin, Profile, Work};
pub use model::{
    Build, Container, Counters, JunitExpect, KernelExpect, Limits, Map, Passes, Suite, Target,
};
pub use mount::WORKSPACE;
pub use shapes::{Bounds, Count, EnvValue, Sought};
pub use values::{Iterations, Pattern, Time, WorkPath};

const MAX_BYTES: u64 = 16 << 20;
const MAX_BRACKETS_DEEP: i64 = 1000;

/// A suite that loaded, with the text that it came from.
#[derive(Clone, Debug)]
pub struct SuiteFile {
    pub path: PathBuf,
    /// The folder that its paths are relative to.
    pub folder: PathBuf,
    pub text: String,
    /// Of `text`.
    pub digest: std::sync::Arc<str>,
    pub suite: Suite,
    tree: Node,
}

impl SuiteFile {
    pub fn load(path: &Path) -> Result<Self, SuiteError> {
        let path = &if path.is_dir() { path.join("probegate.yaml") } else { path.to_owned() };
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(path).and_then(|f| f.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        let problem = match read {
            Ok(size) if size as u64 > MAX_BYTES => {
                "over the limit of 16 MiB; is it a suite?".into()
            }
            Ok(_) => return Self::parse(path, crate::text::decode(&bytes)),
            Err(error) => format!("{error}; name a suite file, or write one with `probegate init`"),
        };
        Err(SuiteError::new(path, "", None, &problem))
    }

    pub fn parse(path: &Path, text: String) -> Result<Self, SuiteError> {
        let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
        // YAML forbids tabs, but where they are the only indentation they can mean nothing else.
        if text.contains("\n\t") && !text.contains("\n ") {
            let spaced = |line: &str| {
                line.replacen('\t', "  ", line.len() - line.trim_start_matches('\t').len())
            };
            text = text.split_inclusive('\n').map(spaced).collect();
        }
        // The YAML scanner takes quadratic time over nested brackets.
        let step =
            |byte| i64::from(matches!(byte, b'[' | b'{')) - i64::from(matches!(byte, b']' | b'}'));
        let mut depth = 0;
        let too_deep = text.bytes().position(|byte| {
            depth = (depth + step(byte)).max(0);
            depth > MAX_BRACKETS_DEEP
        });
        if too_deep.is_some() {
            return Err(SuiteError::new(
                path,
                &text,
                too_deep,
                "brackets nest too deeply; close them",
            ));
        }
        let tree =
            Node::parse(&text).map_err(|error| SuiteError::from_yaml(path, &text, &error))?;
        let suite = Suite::deserialize(&tree)
            .map_err(|problem| SuiteError::new(path, &text, problem.at, &problem.message))?;
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new(".")).into();
        let digest = crate::text::sha256(&text).into();
        let file = Self { path: path.to_owned(), folder, text, digest, suite, tree };
        validate::suite(&file)?;
        Ok(file)
    }

    /// An error that quotes the line of the key at `path`.
    pub fn error(&self, path: &[&str], problem: impl AsRef<str>) -> SuiteError {
        SuiteError::new(&self.path, &self.text, self.tree.position(path), problem.as_ref())
    }

    /// As [`Self::error`], for a path within a job. An exception for its target comes first.
    pub fn job_error(&self, job: &Job, path: &[&str], problem: impl AsRef<str>) -> SuiteError {
        let own = [if job.probe().is_some() { "probes" } else { "gates" }, job.id.name()];
        let exception = [&own, &["per_target", job.id.target()], path].concat();
        let is_there = exception.iter().try_fold(&self.tree, |node, key| node.get(key)).is_some();
        self.error(&if is_there { exception } else { [&own, path].concat() }, problem)
    }

    /// As [`Self::error`], for a path within the job's target.
    pub fn target_error(&self, job: &Job, path: &[&str], problem: impl AsRef<str>) -> SuiteError {
        self.error(&[&["targets", job.id.target()], path].concat(), problem)
    }

    /// The target's probes, then its gates.
    pub fn jobs(&self, name: &str, target: &Target) -> Vec<Job> {
        self.suite.jobs(name, target, &self.digest)
    }

    /// Every job of every target.
    pub fn every_job(&self) -> Vec<Job> {
        self.suite.targets.iter().flat_map(|(name, target)| self.jobs(name, target)).collect()
    }

    pub fn source(&self) -> PathBuf {
        self.folder.join(&self.suite.source)
    }
}

pub fn schema() -> schemars::Schema {
    schemars::schema_for!(Suite)
}
