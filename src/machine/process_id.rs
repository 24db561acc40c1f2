//! Identifies a process by what `/proc` says of it, so that another process can tell later whether
//! it is dead. GPU claims, containers and temporary folders are labelled with it.

use std::fmt;
use std::os::unix::fs::MetadataExt;

/// Its text form labels containers and names temporary folders.
#[derive(Clone, Debug, PartialEq)]
pub struct ProcessId {
    uid: u64,
    /// With `namespace`, where `pid` means something.
    boot: u64,
    namespace: u64,
    pid: u64,
    /// Tells a process from a later one with its id.
    started: u64,
}

/// When the process began, in ticks since boot; `None` if it has ended.
fn started(pid: u64) -> Option<u64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The program's name comes first, in brackets, and may itself hold brackets and spaces.
    let (_, after_name) = stat.rsplit_once(") ")?;
    let mut fields = after_name.split(' ');
    let is_zombie = fields.next()? == "Z";
    if is_zombie {
        return None;
    }
    // This is `starttime`, the 22nd field in proc_pid_stat(5).
    fields.nth(18)?.parse().ok()
}

impl ProcessId {
    pub fn current() -> Self {
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let boot =
            boot.replace('-', "").get(..15).and_then(|hex| u64::from_str_radix(hex, 16).ok());
        let pid = std::process::id().into();
        Self {
            uid: rustix::process::getuid().as_raw().into(),
            boot: boot.unwrap_or(0),
            namespace: std::fs::metadata("/proc/self/ns/pid").map_or(0, |link| link.ino()),
            pid,
            started: started(pid).unwrap_or(0),
        }
    }

    /// A child of this process.
    pub fn child(pid: u32) -> Self {
        Self { pid: pid.into(), started: started(pid.into()).unwrap_or(0), ..Self::current() }
    }

    /// The same for the processes of one container, or of one machine until it restarts.
    pub fn place(&self) -> (u64, u64) {
        (self.boot, self.namespace)
    }

    pub fn pid(&self) -> u64 {
        self.pid
    }

    /// Its process id, if it is seen to be alive.
    pub fn living_pid(&self) -> Option<i32> {
        if self.is_dead() == Some(false) { self.pid.try_into().ok() } else { None }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let numbers: Option<Vec<_>> = text.split('-').map(|part| part.parse().ok()).collect();
        let [uid, boot, namespace, pid, started] = numbers?.try_into().ok()?;
        Some(Self { uid, boot, namespace, pid, started })
    }

    pub fn is_our_user(&self) -> bool {
        self.uid == Self::current().uid
    }

    pub fn is_of_this_boot(&self) -> bool {
        self.boot == Self::current().boot
    }

    /// `None` if it ran on another machine or in another container, where we cannot look.
    pub fn is_dead(&self) -> Option<bool> {
        let here = Self::current();
        let is_visible =
            self.boot == here.boot && self.namespace == here.namespace && self.started != 0;
        if !is_visible {
            return None;
        }
        Some(started(self.pid) != Some(self.started))
    }
}

impl fmt::Display for ProcessId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}-{}-{}", self.uid, self.boot, self.namespace, self.pid, self.started)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn only_a_process_that_we_can_see_to_be_gone_is_dead() {
        let us = ProcessId::parse(&ProcessId::current().to_string()).unwrap();
        assert_eq!(us.is_dead(), Some(false));
        assert_eq!(ProcessId { started: us.started + 1, ..us.clone() }.is_dead(), Some(true));
        assert_eq!(ProcessId { namespace: 1, started: 1, ..us }.is_dead(), None);
    }
}
