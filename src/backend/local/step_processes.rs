//! Finds and signals all the processes of a step, for `process` and `clean`. They are its process
//! group, and those that left the group, as torchrun's workers do. Those are found in `/proc` by a
//! variable in their environment.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};

use crate::backend::blocking;
use crate::machine::ProcessId;

/// Its value is the folder of the step's slot.
pub const MARK: &str = "PROBEGATE_SANDBOX";

/// Which processes are asked to stop.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// The command's process group, and the marked processes outside it.
    ProcessGroup,
    /// Those in the container that the command starts. The command's own helpers serve the
    /// container's files, so they must live until it has ended.
    PidNamespace,
}

/// Kills its process group when it is dropped, whatever ended the wait.
pub struct StepProcesses {
    pub leader: ProcessId,
    group: Option<Pid>,
    mark: Vec<u8>,
}

fn mark_of(folder: &Path) -> Vec<u8> {
    [MARK.as_bytes(), b"=", folder.as_os_str().as_bytes()].concat()
}

fn all_processes() -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// The living processes of ours whose environment has this entry.
fn marked(mark: &[u8]) -> Vec<Pid> {
    let is_marked = |pid: &Pid| {
        let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry == mark)
    };
    all_processes().filter(is_marked).collect()
}

fn signal_container(mark: &[u8], signal: Signal) {
    let namespace_of = |pid: Pid| std::fs::read_link(format!("/proc/{pid}/ns/pid")).ok();
    let ours = namespace_of(rustix::process::getpid());
    let mut namespaces = marked(mark).into_iter().filter_map(namespace_of);
    let Some(container) = namespaces.find(|it| Some(it) != ours.as_ref()) else { return };
    for pid in all_processes().filter(|&pid| namespace_of(pid).as_ref() == Some(&container)) {
        let _ = kill_process(pid, signal);
    }
}

/// Each gets the signal once: a second TERM would kill a profiler that is writing its trace.
fn signal_those_outside(group: Option<Pid>, mark: &[u8], signal: Signal) {
    for pid in marked(mark).into_iter().filter(|&pid| getpgid(Some(pid)).ok() != group) {
        let _ = kill_process(pid, signal);
    }
}

fn children_of(parent: Pid) -> Vec<Pid> {
    let line = format!("\nPPid:\t{parent}\n");
    let is_child = |pid: &Pid| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status"));
        status.is_ok_and(|status| status.contains(&line))
    };
    all_processes().filter(is_child).collect()
}

fn signal_group(group: Option<Pid>, signal: Signal) {
    let Some(leader) = group else { return };
    // Apptainer's helpers have their own groups and no mark, and a killed leader cannot stop them.
    let is_killed = signal == Signal::KILL && getpgid(Some(leader)) == Ok(leader);
    let helpers = if is_killed { children_of(leader) } else { Vec::new() };
    let _ = kill_process_group(leader, signal);
    for helper in helpers {
        let _ = kill_process(helper, signal);
    }
}

impl StepProcesses {
    pub fn new(pid: u32, folder: &Path) -> Self {
        Self {
            leader: ProcessId::child(pid),
            group: Pid::from_raw(pid as i32),
            mark: mark_of(folder),
        }
    }

    pub async fn signal(&self, scope: Scope, signal: Signal) {
        let group = self.group;
        let mark = self.mark.clone();
        if scope == Scope::PidNamespace {
            let _ = blocking(move || signal_container(&mark, signal)).await;
            return;
        }
        signal_group(group, signal);
        let _ = blocking(move || signal_those_outside(group, &mark, signal)).await;
    }

    pub async fn gone(&self) {
        loop {
            let mark = self.mark.clone();
            if blocking(move || marked(&mark).is_empty()).await.unwrap_or(true) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

impl Drop for StepProcesses {
    fn drop(&mut self) {
        signal_group(self.group, Signal::KILL);
    }
}

/// Kills what still runs of a dead run's step, which had this slot and this first process.
pub fn stop_orphans(folder: &Path, leader: Option<&ProcessId>) {
    let group = leader.and_then(|leader| Pid::from_raw(leader.living_pid()?));
    signal_group(group, Signal::KILL);
    signal_those_outside(group, &mark_of(folder), Signal::KILL);
    // A killed process may still finish a write.
    for _ in 0..40 {
        if marked(&mark_of(folder)).is_empty() {
            break;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
