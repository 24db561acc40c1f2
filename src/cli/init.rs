//! `probegate init` writes a suite for the project in a folder, or the built-in suites. `init/`
//! makes their text.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::print;
use super::status::Exit;
use crate::init::{self, Found, built_in};
use crate::machine::Machine;
use crate::outcome::exit;
use crate::text;

const SUITE: &str = "probegate.yaml";

/// Write a suite for this project, or in an empty folder the built-in suites
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  probegate init\n  probegate init --builtin ci/gpu")]
pub struct Args {
    /// The top of the project, or a new folder; no file is overwritten
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Write the built-in suites, with their containers, probes and recordings, even in a project
    #[arg(long)]
    builtin: bool,
}

fn write_new(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    let written = made.and_then(|()| File::create_new(path)?.write_all(bytes));
    written.with_context(|| format!("cannot write {}", path.display()))
}

impl Args {
    pub fn run(self) -> Exit {
        let is_built_in = self.builtin || init::is_empty(&self.dir);
        print::text(&if is_built_in { self.write_built_in()? } else { self.write_for_project()? })?;
        Ok(exit::OK)
    }

    fn write_built_in(&self) -> anyhow::Result<String> {
        let files = built_in::files(&self.dir);
        let taken =
            files.iter().map(|(path, _)| path).filter(|path| path.symlink_metadata().is_ok());
        let taken = text::list(taken.map(|path| path.display()));
        ensure!(
            taken.is_empty(),
            "these files are already there, so nothing was written: {taken}; choose another folder"
        );
        files.iter().try_for_each(|(path, bytes)| write_new(path, bytes))?;
        let suite = text::quote(&self.dir.join(SUITE).display().to_string());
        Ok(format!(
            "wrote {} files
  on any machine:     probegate run {suite} --recorded
  on a gfx942 runner: probegate run {suite}
The second pulls two PyTorch images: about 70 GB for ROCm 6.4, and about 10 GB compressed for 7.2.
To pull only the smaller one, add --only 'rocm-7.2/*'.",
            files.len()
        ))
    }

    fn write_for_project(&self) -> anyhow::Result<String> {
        let path = self.dir.join(SUITE);
        ensure!(
            path.symlink_metadata().is_err(),
            "{} is already there, so nothing was written; to start again, move it away",
            path.display()
        );
        let gpu = Machine::default().gpus().unwrap_or_default().into_iter().next();
        let found = Found::in_project(&self.dir, gpu.map(|gpu| gpu.arch))?;
        let is_newly_ignored = init::ignore_run_folders(&self.dir)?;
        write_new(&path, found.suite().as_bytes())?;

        let mut lines = vec![match &found.names()[..] {
            [] => format!("wrote {SUITE}"),
            names => format!("wrote {SUITE}, for {}", text::line(&text::list(names))),
        }];
        if is_newly_ignored {
            lines.push("added the run folders to .gitignore".into());
        }
        lines.extend(found.gaps.iter().cloned());
        if !found.has_gates() {
            lines.push(
                "found no pytest, ctest or ruff to run, so put your test command in it".into(),
            );
        }
        if found.has_tests() && found.arch.is_none() {
            lines.push(
                "this machine has no AMD GPU, so the tests ask for none; see `gpu` in it".into(),
            );
        }
        if found.has_image() {
            lines.push(
                "the first run builds that image, and ROCm's can be tens of gigabytes".into(),
            );
        }
        let enter = format!("cd {} && ", text::quote(&self.dir.display().to_string()));
        lines.push(format!(
            "next: {}probegate run",
            if self.dir == Path::new(".") { "" } else { &enter }
        ));
        Ok(lines.join("\n"))
    }
}
