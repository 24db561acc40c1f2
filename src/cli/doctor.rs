//! `probegate doctor` prints what `crate::doctor` finds, and turns that into an exit code.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::flags::{Format, Gpus};
use super::print;
use super::status::Exit;
use crate::backend::{Health, Item};
use crate::doctor::examine;
use crate::outcome::exit;

/// Say whether this runner can do the job, and how to fix it if not
///
/// It exits 3 if a check fails. Its JSON has `exit_code` and `checks`, each with `id`, `status`,
/// `message` and `remedy`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probegate doctor --format json")]
pub struct Args {
    /// The suite file [default: probegate.yaml, if it is here]
    suite: Option<PathBuf>,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Exit 4 if anything is unknown
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    gpus: Gpus,
    #[command(flatten)]
    runtime: super::flags::ChooseRuntime,
    /// Ask only for this architecture's GPUs
    #[arg(long, value_name = "ARCH")]
    arch: Option<String>,
    #[command(flatten)]
    tags: super::flags::ChooseTags,
    #[command(flatten)]
    set: super::flags::Set,
}

fn line(finding: &Item) -> String {
    let status = match finding.status {
        Health::Ok => "ok",
        Health::Warn => "warn",
        Health::Fail => "FAIL",
        Health::Unknown => "unknown",
    };
    let remedy = finding.remedy.map(|remedy| format!("; {remedy}")).unwrap_or_default();
    format!("{status:8}{:17} {}{remedy}\n", finding.id, finding.message)
}

impl Args {
    pub async fn run(self) -> Exit {
        let default = Path::new("probegate.yaml");
        let file = match &self.suite {
            Some(path) => Some(self.set.load(path, &Default::default())?),
            None if default.exists() => Some(self.set.load(default, &Default::default())?),
            None => None,
        };
        let arch = self.arch.as_deref().map(str::to_lowercase);
        if let Some(file) = &file {
            let jobs = file.every_job();
            crate::plan::archs(&jobs, arch.as_deref())?;
            crate::plan::check_tags(&self.tags.tags(), &jobs)?;
        }
        let findings = examine(
            file.as_ref(),
            arch.as_deref(),
            &self.tags.tags(),
            &self.gpus.machine(),
            self.gpus.gpus.as_deref(),
            self.runtime.or_default(),
        )
        .await;
        let count = |status| findings.iter().filter(|finding| finding.status == status).count();
        let failed = count(Health::Fail);
        let unknown = count(Health::Unknown);
        let code = if failed > 0 {
            exit::RUNNER
        } else if unknown > 0 && self.strict {
            exit::UNPROVED
        } else {
            exit::OK
        };
        let sysroot = self.gpus.machine().sysroot;
        match self.format {
            Format::Json => print::json(
                &json!({ "schema": 1, "exit_code": code, "sysroot": sysroot, "checks": findings }),
            )?,
            Format::Text => {
                let under = sysroot
                    .map(|root| format!(", under the sysroot {}", root.display()))
                    .unwrap_or_default();
                print::text(&format!(
                    "{}{failed} failed, {unknown} unknown{under}",
                    findings.iter().map(line).collect::<String>()
                ))?;
            }
        }
        Ok(code)
    }
}
