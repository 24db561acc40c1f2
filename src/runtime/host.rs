//! Runs a step on this machine, in a private copy of the source.

use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::logs::Log;
use super::script::{self, Step};
use super::secrets::Secrets;
use super::source::Payload;
use super::{Deadline, GRACE, blocking};
use crate::evidence::Ending;
use crate::host::{Gpu, MASKS, Owner};
use crate::outcome::Fault;
use crate::suite::Work;

/// How long a process that left the job's group may keep its output open.
const DRAIN: Duration = Duration::from_secs(1);

/// Names the job's first process, so that `clean` can stop a job whose run was killed.
const LEADER: &str = "leader";

/// Kills the jobs that still run in a dead run's temporary folder.
pub fn stop_orphans(scratch: &Path) {
    for job in scratch.read_dir().into_iter().flatten().flatten() {
        let leader = std::fs::read_to_string(job.path().join(LEADER)).unwrap_or_default();
        drop(Group(Owner::parse(&leader).and_then(|leader| Pid::from_raw(leader.living_pid()?))));
    }
}

pub struct Workdir {
    folder: TempDir,
    command: Command,
}

fn fault(error: io::Error) -> Fault {
    Fault::runner(format!("cannot run on this machine: {error}"))
}

/// Kills the job's whole process group when it is dropped, whatever ended the wait.
struct Group(Option<Pid>);

impl Group {
    fn signal(&self, signal: Signal) {
        self.0.map(|group| kill_process_group(group, signal));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

async fn pump(pipe: Option<impl AsyncRead + Unpin>, log: &mut Log) -> Result<(), Fault> {
    let (Some(mut pipe), mut buffer) = (pipe, vec![0; 64 << 10]) else { return Ok(()) };
    while let count @ 1.. = pipe.read(&mut buffer).await.map_err(fault)? {
        log.write(&buffer[..count])?;
    }
    Ok(())
}

/// ROCr's mask alone, since the others would count within it.
pub fn mask(gpus: &[Gpu]) -> String {
    let indexes: Vec<_> = gpus.iter().map(|gpu| gpu.index.to_string()).collect();
    if indexes.is_empty() { "-1".into() } else { indexes.join(",") }
}

impl Workdir {
    pub async fn create(
        scratch: &Path,
        work: &Work,
        step: Step,
        gpus: &[Gpu],
        payload: Payload,
        secrets: &Secrets,
    ) -> Result<Self, Fault> {
        let folder = tempfile::tempdir_in(scratch).map_err(fault)?;
        let root = folder.path().to_owned();
        let mut command = Command::new("sh");
        command.args(script::arguments(work, step, &root.join("probegate/out").to_string_lossy()));
        command.current_dir(root.join("workspace")).env("HOME", root.join("probegate/home"));
        for name in secrets.names().map(String::as_str).chain(MASKS) {
            command.env_remove(name);
        }
        command.env(MASKS[0], mask(gpus));
        command.envs(work.env.iter().map(|(name, value)| (name, secrets.reveal(value))));
        let unpack = move || {
            let source: Box<dyn Read> = match payload.source {
                Some(path) => Box::new(io::BufReader::new(std::fs::File::open(path)?)),
                None => Box::new(io::empty()),
            };
            tar::Archive::new(source.chain(&payload.rest[..])).unpack(root)
        };
        blocking(unpack).await?.map_err(fault)?;
        Ok(Self { folder, command })
    }

    pub async fn run(
        &mut self,
        [stdout, stderr]: &mut [Log; 2],
        deadline: Deadline<'_>,
    ) -> Result<Ending, Fault> {
        let command =
            self.command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.process_group(0).spawn().map_err(fault)?;
        let group = Group(child.id().and_then(|pid| Pid::from_raw(pid as i32)));
        if let Some(pid) = child.id() {
            std::fs::write(self.folder.path().join(LEADER), Owner::child(pid).to_string())
                .map_err(fault)?;
        }
        let (out, err) = (child.stdout.take(), child.stderr.take());
        let mut pumps =
            std::pin::pin!(async { tokio::try_join!(pump(out, stdout), pump(err, stderr)) });
        let mut ending = std::pin::pin!(async {
            let ending = tokio::select! {
                status = child.wait() => status.map_err(fault).map(|status| {
                    Ending::Code(status.code().unwrap_or(128 + status.signal().unwrap_or(0)).into())
                }),
                stopped = deadline.passed() => {
                    group.signal(Signal::TERM);
                    let _ = tokio::time::timeout(GRACE, child.wait()).await;
                    stopped
                }
            };
            group.signal(Signal::KILL);
            let _ = tokio::time::timeout(DRAIN, child.wait()).await;
            ending
        });
        tokio::select! {
            pumped = &mut pumps => pumped.map(|_| ending)?.await,
            ending = &mut ending => tokio::time::timeout(DRAIN, pumps).await.unwrap_or(Ok(((), ()))).and(ending),
        }
    }

    pub async fn shell(&mut self) -> Result<i64, Fault> {
        Ok(self.command.status().await.map_err(fault)?.code().unwrap_or(1).into())
    }

    /// A folder as a tar, so that it is unpacked under the same rules as a container's.
    pub fn download(&self, folder: &str) -> Result<Box<dyn Read + Send>, Fault> {
        let (reader, writer) = io::pipe().map_err(fault)?;
        let root = self.folder.path().join(folder);
        Ok(Box::new(Packed(reader, Some(std::thread::spawn(move || pack(root, writer))))))
    }
}

fn pack(root: PathBuf, out: io::PipeWriter) -> io::Result<()> {
    // Without its end marker, a tar that failed half way cannot be taken for a whole one.
    let mut tar = std::mem::ManuallyDrop::new(tar::Builder::new(&out));
    tar.follow_symlinks(false);
    for entry in walkdir::WalkDir::new(&root).follow_root_links(false).min_depth(1) {
        let entry = entry.map_err(io::Error::other)?;
        if entry.file_type().is_file() || entry.file_type().is_symlink() {
            let name =
                Path::new("top").join(entry.path().strip_prefix(&root).unwrap_or(entry.path()));
            tar.append_path_with_name(entry.path(), name)?;
        }
    }
    tar.finish()
}

/// Gives the packing thread's error in place of the end of the stream.
struct Packed(io::PipeReader, Option<std::thread::JoinHandle<io::Result<()>>>);

impl Read for Packed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        if let Some(packer) = self.1.take_if(|_| count == 0 && !buffer.is_empty()) {
            packer.join().map_err(|_| io::Error::other("packing failed"))??;
        }
        Ok(count)
    }
}
