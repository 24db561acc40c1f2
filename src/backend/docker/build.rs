//! Has the engine build a target's image, as `docker build` would. It sends the tar from `context`
//! and the logins from `login`, and passes the engine's events to `build_log`.

use std::time::Duration;

use bollard::query_parameters::{BuildImageOptions, BuilderVersion};
use futures_util::StreamExt;
use tokio_util::io::ReaderStream;

use super::build_log::BuildLog;
use super::dockerfile::{self, Builder};
use super::engine::Engine;
use super::{client, context, login};
use crate::backend::logs::Log;
use crate::backend::{Destination, Progress, Say, Site, blocking};
use crate::machine::ProcessId;
use crate::outcome::Fault;
use crate::store::{BUILD_LOG, digest};
use crate::suite::{Build, Time};

const BUILD_TIMEOUT: Time = Time(Duration::from_secs(2 * 3600));
/// Docker 23's API version is 1.42.
const FIRST_API_WITH_HEREDOCS: (usize, usize) = (1, 42);

/// The name of a target's built image.
pub fn tag(target: &str, build: &Build) -> String {
    let words: Vec<_> =
        target.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
    let spec = digest::of(serde_json::to_vec(build).unwrap_or_default());
    format!("{}:{}", [&["probegate"], &words[..]].concat().join("-").to_lowercase(), &spec[..12])
}

fn options(
    tag: &str,
    build: &Build,
    dockerfile: String,
    builder: Builder,
    pull: bool,
) -> BuildImageOptions {
    let mut args = client::proxies();
    args.retain(|name, _| !build.args.keys().any(|own| own.eq_ignore_ascii_case(name)));
    let classic = BuildImageOptions {
        dockerfile,
        t: Some(tag.into()),
        rm: true,
        forcerm: true,
        pull: if pull { Some("1".into()) } else { None },
        target: build.target.clone().unwrap_or_default(),
        networkmode: build.network.clone(),
        buildargs: Some(args.into_iter().chain(build.args.clone()).collect()),
        ..Default::default()
    };
    if matches!(builder, Builder::Classic | Builder::Buildah) {
        return classic;
    }
    let session =
        digest::of(format!("{} {tag} {:?}", ProcessId::current(), std::time::Instant::now()));
    BuildImageOptions {
        version: BuilderVersion::BuilderBuildKit,
        session: Some(session),
        ..classic
    }
}

impl Engine {
    fn builder(&self) -> Builder {
        let api = self.api.client_version();
        if self.description.is_podman {
            Builder::Buildah
        } else if matches!(client::variable("DOCKER_BUILDKIT").as_deref(), Some("0" | "false")) {
            Builder::Classic
        } else if (api.major_version, api.minor_version) < FIRST_API_WITH_HEREDOCS {
            Builder::EarlyBuildKit
        } else {
            Builder::BuildKit
        }
    }

    /// Returns the image's id.
    pub async fn build(
        &self,
        tag: &str,
        build: &Build,
        site: &Site,
        to: &Destination,
        say: Say<'_>,
    ) -> Result<String, Fault> {
        say(Progress::Notice(format!("building {tag}")));
        let mut log = Log::create(to, BUILD_LOG)?;
        let limit = build.timeout.unwrap_or(BUILD_TIMEOUT);
        let held = self.name_to_hold();
        let building = self.build_into(
            held.as_deref().unwrap_or(tag),
            build,
            site,
            BuildLog::new(&mut log, say),
        );
        let built = tokio::time::timeout(limit.0, building).await;
        log.finish(None)?;
        let id = built.map_err(|_| {
            Fault::workload(format!("the build took over {limit}; raise build.timeout"))
        })??;
        if held.is_some() {
            self.add_name(&id, tag).await?;
        }
        Ok(id)
    }

    async fn build_into(
        &self,
        tag: &str,
        build: &Build,
        site: &Site,
        mut log: BuildLog<'_>,
    ) -> Result<String, Fault> {
        let context = site.folder.join(&build.context);
        let dockerfile = build.dockerfile.clone();
        // One that cannot be read fails the packing below, with its reason.
        let text =
            crate::text::decode(&std::fs::read(context.join(&dockerfile)).unwrap_or_default());
        let builder = self.builder();
        if let Some(why) = dockerfile::refusal(&text, builder) {
            return Err(Fault::runner(format!("{}: {why}", dockerfile.display())));
        }
        let args = build.args.clone();
        let logins = self.logins(move || login::for_build(&text, &args)).await?;
        let (tar, name) =
            blocking(move || context::pack(&context, &dockerfile)).await?.map_err(|error| {
                let message = format!("cannot pack the build context: {error}");
                let is_disk_full = error.to_string().contains("No space left");
                if is_disk_full { Fault::runner(message) } else { Fault::workload(message) }
            })?;
        let body = bollard::body_try_stream(ReaderStream::with_capacity(
            tokio::fs::File::from_std(tar),
            256 << 10,
        ));
        let mut events = self.api.build_image(
            options(tag, build, name, builder, site.pull),
            Some(logins),
            Some(body),
        );
        while let Some(event) = events.next().await {
            let event = event.map_err(|error| log.blame(&error))?;
            log.take(event)?;
        }
        // By id, since another run may move the tag.
        let id =
            log.image.ok_or_else(|| Fault::runner("the engine ended the build with no image"))?;
        Ok(self.image_id(&id).await?.unwrap_or(id))
    }
}
