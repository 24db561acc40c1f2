//! YAML to a validated suite, and the suite to jobs.

mod error;
mod job;
mod locate;
mod model;
mod shapes;
mod validate;
mod values;

use std::io::Read;
use std::path::{Path, PathBuf};

pub use error::SuiteError;
pub use job::{Job, Kind, Need, Origin, Profile, SETUP, Work};
pub use model::{
    Build, Container, Counters, JunitExpect, KernelExpect, Limits, Map, Passes, ResourceMode,
    Suite, Target,
};
pub use shapes::{Bounds, Count, EnvValue, Sought};
pub use values::{Iterations, Pattern, Size, Time, WorkPath};

const MAX_BYTES: u64 = 16 << 20;
const MAX_BRACKETS_DEEP: i64 = 1000;

/// A suite that loaded, with the text that it came from.
#[derive(Debug)]
pub struct SuiteFile {
    pub path: PathBuf,
    /// The folder that its paths are relative to.
    pub folder: PathBuf,
    pub text: String,
    pub suite: Suite,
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
        let suite = loop {
            match locate::lint(&text).and_then(|()| serde_yaml::from_str(&text)) {
                Ok(suite) => break suite,
                Err(error) if mend_case(&mut text, &error).is_some() => {}
                Err(error) => return Err(SuiteError::from_yaml(path, &text, &error)),
            }
        };
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new(".")).into();
        let mut file = Self { path: path.to_owned(), folder, text, suite };
        file.restore_unquoted()?;
        validate::suite(&file)?;
        Ok(file)
    }

    /// An error that quotes the line of the key at `path`.
    pub fn error(&self, path: &[&str], problem: impl AsRef<str>) -> SuiteError {
        SuiteError::new(
            &self.path,
            &self.text,
            locate::position(&self.text, path),
            problem.as_ref(),
        )
    }

    pub fn source(&self) -> PathBuf {
        self.folder.join(&self.suite.source)
    }

    /// `RATE: 0.10` must reach the job as `0.10`.
    fn restore_unquoted(&mut self) -> Result<(), SuiteError> {
        let Suite { targets, probes, gates, .. } = &mut self.suite;
        let envs = (targets.iter_mut().map(|(name, target)| ("targets", name, &mut target.env)))
            .chain(probes.iter_mut().map(|(name, probe)| ("probes", name, &mut probe.env)))
            .chain(gates.iter_mut().map(|(name, gate)| ("gates", name, &mut gate.env)));
        let mut unquoted = Vec::new();
        for (section, name, env) in envs {
            let own = env.iter_mut().filter(|(_, value)| matches!(value, EnvValue::Unquoted(())));
            unquoted.extend(own.map(|(key, value)| {
                ([section, name, "env", key].map(String::from).to_vec(), value)
            }));
        }
        let mut texts: locate::Scalars =
            unquoted.iter().map(|(path, _)| (path.clone(), String::new())).collect();
        if !texts.is_empty() {
            locate::raw(&self.text, &mut texts)
                .map_err(|error| SuiteError::from_yaml(&self.path, &self.text, &error))?;
        }
        for (path, value) in unquoted {
            *value = EnvValue::Text(texts.remove(&path).unwrap_or_default());
        }
        Ok(())
    }
}

/// Rewrites a key that differs from a known one only in letter case.
fn mend_case(text: &mut String, error: &serde_yaml::Error) -> Option<()> {
    let unknown = error::Unknown::from(error)?;
    let known = unknown.known.iter().find(|known| known.eq_ignore_ascii_case(&unknown.name))?;
    let start = error.location()?.index();
    let span = start..start + known.len();
    (*text.get(span.clone())? == unknown.name).then(|| text.replace_range(span, known))
}

pub fn schema() -> schemars::Schema {
    schemars::schema_for!(Suite)
}
