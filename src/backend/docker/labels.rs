//! Labels whatever a run makes in the engine, and finds and removes things by those labels. A run
//! does that for its own things when it ends, and `clean` does it for dead runs.

use std::collections::HashMap;
use std::time::Duration;

use bollard::errors::Error;
use bollard::query_parameters::{
    ListContainersOptions, ListImagesOptions, ListVolumesOptions, RemoveContainerOptions,
    RemoveImageOptions, RemoveVolumeOptions,
};

use super::engine::{Engine, failed, is_missing, once_settled, silent};
use crate::machine::{self, ProcessId};
use crate::outcome::Fault;

const OWNER: &str = "probegate.owner";
/// Seconds since 1970 after which no live run can still need it.
const EXPIRES: &str = "probegate.expires";
/// Beyond a thing's own time: the longest that a job could wait for its turn.
const SLACK: Duration = Duration::from_secs(24 * 3600);
/// The machine that its run was on.
const MACHINE: &str = "probegate.machine";
/// The folder of the state that a container, or the image that was made from it, belongs to.
pub const STATE: &str = "probegate.state";
/// An image that a run uses is given the name `HELD:OWNER.NUMBER`, where a store needs that.
pub const HELD: &str = "probegate-in-use";

/// The id of the user who runs probegate, as a label's value.
pub fn user() -> String {
    rustix::process::getuid().as_raw().to_string()
}

fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

/// The labels of a thing that this process needs for about `time`.
pub fn ours(time: Duration) -> HashMap<String, String> {
    let expiry = now() + (time + SLACK).as_secs();
    HashMap::from([
        (OWNER.into(), ProcessId::current().to_string()),
        (EXPIRES.into(), expiry.to_string()),
        (MACHINE.into(), machine::identity()),
    ])
}

/// In the order in which they can be removed.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Container,
    Volume,
    Image,
}

/// Something that some run made.
pub struct Labelled {
    pub kind: Kind,
    pub id: String,
    pub owner: ProcessId,
    expired: bool,
    is_from_this_machine: bool,
}

impl Labelled {
    fn new(kind: Kind, id: String, labels: &HashMap<String, String>) -> Option<Self> {
        let expiry = labels.get(EXPIRES).and_then(|time| time.parse::<u64>().ok());
        let owner = ProcessId::parse(labels.get(OWNER)?)?;
        Some(Self {
            kind,
            id,
            owner,
            expired: expiry.is_some_and(|time| time < now()),
            is_from_this_machine: labels.get(MACHINE) == Some(&machine::identity()),
        })
    }

    /// One of the names that runs give the images that they use.
    fn held(name: String) -> Option<Self> {
        let (_, tag) = name.rsplit_once(&format!("{HELD}:"))?;
        let owner = tag.split('.').next()?;
        let owner = ProcessId::parse(owner)?;
        Some(Self {
            kind: Kind::Image,
            id: name,
            owner,
            expired: false,
            is_from_this_machine: true,
        })
    }

    /// `None` if its run is out of our sight, and may still be alive.
    pub fn is_dead(&self) -> Option<bool> {
        let was_before_restart =
            self.is_from_this_machine && Engine::is_local() && !self.owner.is_of_this_boot();
        match self.owner.is_dead() {
            None if self.expired || was_before_restart => Some(true),
            known => known,
        }
    }
}

impl std::fmt::Display for Labelled {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.id.contains(HELD) {
            return write!(f, "{} {}", self.kind, self.id);
        }
        write!(f, "{} {:.12}", self.kind, self.id.trim_start_matches("sha256:"))
    }
}

pub fn having(label: &str) -> Option<HashMap<String, Vec<String>>> {
    Some([("label".to_owned(), vec![label.to_owned()])].into())
}

impl Engine {
    /// Containers first, and an image before the one that it was made from.
    pub async fn labelled(&self) -> Result<Vec<Labelled>, Fault> {
        let containers =
            ListContainersOptions { all: true, filters: having(OWNER), ..Default::default() };
        let images = ListImagesOptions { all: true, filters: having(OWNER), ..Default::default() };
        let list_containers = once_settled(|| self.api.list_containers(Some(containers.clone())));
        let (containers, volumes, images) = tokio::try_join!(
            self.ask("list containers", list_containers),
            self.ask(
                "list volumes",
                self.api.list_volumes(Some(ListVolumesOptions { filters: having(OWNER) }))
            ),
            self.ask("list images", self.api.list_images(Some(images))),
        )?;
        let containers = containers
            .into_iter()
            .filter_map(|it| Labelled::new(Kind::Container, it.id?, &it.labels?));
        let volumes = volumes
            .volumes
            .into_iter()
            .flatten()
            .filter_map(|it| Labelled::new(Kind::Volume, it.name, &it.labels));
        // One with a name is a user's own, committed from a job's container.
        let is_unnamed = |tags: &[String]| tags.iter().all(|tag| tag.starts_with("<none>"));
        let images = images.into_iter().filter(|it| is_unnamed(&it.repo_tags));
        let images = images.filter_map(|it| Labelled::new(Kind::Image, it.id, &it.labels));
        Ok(containers.chain(volumes).chain(images).chain(self.held_images().await?).collect())
    }

    async fn held_images(&self) -> Result<Vec<Labelled>, Fault> {
        if !self.description.uses_containerd_store {
            return Ok(Vec::new());
        }
        let filters = Some([("reference".to_owned(), vec![HELD.to_owned()])].into());
        let request =
            self.api.list_images(Some(ListImagesOptions { filters, ..Default::default() }));
        let names = self.ask("list images", request).await?.into_iter().flat_map(|it| it.repo_tags);
        Ok(names.filter_map(Labelled::held).collect())
    }

    pub async fn remove(&self, kind: Kind, id: &str) -> Result<(), Fault> {
        let removal = async {
            match kind {
                Kind::Container => {
                    let options = RemoveContainerOptions { force: true, v: true, link: false };
                    self.api.remove_container(id, Some(options)).await
                }
                Kind::Volume => self.api.remove_volume(id, None::<RemoveVolumeOptions>).await,
                Kind::Image => {
                    // Its parent may be an image of the user's that has no name.
                    let options = RemoveImageOptions { noprune: true, ..Default::default() };
                    self.api.remove_image(id, Some(options), None).await.map(drop)
                }
            }
        };
        let doing = format!("remove a {kind}");
        let patience = self.removal_patience;
        match tokio::time::timeout(patience, removal).await.map_err(|_| silent(&doing, patience))? {
            // Someone else is removing it.
            Err(Error::DockerResponseServerError { status_code: 409, .. })
                if kind == Kind::Container =>
            {
                Ok(())
            }
            Err(error) if !is_missing(&error) => Err(failed(&doing)(error)),
            _ => Ok(()),
        }
    }

    pub async fn remove_all_of(&self, owner: &ProcessId) -> Result<(), Fault> {
        let mut all = self.labelled().await?;
        all.retain(|thing| thing.owner == *owner);
        let mut result = Ok(());
        for same_kind in all.chunk_by(|a, b| a.kind == b.kind) {
            let removals = same_kind.iter().map(|thing| self.remove(thing.kind, &thing.id));
            let removed = futures_util::future::join_all(removals).await;
            result = result.and(removed.into_iter().collect());
        }
        result
    }
}
