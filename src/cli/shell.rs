//! `probegate shell` has `execute` set up one target and open a shell there.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::ensure;

use super::flags::{DEFAULT_SUITE, Leasing, Set};
use super::print;
use super::status::Exit;
use crate::execute::{Request, Shell};
use crate::store::Selection;
use crate::text;

/// Open a shell in a target, after its `prepare`, on your own checkout
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probegate shell\n  probegate shell rocm-7.2 --gpu-count 1 -- pytest -x --pdb"
)]
pub struct Args {
    /// The target; it may be left out if the suite has only one
    target: Option<String>,
    /// Run this command instead of a shell, and exit as it does
    #[arg(last = true)]
    command: Vec<String>,
    /// The suite file
    #[arg(long, value_name = "FILE", default_value = DEFAULT_SUITE)]
    suite: PathBuf,
    /// Reserve this many GPUs for as long as the shell is open
    #[arg(long, value_name = "N", default_value_t = 0)]
    gpu_count: usize,
    /// Run `prepare` afresh, with empty caches
    #[arg(long)]
    no_cache: bool,
    #[command(flatten)]
    set: Set,
    #[command(flatten)]
    leasing: Leasing,
    #[command(flatten)]
    runtime: super::flags::ChooseRuntime,
}

impl Args {
    pub async fn run(self) -> Exit {
        ensure!(
            !self.command.is_empty() || io::stdin().is_terminal(),
            "a shell needs a terminal; to run one command, write `probegate shell -- COMMAND`"
        );
        let file = self.set.load(&self.suite, &Default::default())?;
        let selection = Selection {
            no_cache: self.no_cache,
            runtime: self.runtime.or_default(),
            ..Selection::default()
        };
        let shell = Shell { target: self.target, command: self.command, gpu_count: self.gpu_count };
        let say = |news: String| print::aside(&text::line(&news));
        shell.open(Request::new(file, selection), &self.leasing.options(), say).await
    }
}
