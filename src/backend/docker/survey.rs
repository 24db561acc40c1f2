//! Reads from an image what `target` must know before it can set up a step: the user's ids, which
//! folders are missing, and what the image has in its own `/workspace`.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::container::EngineContainer;
use super::download::{Entries, kind_of};
use super::spec::WORKSPACE;
use crate::backend::blocking;
use crate::backend::keep::copy_failed;
use crate::backend::workspace::{Kind, Start};
use crate::outcome::Fault;
use crate::source::Owner;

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
    for place in places {
        for folder in place.ancestors().skip(1).filter(|folder| folder.parent().is_some()) {
            if image.look_at(folder).await?.is_some() {
                break;
            }
            missing.insert(folder.to_owned());
        }
    }
    Ok(missing)
}

/// What an image has at `/workspace`.
#[derive(Default)]
pub struct OwnWorkspace {
    /// It is a link or a file, which no overlay can be mounted at.
    pub is_no_folder: bool,
    pub has_folders: bool,
    /// Its files that the source lacks.
    pub extra: Vec<PathBuf>,
}

impl OwnWorkspace {
    /// Blocks. It adds to `start` what jobs get from the image.
    pub fn read(image: &EngineContainer, start: &mut Start) -> Result<Self, Fault> {
        let mut own = Self::default();
        let read = Entries::new(image.download(WORKSPACE)).for_each(|path, first_name, entry| {
            let kind = if first_name.is_some() { Kind::File } else { kind_of(entry) };
            if path == Path::new("") {
                own.is_no_folder = kind != Kind::Folder;
                return Ok(true);
            }
            own.has_folders |= kind == Kind::Folder;
            let folder = path.parent().filter(|folder| *folder != "");
            let is_covered = start.entries.contains_key(path)
                || start.is_mounted(path)
                || folder.is_some_and(|folder| start.entries.get(folder) != Some(&Kind::Folder));
            if !is_covered {
                let target = match entry.link_name()? {
                    Some(target) if kind == Kind::Link => Some(target.into_owned()),
                    _ => None,
                };
                start.add(path.to_owned(), kind, target);
                if kind != Kind::Folder {
                    own.extra.push(path.to_owned());
                }
            }
            Ok(true)
        });
        read.map_err(copy_failed)?;
        Ok(own)
    }
}
