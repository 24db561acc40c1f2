//! Writes the parts of the script of `repro --print` that are the same on every back end. The job's
//! own back end supplies the rest.

use super::site::absolute;
use super::{Backend, Reproduction};
use crate::machine::Gpu;
use crate::plan::Step;
use crate::suite::{EnvValue, Map};
use crate::text::command;

/// Commands that run the job just as we do, and leave its files in a new folder.
pub fn transcript(backend: &dyn Backend, job: &Reproduction) -> String {
    let mut lines: Vec<String> = vec!["(".into(), "set -e".into(), "files=$(mktemp -d)".into()];
    lines.extend(backend.transcript(job));
    lines.push(r#"echo "exit $status; the job's files are in $files""#.into());
    lines.push(r#"exit "$status""#.into());
    lines.push(")".into());
    lines.join("\n")
}

impl Reproduction<'_> {
    /// `probegate pack …`, which writes the job's source as a tar.
    pub(super) fn pack_line(&self) -> String {
        let source = &self.site.source;
        let mut words =
            vec![self.probegate.display().to_string(), "pack".into(), absolute(&source.root)];
        if source.with_git {
            words.push("--with-git".into());
        }
        words.extend(source.include.iter().map(|glob| format!("--include={glob}")));
        let mounted = self.job.work.mounted_in_workspace();
        words.extend(mounted.iter().map(|path| format!("--mounted={}", path.display())));
        command(words)
    }

    /// One step's share of the job's GPUs.
    pub(super) fn gpus_of(&self, step: &Step) -> &[Gpu] {
        match &step.gpu {
            Some(need) => &self.gpus[..need.count.min(self.gpus.len())],
            None => &[],
        }
    }
}

/// `NAME="$FROM" ` for each secret. The suite's names are checked to be plain words.
pub(super) fn secret_assignments(env: &Map<EnvValue>) -> String {
    let assignment = |(name, value): (&String, &EnvValue)| match value {
        EnvValue::Secret(secret) => Some(format!("{name}=\"${}\" ", secret.from_env)),
        EnvValue::Text(_) => None,
    };
    env.iter().filter_map(assignment).collect()
}
