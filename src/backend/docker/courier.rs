//! Takes a step's folders to an engine that cannot use them where they are, and brings them back.
//!
//! They go as one tar into a volume, through a container that is never started. The step's own
//! container binds them from there, just as it would bind ours.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::container::{EngineContainer, Upload, VolumeMount};
use super::engine::Engine;
use super::overlay::Volume;
use super::spec::Spec;
use super::unpack::{Sent, Unpacking};
use crate::backend::keep::copy_failed;
use crate::backend::workspace::Bind;
use crate::backend::workspace::files::{allow_reading, visit_own};
use crate::backend::{Launch, blocking};
use crate::outcome::Fault;
use crate::source::{FileTime, Owner};

/// Where the courier has the volume. No image has anything there to fill it with.
const PLACE: &str = "/probegate-transfer";

pub struct Courier {
    container: EngineContainer,
    volume: Volume,
    owner: Option<Owner>,
    /// The sandbox's root, and then the caches. The volume has each under its number.
    folders: Vec<PathBuf>,
    sent: Arc<Mutex<Sent>>,
}

impl Courier {
    pub async fn new(
        engine: &Engine,
        image: &str,
        launch: &Launch,
        owner: Option<Owner>,
    ) -> Result<Self, Fault> {
        let volume = Volume::create(engine, &[]).await?;
        let mut spec = Spec::idle(image);
        spec.volumes.push(VolumeMount { volume: volume.name.clone(), place: PLACE.into() });
        let container = EngineContainer::create(engine, &spec).await?;
        let caches = launch.caches.iter().map(|cache| cache.source.clone());
        let folders = [launch.root.clone()].into_iter().chain(caches).collect();
        Ok(Self { container, volume, owner, folders, sent: Arc::default() })
    }

    /// Sends all but the caches' files, and returns `binds` as the engine must make them.
    pub async fn send_workspace(&self, mut binds: Vec<Bind>) -> Result<Vec<Bind>, Fault> {
        let mut in_caches = Vec::new();
        for bind in &mut binds {
            let mut folders = self.folders.iter().enumerate();
            let found =
                folders.find_map(|(number, it)| Some((number, bind.source.strip_prefix(it).ok()?)));
            let (number, rest) = found.ok_or_else(|| Fault::internal("a bind is of no sandbox"))?;
            let name: PathBuf = Path::new(&number.to_string()).join(rest).components().collect();
            bind.source = Path::new(&self.volume.path).join(&name);
            if number > 0 {
                in_caches.push(name);
            }
        }
        self.send(0..1, in_caches).await.map(|()| binds)
    }

    /// It is done at the last moment, so that they hold what the steps before this one left.
    pub async fn send_caches(&self) -> Result<(), Fault> {
        if self.folders.len() > 1 {
            self.send(1..self.folders.len(), Vec::new()).await
        } else {
            Ok(())
        }
    }

    async fn send(
        &self,
        numbers: std::ops::Range<usize>,
        empty: Vec<PathBuf>,
    ) -> Result<(), Fault> {
        let folders = self.folders.clone();
        let sent = self.sent.clone();
        let fill = move |tar: &mut Upload| {
            let mut sent = sent.lock().unwrap_or_else(PoisonError::into_inner);
            empty.iter().try_for_each(|name| tar.add_folder(name))?;
            numbers
                .into_iter()
                .try_for_each(|number| pack(tar, &folders[number], number, &mut sent))
        };
        self.container.upload_to(PLACE, self.owner, fill).await
    }

    /// Makes in our folders the changes that the step, which `began` then, made in its own.
    pub async fn bring_back(&self, began: FileTime) -> Result<(), Fault> {
        let tar = self.container.download(&format!("{PLACE}/"));
        let folders = self.folders.clone();
        let unpacking = Unpacking {
            sent: std::mem::take(&mut self.sent.lock().unwrap_or_else(PoisonError::into_inner)),
            began: Some(began),
            rounds_times: self.container.engine.description.is_podman,
        };
        let find = move |path: &Path| {
            let mut parts = path.iter();
            let folder = folders.get(parts.next()?.to_str()?.parse::<usize>().ok()?)?;
            Some(folder.join(parts.as_path()).components().collect())
        };
        blocking(move || unpacking.unpack(tar, &find)).await?.map_err(copy_failed)
    }

    pub async fn remove(&self) -> Result<(), Fault> {
        self.container.remove().await?;
        self.volume.remove(&self.container.engine).await
    }
}

fn pack(tar: &mut Upload, folder: &Path, number: usize, sent: &mut Sent) -> io::Result<()> {
    let mut first_names: HashMap<u64, PathBuf> = HashMap::new();
    let mut all = Vec::new();
    visit_own(folder, &[], &mut |path, metadata| all.push((path.to_owned(), metadata)))?;
    for (path, metadata) in all {
        let name: PathBuf = Path::new(&number.to_string()).join(&path).components().collect();
        let whole: PathBuf = folder.join(path).components().collect();
        allow_reading(&whole, &metadata, folder)?;
        let has_several_names = |it: &Metadata| it.is_file() && it.nlink() > 1;
        match first_names.get(&metadata.ino()) {
            Some(first) => tar.add_hard_link(&name, first, &metadata)?,
            None => tar.add(&whole, &name, &metadata)?,
        }
        if has_several_names(&metadata) {
            first_names.entry(metadata.ino()).or_insert(name);
        }
        sent.insert(whole, metadata);
    }
    Ok(())
}
