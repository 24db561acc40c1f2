//! Builds and pulls.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bollard::errors::Error;
use bollard::query_parameters::{BuildImageOptions, CreateImageOptions};

use futures_util::StreamExt;
use tokio_util::io::ReaderStream;

use super::engine::{Engine, explain, silent};
use super::{context, login};
use crate::backend::logs::Log;
use crate::backend::{Destination, Progress, Say, blocking};
use crate::outcome::Fault;
use crate::store::{BUILD_LOG, digest};
use crate::suite::{Build, Time};

const BUILD_TIMEOUT: Time = Time(Duration::from_secs(2 * 3600));
/// A pull may be silent for this many times the usual, as it unpacks a layer of many gigabytes.
const PULL_PATIENCE: u32 = 10;

/// The name of a target's built image.
pub fn tag(target: &str, build: &Build) -> String {
    let words: Vec<_> =
        target.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
    let spec = digest::of(serde_json::to_vec(build).unwrap_or_default());
    format!("{}:{}", [&["probegate"], &words[..]].concat().join("-").to_lowercase(), &spec[..12])
}

impl Engine {
    pub async fn image_id(&self, image: &str) -> Result<Option<String>, Fault> {
        let found =
            self.look_up(&format!("look up {image}"), self.api.inspect_image(image)).await?;
        Ok(found.and_then(|found| found.id))
    }

    /// The paths that an image declares with `VOLUME`.
    pub(super) async fn volumes_of(&self, image: &str) -> Result<Vec<String>, Fault> {
        let found = self.ask(&format!("look up {image}"), self.api.inspect_image(image)).await?;
        let paths = found.config.and_then(|config| config.volumes).into_iter().flatten();
        Ok(paths.map(|path| path.trim_end_matches('/').to_owned()).collect())
    }

    /// Asks the credential helpers, which are other people's programs and may hang.
    async fn logins<T: Send + 'static>(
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

    /// The image's id, after pulling it if it is missing.
    pub async fn pull(&self, image: &str, say: Say<'_>) -> Result<String, Fault> {
        if let Some(id) = self.image_id(image).await? {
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

    /// Returns the image's id. `folder` is the suite's.
    pub async fn build(
        &self,
        tag: &str,
        build: &Build,
        folder: &Path,
        to: &Destination,
        say: Say<'_>,
    ) -> Result<String, Fault> {
        let (mut log, limit) =
            (Log::create(to, BUILD_LOG)?, build.timeout.unwrap_or(BUILD_TIMEOUT));
        let building = self.build_in(tag, build, folder.join(&build.context), &mut log, say);
        let built = tokio::time::timeout(limit.0, building).await;
        log.finish(None)?;
        built.map_err(|_| {
            Fault::workload(format!("the build took over {limit}; raise build.timeout"))
        })?
    }

    async fn build_in(
        &self,
        tag: &str,
        build: &Build,
        context: PathBuf,
        log: &mut Log,
        say: Say<'_>,
    ) -> Result<String, Fault> {
        say(Progress::Notice(format!("building {tag}")));
        let dockerfile = build.dockerfile.clone();
        // One that cannot be read fails the packing below, with its reason.
        let text = std::fs::read(context.join(&dockerfile)).unwrap_or_default();
        let args = build.args.clone();
        let logins =
            self.logins(move || login::for_build(&String::from_utf8_lossy(&text), &args)).await?;
        let tar =
            blocking(move || context::pack(&context, &dockerfile)).await?.map_err(|error| {
                let full = error.to_string().contains("No space left");
                (if full { Fault::runner } else { Fault::workload })(format!(
                    "cannot pack the build context: {error}"
                ))
            })?;
        let options = BuildImageOptions {
            dockerfile: context::DOCKERFILE.into(),
            t: Some(tag.into()),
            rm: true,
            forcerm: true,
            buildargs: Some(build.args.clone().into_iter().collect()),
            ..Default::default()
        };
        let body = bollard::body_try_stream(ReaderStream::with_capacity(
            tokio::fs::File::from_std(tar),
            256 << 10,
        ));
        let mut events = self.api.build_image(options, Some(logins), Some(body));
        let (mut id, mut step, mut full) = (None, String::new(), false);
        while let Some(event) = events.next().await {
            let event = match event {
                Ok(event) => event,
                Err(error) => {
                    log.write(format!("{}\n", explain(&error)).as_bytes(), None)?;
                    return Err(blame(&error, &step, full));
                }
            };
            if let Some(bollard::models::BuildInfoAux::Default(image)) = event.aux {
                id = image.id;
            }
            let text = event.stream.unwrap_or_default();
            log.write(text.as_bytes(), None)?;
            full |= text.contains("No space left on device");
            if text.get(..5).is_some_and(|word| word.eq_ignore_ascii_case("step ")) {
                step = text.trim().to_owned();
                say(Progress::Notice(step.clone()));
            } else if let Some(line) = event.status.as_deref().or(text.trim().lines().last()) {
                say(Progress::Status(format!("{} | {line}", crate::text::clip(&step, 60))));
            }
        }
        // By id, since another run may move the tag.
        let id = self.image_id(id.as_deref().unwrap_or(tag)).await?;
        id.ok_or_else(|| Fault::runner("the engine ended the build with no image"))
    }
}

/// A step that fails is the workload's doing; a base image that cannot be had is the runner's.
fn blame(error: &Error, step: &str, full: bool) -> Fault {
    let why = explain(error);
    let from_engine =
        matches!(error, Error::DockerStreamError { .. } | Error::DockerResponseServerError { .. });
    let fetching = step.to_uppercase().contains(": FROM ")
        && !why.contains("invalid reference")
        && !why.contains("should not be blank");
    let at = if step.is_empty() {
        String::new()
    } else {
        format!(" at `{}`", crate::text::clip(step, 200))
    };
    let message = format!("the build failed{at}: {why}");
    match !from_engine || fetching || full || why.contains("no space left") {
        true => Fault::runner(message),
        false => Fault::workload(message),
    }
}
