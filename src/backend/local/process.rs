//! Runs a step's command as a process of this machine, with its output going to the logs.

use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

use super::fault;
pub use super::step_processes::Scope;
use super::step_processes::StepProcesses;
use crate::backend::deadline::StopSignal;
use crate::backend::{Deadline, Ended, Logs, Started, Stream};
use crate::machine::{self, Holder};
use crate::outcome::Fault;
use crate::plan::Step;
use crate::store::{Ending, Role};

/// How long a process that we could not find may keep the job's output open.
const DRAIN: Duration = Duration::from_secs(2);

/// The status as a shell would give it.
fn code_of(status: ExitStatus) -> i64 {
    status.code().unwrap_or(128 + status.signal().unwrap_or(0)).into()
}

/// `command` must have [`super::MARK`] set to `folder`, which is the step's own.
pub async fn run(
    command: &mut Command,
    folder: &Path,
    scope: Scope,
    logs: &Logs,
    deadline: Deadline,
    started: Started<'_>,
) -> Result<Ended, Fault> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.process_group(0).spawn().map_err(fault)?;
    let began = Instant::now();
    let processes = StepProcesses::new(child.id().unwrap_or_default(), folder);
    started(Holder::Process(processes.leader.clone()));
    let stdout = pump(child.stdout.take(), Stream::Stdout, logs);
    let stderr = pump(child.stderr.take(), Stream::Stderr, logs);
    let mut pumps = std::pin::pin!(async { tokio::try_join!(stdout, stderr) });
    let mut job = std::pin::pin!(async {
        let ending = wait(&mut child, &processes, scope, &deadline).await;
        let time = began.elapsed();
        processes.signal(Scope::ProcessGroup, Signal::KILL).await;
        let _ = tokio::time::timeout(DRAIN, async { tokio::join!(child.wait(), processes.gone()) })
            .await;
        ending.map(|ending| Ended { ending, time, logs_are_whole: true, disk_full: None })
    });
    let mut ended = tokio::select! {
        pumped = &mut pumps => {
            pumped?;
            job.await?
        }
        ended = &mut job => {
            let drained = tokio::time::timeout(DRAIN, pumps).await.ok().transpose()?;
            Ended { logs_are_whole: drained.is_some(), ..ended? }
        }
    };
    ended.disk_full = Some([folder, Path::new("/tmp")].into_iter().any(machine::is_disk_full));
    Ok(ended)
}

/// In a terminal, has a shell make the command the foreground job, so that Ctrl-C reaches it alone.
pub fn in_foreground(step: &mut Step) {
    let is_terminal = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    // That step's command is the job's, and the shell that opens in its place does this by itself.
    if is_terminal && step.role != Role::Shell {
        let shell = ["sh", "-c", r#"trap : INT; set -m; "$@"; exit $?"#, "probegate"];
        step.command.splice(..0, shell.map(String::from));
    }
}

/// Runs a command with this process's input and output, and ends what it leaves running.
pub async fn attend(
    command: &mut Command,
    folder: &Path,
    cancel: &CancellationToken,
    started: Started<'_>,
) -> Result<i64, Fault> {
    let mut child = command.kill_on_drop(true).spawn().map_err(fault)?;
    let processes = StepProcesses::new(child.id().unwrap_or_default(), folder);
    started(Holder::Process(processes.leader.clone()));
    let status = cancel.run_until_cancelled(child.wait()).await;
    processes.signal(Scope::ProcessGroup, Signal::KILL).await;
    status.ok_or_else(Fault::interrupted)?.map(code_of).map_err(fault)
}

/// Waits for the command to end, or asks it to at the deadline.
async fn wait(
    child: &mut Child,
    processes: &StepProcesses,
    scope: Scope,
    deadline: &Deadline,
) -> Result<Ending, Fault> {
    let stop = tokio::select! {
        status = child.wait() => return Ok(Ending::Code(code_of(status.map_err(fault)?))),
        stop = deadline.passed() => stop,
    };
    for request in stop.requests {
        let signal = match request.signal {
            StopSignal::Int => Signal::INT,
            StopSignal::Term => Signal::TERM,
        };
        processes.signal(scope, signal).await;
        let all_gone = async {
            let _ = child.wait().await;
            processes.gone().await;
        };
        tokio::select! {
            _ = all_gone => break,
            () = deadline.grace(request.grace) => {}
        }
    }
    stop.ending
}

async fn pump(
    pipe: Option<impl AsyncRead + Unpin>,
    stream: Stream,
    logs: &Logs,
) -> Result<(), Fault> {
    let Some(mut pipe) = pipe else { return Ok(()) };
    let mut buffer = vec![0; 64 << 10];
    while let count @ 1.. = pipe.read(&mut buffer).await.map_err(fault)? {
        logs.write(stream, buffer[..count].to_vec().into()).await?;
    }
    Ok(())
}
