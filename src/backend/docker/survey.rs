//! Finds out what `launcher` must know before it can set up a step: the ids of the image's user,
//! which folders the image lacks, and whether the engine sees this machine's files.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::container::{EngineContainer, VolumeMount};
use super::download::Entries;
use super::engine::Engine;
use super::overlay::Overlay;
use super::spec::{OWN_FOLDERS, Spec, WORKSPACE};
use crate::backend::blocking;
use crate::backend::keep::copy_failed;
use crate::backend::local::{fault, remove_tree};
use crate::backend::workspace::Bind;
use crate::machine::ProcessId;
use crate::outcome::Fault;
use crate::source::Owner;
use crate::text;

/// In a state's folder. It holds one file, whose name says what was found out, and of whom.
const SIGHT: &str = "engine";

/// Whose the workspace's files must be, for `user` as `docker run --user` takes it.
pub async fn owner(image: &EngineContainer, user: &str) -> Result<Option<Owner>, Fault> {
    let (user, group) = user.split_once(':').unwrap_or((user, ""));
    let users = read_text(image, "/etc/passwd").await?;
    let fields = |line| str::split(line, ':').collect::<Vec<_>>();
    let is_the_user =
        |fields: &Vec<&str>| fields.len() > 3 && [fields[0], fields[2]].contains(&user);
    let listed = users.lines().map(fields).find(is_the_user);
    let uid = listed.as_ref().map_or(user, |fields| fields[2]);
    let groups = read_text(image, "/etc/group").await?;
    let named = groups.lines().map(fields).find(|fields| fields.len() > 2 && fields[0] == group);
    let gid = match (named, listed) {
        (Some(group), _) => group[2],
        _ if !group.is_empty() => group,
        (None, Some(user)) => user[3],
        (None, None) => "0",
    };
    match (uid.parse(), gid.parse()) {
        (Ok(uid), Ok(gid)) => Ok(Some(Owner { uid, gid })),
        _ => Ok(None),
    }
}

async fn read_text(image: &EngineContainer, path: &str) -> Result<String, Fault> {
    let tar = image.download(path);
    blocking(move || {
        let mut bytes = Vec::new();
        let read =
            Entries::new(tar).for_each(|_, _, entry| entry.read_to_end(&mut bytes).map(|_| false));
        read.map(|()| String::from_utf8_lossy(&bytes).into_owned()).map_err(copy_failed)
    })
    .await?
}

/// The folders above these places that the image lacks. The engine would make them as root.
pub async fn missing_folders(
    image: &EngineContainer,
    places: &[PathBuf],
) -> Result<BTreeSet<PathBuf>, Fault> {
    let mut missing = BTreeSet::new();
    let is_in_another =
        |place: &&PathBuf| places.iter().any(|it| it != *place && place.starts_with(it));
    for place in places.iter().filter(|it| !it.starts_with(WORKSPACE) && !is_in_another(it)) {
        for folder in place.ancestors().skip(1).filter(|folder| folder.parent().is_some()) {
            if image.has(folder).await? {
                break;
            }
            missing.insert(folder.to_owned());
        }
    }
    Ok(missing)
}

/// What the engine can do with the folders of one state.
#[derive(Default)]
pub struct Sight {
    pub why_unseen: Option<String>,
    pub has_overlays: bool,
}

/// Puts a file in the state, and has the engine look for it. Success is remembered for as long as
/// the engine and this machine stay the same.
pub async fn sight(
    engine: &Engine,
    image: &str,
    state: &Path,
    wants_overlays: bool,
) -> Result<Sight, Fault> {
    let unseen = |why: &str| Ok(Sight { why_unseen: Some(why.into()), has_overlays: false });
    if let Some(why) = engine.why_no_binds() {
        return unseen(why);
    }
    let wants_overlays = wants_overlays && engine.description.has_overlays();
    let us = (ProcessId::current().place(), fs::read_link("/proc/self/ns/mnt").ok(), state);
    let key = text::sha256(format!("{us:?} {} {wants_overlays}", engine.description.id));
    let folder = state.join(SIGHT);
    let answer = |has_overlays: bool| folder.join(format!("{key}-{has_overlays}"));
    if let Some(has_overlays) = [true, false].into_iter().find(|&it| answer(it).exists()) {
        return Ok(Sight { why_unseen: None, has_overlays });
    }
    remove_tree(&folder).and_then(|()| fs::create_dir(&folder)).map_err(fault)?;
    let name = ProcessId::current().to_string();
    fs::write(folder.join(&name), "").map_err(fault)?;
    let is_found = async |spec: Spec| {
        let look = async |it: &EngineContainer| it.has(&Path::new(OWN_FOLDERS).join(&name)).await;
        match engine.with_container(&spec, look).await {
            Err(fault) if super::engine::is_silence(&fault) => Err(fault),
            found => Ok(matches!(found, Ok(true))),
        }
    };
    if !is_found(Spec { binds: vec![Bind::new(&folder, OWN_FOLDERS)], ..Spec::idle(image) }).await?
    {
        return unseen(&format!("the engine cannot see {}", state.display()));
    }
    let mut has_overlays = false;
    if wants_overlays {
        let overlay = Overlay::create(engine, &folder).await?;
        let volume = VolumeMount { volume: overlay.merged.name.clone(), place: OWN_FOLDERS.into() };
        has_overlays = is_found(Spec { volumes: vec![volume], ..Spec::idle(image) }).await?;
        overlay.remove(engine).await?;
    }
    fs::rename(folder.join(name), answer(has_overlays)).map_err(fault)?;
    Ok(Sight { why_unseen: None, has_overlays })
}
