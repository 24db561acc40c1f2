//! Keeps the lock folder, through which the runs on one machine avoid each other's GPUs. `pool`
//! takes its locks here.
//!
//! A run holds a GPU by a file lock, which the kernel releases if the run dies. Its job may live
//! on, so each job also leaves a claim: an empty file whose name says who uses the GPU.

use std::fmt;
use std::fs::{self, File, Permissions, TryLockError};
use std::hash::{BuildHasher, BuildHasherDefault};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;

use super::{Gpu, Machine, ProcessId};
use crate::outcome::Fault;

/// What runs a job on a GPU.
#[derive(Clone, Debug, PartialEq)]
pub enum Holder {
    Container(String),
    Process(ProcessId),
}

impl Holder {
    pub fn parse(text: &str) -> Option<Self> {
        match text.split_once('.')? {
            ("container", id) => Some(Self::Container(id.into())),
            ("process", id) => ProcessId::parse(id).map(Self::Process),
            _ => None,
        }
    }

    pub fn in_file_name(&self) -> String {
        match self {
            Self::Container(id) => format!("container.{id}"),
            Self::Process(id) => format!("process.{id}"),
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Container(id) => write!(f, "container {id:.12}"),
            Self::Process(id) => write!(f, "process {}", id.pid()),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Shared,
    Exclusive,
}

#[derive(Clone)]
pub struct Locks {
    folder: PathBuf,
    /// Keeps a sysroot's GPUs apart from the machine's and from another sysroot's.
    prefix: String,
}

impl Locks {
    pub fn of(machine: &Machine) -> Self {
        // Not $TMPDIR, which CI systems set for each job.
        let folder =
            std::env::var_os("PROBEGATE_LOCK_DIR").unwrap_or("/tmp/probegate-locks".into());
        let hash =
            |root: &PathBuf| BuildHasherDefault::<rustc_hash::FxHasher>::new().hash_one(root);
        let prefix = machine.sysroot.as_ref().map(|root| format!("{:016x}-", hash(root)));
        Self { prefix: prefix.unwrap_or_default(), ..Self::in_folder(folder.into()) }
    }

    pub fn in_folder(folder: PathBuf) -> Self {
        Self { folder, prefix: String::new() }
    }

    fn name(&self, gpu: &Gpu, ending: &str) -> String {
        format!("{}{}.{ending}", self.prefix, gpu.render)
    }

    /// A file that is about no one GPU.
    pub(super) fn path_named(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{}{name}", self.prefix))
    }

    pub(super) fn path_of(&self, gpu: &Gpu, ending: &str) -> PathBuf {
        self.folder.join(self.name(gpu, ending))
    }

    /// `None` if the lock is taken.
    pub fn try_lock(&self, gpu: &Gpu) -> Result<Option<File>, Fault> {
        self.try_lock_file(&self.name(gpu, "lock"), Access::Exclusive)
    }

    /// Locks the file called `name` until the returned one is dropped; `None` if the lock is taken.
    pub fn try_lock_file(&self, name: &str, access: Access) -> Result<Option<File>, Fault> {
        let path = self.folder.join(name);
        let lock = || -> io::Result<Option<File>> {
            // Runs of different users share the folder and the files.
            if !self.folder.is_dir() {
                fs::create_dir_all(&self.folder)?;
                let _ = fs::set_permissions(&self.folder, Permissions::from_mode(0o1777));
            }
            if let Ok(file) = File::create_new(&path) {
                file.set_permissions(Permissions::from_mode(0o644))?;
            }
            let flags = rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK;
            let file = File::options().read(true).custom_flags(flags.bits() as i32).open(&path)?;
            let locked = match access {
                Access::Shared => file.try_lock_shared(),
                Access::Exclusive => file.try_lock(),
            };
            match locked {
                Ok(()) => Ok(Some(file)),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            }
        };
        lock().map_err(|error| {
            let remedy = "set PROBEGATE_LOCK_DIR to a folder that every run here can write";
            Fault::runner(format!("cannot lock {}: {error}; {remedy}", path.display()))
        })
    }

    /// If the claim cannot be made, the lock still guards the GPU for as long as this run lives.
    pub fn claim(&self, gpu: &Gpu, holder: &Holder) {
        let _ = File::create_new(self.path_of(gpu, &holder.in_file_name()));
    }

    pub fn release(&self, gpu: &Gpu, holder: &Holder) {
        let _ = fs::remove_file(self.path_of(gpu, &holder.in_file_name()));
    }

    pub(super) fn claims(&self, gpu: &Gpu) -> Vec<Holder> {
        let start = self.name(gpu, "");
        let names = self.folder.read_dir().into_iter().flatten().flatten().map(|it| it.file_name());
        names.filter_map(|name| Holder::parse(name.to_str()?.strip_prefix(&start)?)).collect()
    }
}
