//! YAML to a validated suite, and the suite to jobs.

mod error;
mod expand;
mod expect;
mod glob;
mod job;
mod matrix;
mod place;
mod profiling;
mod release;
mod substitute;
mod vars;
mod work;

mod model;
mod mount;
mod shapes;
mod tree;
mod typed;
mod units;
mod validate;
mod values;

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use expand::{Expanded, Lineage, Variant};
use tree::Node;

pub use error::SuiteError;
pub use expect::{
    ArrayExpect, CodeExpect, CodeKernelExpect, JunitExpect, KernelExpect, MetricExpect,
    MetricLimits,
};
pub use glob::Glob;
pub use job::{Baseline, Job, Kind};
pub use model::{Build, Container, Limits, Map, Suite, Target};
pub use mount::{CachePlace, Mount, WORKSPACE};
pub use profiling::{Counters, Passes, TraceFormat};
pub use release::Release;
pub use shapes::{Bounds, Count, EnvValue, TextPattern};
pub use units::{GpuTime, Slowdown};
pub use values::{Iterations, Pattern, Size, Time, WorkPath};
pub use vars::Values;
pub use work::{DOCKER_ARCHIVE, Need, Origin, Preparation, Profile, Work, is_image_file, is_sif};

const MAX_BYTES: u64 = 16 << 20;
const MAX_BRACKETS_DEEP: i64 = 1000;

/// Where the source is, and what the suite adds to it.
#[derive(Clone, Debug)]
pub struct SourceRules {
    pub root: PathBuf,
    pub with_git: bool,
    /// Ignored files to copy all the same.
    pub include: Vec<Glob>,
}

/// Lists the files and folders that jobs get, for the globs of a matrix.
pub type ListSource = fn(&SourceRules) -> std::io::Result<Vec<PathBuf>>;

/// For a suite that comes with no checkout.
pub const NO_SOURCE: ListSource = |_| Err(std::io::Error::other("this suite has none"));

/// A suite that loaded, with the text that it came from.
#[derive(Clone, Debug)]
pub struct SuiteFile {
    pub path: PathBuf,
    /// The folder that its paths are relative to.
    pub folder: PathBuf,
    pub text: String,
    /// Of `text`.
    pub digest: std::sync::Arc<str>,
    /// Each once for each of its architectures, with what it takes from the suite filled in.
    pub targets: Map<Target>,
    pub values: Values,
    /// The variables that can change what a job does, or how it is judged.
    pub decisive_vars: BTreeSet<String>,
    variants: Vec<Variant>,
}

impl SuiteFile {
    pub fn load(path: &Path, given: &Values, list: ListSource) -> Result<Self, SuiteError> {
        let path = &if path.is_dir() { path.join("probegate.yaml") } else { path.to_owned() };
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(path).and_then(|f| f.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        let problem = match read {
            Ok(size) if size as u64 > MAX_BYTES => {
                "over the limit of 16 MiB; is it a suite?".into()
            }
            Ok(_) => return Self::parse(path, crate::text::decode(&bytes), given, list),
            Err(error) => format!("{error}; name a suite file, or write one with `probegate init`"),
        };
        Err(SuiteError::new(path, "", None, &problem))
    }

    pub fn parse(
        path: &Path,
        text: String,
        given: &Values,
        list: ListSource,
    ) -> Result<Self, SuiteError> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let parsed = Self::parse_lines(path, text.clone(), given, list);
        // YAML takes such a space for a letter, and so reports an error somewhere else.
        if parsed.is_err()
            && let Some(error) = SuiteError::odd_space(path, &text)
            && Self::parse_lines(path, text.replace(error::is_odd_space, " "), given, list).is_ok()
        {
            return Err(error);
        }
        parsed
    }

    fn parse_lines(
        path: &Path,
        mut text: String,
        given: &Values,
        list: ListSource,
    ) -> Result<Self, SuiteError> {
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
        let folder: PathBuf =
            path.parent().filter(|folder| *folder != "").unwrap_or(Path::new(".")).into();
        let Expanded { variants, targets, values, decisive_vars } =
            expand::expand(tree, &folder, given, list)
                .map_err(|problem| SuiteError::new(path, &text, problem.at, &problem.message))?;
        let completed = |(name, lineage): (String, Lineage)| {
            let target = variants[lineage.variant].suite.complete_target(&name, lineage);
            (name, target)
        };
        let targets = targets.into_iter().map(completed).collect();
        let digest = crate::text::sha256(&text).into();
        let file = Self {
            path: path.to_owned(),
            folder,
            text,
            digest,
            targets,
            values,
            decisive_vars,
            variants,
        };
        validate::suite(&file)?;
        Ok(file)
    }

    /// For the keys that hold for the whole suite.
    pub fn suite(&self) -> &Suite {
        &self.variants[0].suite
    }

    /// The targets that `name` stands for: one, or one for each of its architectures.
    pub fn targets_called<'a>(
        &'a self,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a String, &'a Target)> {
        self.targets
            .iter()
            .filter(move |(whole, target)| *whole == name || target.lineage.declared == name)
    }

    /// Refuses a `--set` that names no variable, as a typo would.
    pub fn check_set<'a>(
        &self,
        mut names: impl Iterator<Item = &'a String>,
    ) -> Result<(), SuiteError> {
        let Some(name) = names.find(|name| !self.values.vars.contains_key(*name)) else {
            return Ok(());
        };
        let hint = crate::text::suggest(name, self.values.vars.keys().map(String::as_str));
        Err(self
            .error(&["vars"], format!("--set names `{name}`, which is not under `vars`; {hint}")))
    }

    /// The end of an error about a target that the suite lacks.
    pub fn suggest_target(&self, name: &str) -> String {
        let names =
            self.targets.iter().flat_map(|(whole, target)| [&target.lineage.declared, whole]);
        crate::text::suggest(name, names.map(String::as_str))
    }

    /// The target's probes, then its gates.
    pub fn jobs(&self, name: &str, target: &Target) -> Vec<Job> {
        self.variants[target.lineage.variant].jobs(name, target, &self.digest)
    }

    /// Every job of every target.
    pub fn every_job(&self) -> Vec<Job> {
        self.targets.iter().flat_map(|(name, target)| self.jobs(name, target)).collect()
    }

    pub fn source(&self) -> PathBuf {
        self.folder.join(&self.suite().source)
    }
}

pub fn schema() -> schemars::Schema {
    schemars::schema_for!(Suite)
}
