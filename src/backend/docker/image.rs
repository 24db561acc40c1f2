//! Asks the engine to find, pull, name and remove images, and reads what an image declares. A pull
//! uses the credentials from `login`.

use std::sync::atomic::{AtomicUsize, Ordering};

use bollard::query_parameters::{CreateImageOptions, RemoveImageOptions, TagImageOptions};
use futures_util::StreamExt;

use super::engine::{Engine, explain, silent};
use super::labels::HELD;
use super::login;
use crate::backend::{Progress, Say, blocking};
use crate::machine::ProcessId;
use crate::outcome::Fault;

/// A pull may be silent for this many times the usual, as it unpacks a layer of many gigabytes.
const PULL_PATIENCE: u32 = 10;

/// What an image declares.
pub struct ImageSettings {
    /// The paths of its `VOLUME`s.
    pub volumes: Vec<String>,
    /// Its `USER`, or nothing.
    pub user: String,
    pub labels: Vec<(String, String)>,
    /// `REPOSITORY@sha256:…` for each registry that it came from or went to.
    pub digests: Vec<String>,
}

impl ImageSettings {
    /// The digest in the repository that `name` has, or else in any.
    pub fn digest_for(&self, name: &str) -> Option<String> {
        let is_its = |digest: &&String| {
            let repository = digest.split('@').next().unwrap_or_default();
            name.strip_prefix(repository)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '@']))
        };
        self.digests.iter().find(is_its).or(self.digests.first()).cloned()
    }
}

impl Engine {
    pub async fn image_id(&self, image: &str) -> Result<Option<String>, Fault> {
        let found =
            self.look_up(&format!("look up {image}"), self.api.inspect_image(image)).await?;
        Ok(found.and_then(|found| found.id))
    }

    /// Removes a name, and the image too if that was its last. One that is not there is no error.
    pub async fn remove_image(&self, image: &str) -> Result<(), Fault> {
        let removal = self.api.remove_image(image, None::<RemoveImageOptions>, None);
        self.look_up(&format!("remove {image}"), removal).await.map(drop)
    }

    pub(super) async fn settings_of(&self, image: &str) -> Result<ImageSettings, Fault> {
        let found = self.ask(&format!("look up {image}"), self.api.inspect_image(image)).await?;
        let config = found.config.unwrap_or_default();
        let volumes = config.volumes.into_iter().flatten();
        Ok(ImageSettings {
            volumes: volumes.map(|path| path.trim_end_matches('/').to_owned()).collect(),
            user: config.user.unwrap_or_default(),
            labels: config.labels.into_iter().flatten().collect(),
            digests: found.repo_digests.unwrap_or_default(),
        })
    }

    /// A name of this run's own, if the engine would delete an image whose name another run moves.
    pub(super) fn name_to_hold(&self) -> Option<String> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let name = format!("{HELD}:{}.{number}", ProcessId::current());
        if self.description.uses_containerd_store { Some(name) } else { None }
    }

    /// `name` is `REPOSITORY:TAG`.
    pub(super) async fn add_name(&self, image: &str, name: &str) -> Result<(), Fault> {
        let (repo, tag) = name.rsplit_once(':').unwrap_or((name, "latest"));
        let options = TagImageOptions { repo: Some(repo.into()), tag: Some(tag.into()) };
        self.ask(&format!("name {image}"), self.api.tag_image(image, Some(options))).await
    }

    /// As [`Self::pull`], and the image then stays until the run ends.
    pub async fn pull_and_hold(
        &self,
        image: &str,
        refresh: bool,
        say: Say<'_>,
    ) -> Result<String, Fault> {
        let id = self.pull(image, refresh, say).await?;
        if let Some(name) = self.name_to_hold() {
            let found = self.ask(&format!("look up {image}"), self.api.inspect_image(&id)).await?;
            // Removing the only name of an image would remove the image.
            if found.repo_tags.is_some_and(|names| !names.is_empty()) {
                self.add_name(&id, &name).await?;
            }
        }
        Ok(id)
    }

    /// Asks the credential helpers, which are other people's programs and may hang.
    pub(super) async fn logins<T: Send + 'static>(
        &self,
        ask: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let answer = tokio::time::timeout(self.patience, blocking(ask)).await;
        answer.map_err(|_| {
            Fault::runner(
                "Docker's credential helper does not answer; see `credsStore` in its config.json",
            )
        })?
    }

    /// The image's id, after pulling it if it is missing, or with `refresh` if its tag may have moved.
    async fn pull(&self, image: &str, refresh: bool, say: Say<'_>) -> Result<String, Fault> {
        let is_current = |id: &String| !refresh || image.contains('@') || id == image;
        if let Some(id) = self.image_id(image).await?.filter(is_current) {
            return Ok(id);
        }
        say(Progress::Notice(format!("pulling {image}")));
        // With no tag the engine would pull every tag there is.
        let tagged = image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
        let from_image = Some(if tagged { image.to_owned() } else { format!("{image}:latest") });
        let unpulled = |why| {
            Fault::runner(format!(
                "cannot pull {image}: {why}; check its name, the network and `docker login`"
            ))
        };
        let name = image.to_owned();
        let login = self.logins(move || login::for_image(&name)).await?;
        let mut steps = self.api.create_image(
            Some(CreateImageOptions { from_image, ..Default::default() }),
            None,
            login,
        );
        let patience = PULL_PATIENCE * self.patience;
        let stalled = |_| silent(&format!("pull {image}"), patience);
        while let Some(step) =
            tokio::time::timeout(patience, steps.next()).await.map_err(stalled)?
        {
            let step = step.map_err(|error| unpulled(explain(&error)))?;
            let bytes = step.progress_detail.and_then(|done| done.current.zip(done.total));
            let bytes = bytes.map(|(done, all)| format!("{} of {} MB", done >> 20, all >> 20));
            say(Progress::Status(
                [step.status, step.id, bytes].map(Option::unwrap_or_default).join(" "),
            ));
        }
        self.image_id(image).await?.ok_or_else(|| unpulled("it is still missing".into()))
    }
}
