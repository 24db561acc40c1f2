//! Parses the command line, runs the chosen command, and turns its result into the exit code. Each
//! command has a file with its flags, which calls the module that does the work and prints the
//! result.

mod bisect;
mod bundle;
mod clean;
mod compare;
mod doctor;
mod flags;
mod help;
mod history;
mod init;
mod kernels;
mod merge;
mod pack;
mod plan;
mod print;
mod profile;
#[cfg(test)]
mod reference;
mod replay;
mod repro;
mod run;
mod shell;
mod status;
mod suggest;
mod trace;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use status::Exit;

use crate::outcome::{Fault, exit};

const AFTER_HELP: &str = "\
Example:
  probegate init demo && cd demo && probegate run --recorded

Exit codes:
  0  every planned check passed          4    a check proved nothing
  1  a check failed                      70   a bug in probegate
  2  bad command line, suite or file     128+ stopped by that signal: 130 is SIGINT
  3  the runner is at fault";

/// GPU CI for ROCm: green means every planned check ran, saw evidence, and was shown able to fail.
#[derive(Parser)]
#[command(name = "probegate", version, after_help = AFTER_HELP, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Run(run::Args),
    Shell(shell::Args),
    Plan(plan::Args),
    Trace(trace::Args),
    Profile(profile::Args),
    Kernels(kernels::Args),
    Doctor(doctor::Args),
    Replay(replay::Args),
    Repro(repro::Args),
    Compare(compare::Args),
    Bisect(bisect::Args),
    Bundle(bundle::Args),
    History(history::Args),
    Suggest(suggest::Args),
    Merge(merge::Args),
    Clean(clean::Args),
    Pack(pack::Args),
    /// Print the suite file's JSON Schema
    #[command(after_help = "Example:\n  probegate schema > probegate.schema.json")]
    Schema,
    /// Print completions for a shell
    #[command(after_help = "Example:\n  probegate completions bash > probegate.bash")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

async fn dispatch(command: Command) -> Exit {
    match command {
        Command::Init(args) => args.run(),
        Command::Run(args) => args.run().await,
        Command::Shell(args) => args.run().await,
        Command::Plan(args) => args.run(),
        Command::Trace(args) => args.run(),
        Command::Profile(args) => args.run().await,
        Command::Kernels(args) => args.run(),
        Command::Doctor(args) => args.run().await,
        Command::Replay(args) => args.run(),
        Command::Repro(args) => args.run().await,
        Command::Compare(args) => args.run(),
        Command::Bisect(args) => args.run().await,
        Command::Bundle(args) => args.run(),
        Command::History(args) => args.run(),
        Command::Suggest(args) => args.run(),
        Command::Merge(args) => args.run(),
        Command::Clean(args) => args.run().await,
        Command::Pack(args) => args.run(),
        Command::Schema => print::json(&crate::suite::schema()).map(|()| exit::OK),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "probegate", &mut script);
            print::with(|out| out.write_all(&script)).map(|()| exit::OK)
        }
    }
}

/// Runs the command line that this process was given.
pub fn main() -> ExitCode {
    let matches = help::with_grouped_commands(Cli::command()).get_matches();
    let command = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let result = runtime.map_err(|error| Fault::runner(error).into()).and_then(|runtime| {
        let work = std::panic::AssertUnwindSafe(|| runtime.block_on(dispatch(command)));
        let result = std::panic::catch_unwind(work)
            .unwrap_or_else(|_| Err(Fault::internal("a panic").into()));
        // Work that was abandoned after a signal must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    ExitCode::from(result.unwrap_or_else(|error| {
        print::aside(&format!("error: {error:#}"));
        error.downcast_ref::<Fault>().map_or(exit::INPUT, |fault| fault.cause.exit_code())
    }))
}
