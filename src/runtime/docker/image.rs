//! Builds and pulls.

use std::path::PathBuf;

use bollard::errors::Error;
use bollard::query_parameters::{BuildImageOptions, CreateImageOptions};

use futures_util::StreamExt;
use tokio_util::io::ReaderStream;

use super::{Engine, context, explain, failed, is_missing, login};
use crate::evidence::digest;
use crate::outcome::Fault;
use crate::runtime::logs::Log;
use crate::runtime::{Progress, Say, blocking};
use crate::suite::Build;

/// The name of a target's built image.
pub fn tag(target: &str, build: &Build) -> String {
    let words: Vec<_> =
        target.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
    let spec = digest::of(serde_json::to_vec(build).unwrap_or_default());
    format!("{}:{}", [&["probegate"], &words[..]].concat().join("-").to_lowercase(), &spec[..12])
}

impl Engine {
    pub async fn image_id(&self, image: &str) -> Result<Option<String>, Fault> {
        match self.0.inspect_image(image).await {
            Ok(found) => Ok(found.id),
            Err(error) if is_missing(&error) => Ok(None),
            Err(error) => Err(failed(&format!("look up {image}"))(error)),
        }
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
        let mut steps = self.0.create_image(
            Some(CreateImageOptions { from_image, ..Default::default() }),
            None,
            login::for_image(image),
        );
        while let Some(step) = steps.next().await {
            let step = step.map_err(|error| unpulled(explain(&error)))?;
            let bytes = step.progress_detail.and_then(|done| done.current.zip(done.total));
            let bytes = bytes.map(|(done, all)| format!("{} of {} MB", done >> 20, all >> 20));
            say(Progress::Status(
                [step.status, step.id, bytes].map(Option::unwrap_or_default).join(" "),
            ));
        }
        self.image_id(image).await?.ok_or_else(|| unpulled("it is still missing".into()))
    }

    /// Builds in `context`, and returns the image's id.
    pub async fn build(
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
        let logins = login::for_build(&String::from_utf8_lossy(&text), &build.args);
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
        let mut events = self.0.build_image(options, Some(logins), Some(body));
        let (mut id, mut step, mut full) = (None, String::new(), false);
        while let Some(event) = events.next().await {
            let event = match event {
                Ok(event) => event,
                Err(error) => {
                    log.write(format!("{}\n", explain(&error)).as_bytes())?;
                    return Err(blame(&error, &step, full));
                }
            };
            id = event.aux.and_then(|image| image.id).or(id);
            let text = event.stream.unwrap_or_default();
            log.write(text.as_bytes())?;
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
