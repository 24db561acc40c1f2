//! Implements [`Sandboxes`] for one target in the engine.
//!
//! It fetches the image, and `fixtures` finds what every container of the target needs. `source`
//! then decides how steps get their workspace, `step` makes each step's container, and `prepared`
//! saves and reuses the result of `prepare`. `containers` holds the state that they share.

mod containers;
mod fixtures;
mod prepared;
mod source;
mod step;

use async_trait::async_trait;
pub use containers::Containers;

use super::build;
use super::cache::CacheVolume;
use super::checkout::{self, OnCheckout};
use super::container::EngineContainer;
use super::engine::Engine;
use super::sandbox::Base;
use super::spec::Spec;
use crate::backend::checkout::additions;
use crate::backend::saved::SavedName;
use crate::backend::workspace::{Prepared, Start};
use crate::backend::{Destination, Sandbox, Sandboxes, Say};
use crate::machine::Gpu;
use crate::outcome::Fault;
use crate::plan::Step;
use crate::store::Image;
use crate::suite::Origin;

pub const FASTER: &str =
    "use a Docker that runs as root, or keep large files in a mount or a cache";

#[async_trait(?Send)]
impl Sandboxes for Containers {
    async fn fetch_image(&self, log: &Destination, say: Say<'_>) -> Result<Option<Image>, Fault> {
        let engine = self.engine().await?;
        let site = &self.shared.site;
        let mut image = match &self.setup.work.origin {
            Origin::Host => return Ok(None),
            Origin::Image(name) => {
                Image::new(name, &engine.pull_and_hold(name, site.pull, say).await?)
            }
            Origin::Build(build) => {
                let name = build::tag(self.setup.id.target(), build);
                Image::new(&name, &engine.build(&name, build, site, log, say).await?)
            }
        };
        self.base.borrow_mut().image.clone_from(&image.id);
        let config = engine.settings_of(&image.id).await?;
        if matches!(self.setup.work.origin, Origin::Image(_)) {
            image.digest = config.digest_for(&image.name);
        }
        self.make_fixtures(&engine, config).await?;
        Ok(Some(image))
    }

    fn labels(&self) -> Vec<(String, String)> {
        self.fixtures.borrow().image_labels.clone()
    }

    async fn send_source(&self) -> Result<Vec<String>, Fault> {
        self.set_up_workspace().await
    }

    async fn save(&self, name: &SavedName, prepared: &Prepared) -> Result<(), Fault> {
        self.save_prepared(name, prepared).await
    }

    async fn start_from_saved(
        &self,
        name: &SavedName,
        prepared: &Prepared,
        start: Start,
    ) -> Result<bool, Fault> {
        self.reuse_prepared(name, prepared, start).await
    }

    async fn send_source_for_saved(&self) -> Result<(), Fault> {
        self.send_beneath_saved().await
    }

    async fn run_on_checkout(&self, step: &Step, gpus: &[Gpu], say: Say<'_>) -> Result<i64, Fault> {
        if !Engine::is_local() {
            return Err(Fault::runner(
                "the engine is on another machine, so it cannot mount your checkout; use `probegate repro --shell`",
            ));
        }
        let Base { image, start, .. } = self.base.borrow().clone();
        let shell = OnCheckout {
            engine: self.engine().await?,
            shared: &self.shared,
            setup: &self.setup,
            user: self.fixtures.borrow().owner,
            exported: self.shared.scratch.join("prepared"),
            additions: additions(&self.shared, &self.setup, &start),
        };
        if !shell.additions.is_empty() {
            let export = async |it: &EngineContainer| {
                checkout::export(it, &shell.additions, &shell.exported).await
            };
            self.with_prepared(export).await?;
        }
        let caches: Vec<_> = self.fixtures.borrow().caches.iter().map(CacheVolume::mount).collect();
        let settings = &self.setup.work.container;
        let spec = Spec::new(&self.shared.site, settings, step, &image, gpus, &[]);
        shell.run(spec, &caches, say).await
    }

    fn is_worth_making_early(&self) -> bool {
        true
    }

    fn why_slow(&self) -> Option<String> {
        let why = self.fixtures.borrow().why_no_overlay.clone()?;
        let may_be_large = !self.is_small() || self.setup.work.prepare.is_some();
        if !may_be_large {
            return None;
        }
        Some(format!("the workspace is copied, since {why}; {FASTER}"))
    }

    async fn sandbox(&self, step: &Step, gpus: &[Gpu]) -> Result<Box<dyn Sandbox>, Fault> {
        self.make_sandbox(step, gpus).await
    }
}
