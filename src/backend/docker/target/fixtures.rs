//! Once a target's image is fetched, this finds the image's user, opens the target's caches, and
//! finds the folders that the user must be given. It reads the image through `survey`.

use std::path::{Path, PathBuf};

use super::containers::{Containers, Fixtures};
use crate::backend::docker::container::EngineContainer;
use crate::backend::docker::engine::Engine;
use crate::backend::docker::image::ImageSettings;
use crate::backend::docker::spec::WORKSPACE;
use crate::backend::docker::survey;
use crate::outcome::Fault;
use crate::source::Owner;

impl Containers {
    /// Finds the image's user, makes the caches, and finds which folders they need.
    pub(super) async fn make_fixtures(
        &self,
        engine: &Engine,
        config: ImageSettings,
    ) -> Result<(), Fault> {
        let mut fixtures = Fixtures {
            owner: Some(Owner::ROOT),
            image_volumes: config.volumes,
            image_labels: config.labels,
            why_no_overlay: engine.description.why_no_overlay().map(str::to_owned),
            ..Fixtures::default()
        };
        for cache in self.shared.site.caches_of(&self.setup) {
            fixtures.caches.push(engine.open_cache(&cache, !self.shared.site.no_cache).await?);
        }
        let user = self.setup.work.container.user.clone().unwrap_or(config.user);
        let is_root = ["", "0", "root", "0:0"].contains(&user.as_str());
        // Root can write anywhere, so nothing more need be known.
        if !is_root {
            let look = async |image: &EngineContainer| {
                fixtures.owner = survey::owner(image, &user).await?;
                self.find_folders(image, &mut fixtures).await
            };
            self.with_idle_container(&[], look).await?;
        }
        self.fixtures.replace(fixtures);
        Ok(())
    }

    /// Finds the folders, at and above mounts and caches, that the image's user must be given.
    async fn find_folders(
        &self,
        image: &EngineContainer,
        fixtures: &mut Fixtures,
    ) -> Result<(), Fault> {
        let start = self.base.borrow().start.clone();
        let mut places: Vec<_> =
            self.setup.work.container.mounts.iter().map(|it| it.place()).collect();
        for cache in &fixtures.caches {
            let place = PathBuf::from(&cache.place);
            let real = match place.strip_prefix(WORKSPACE) {
                Ok(within) => start.follow(within).map(|real| Path::new(WORKSPACE).join(real)),
                // Giving a link the mode of a folder would replace it.
                Err(_) if image.look_at(&place).await?.is_some_and(|found| found.is_link) => None,
                Err(_) => Some(place.clone()),
            };
            if let Some(real) = real {
                fixtures.cache_folders.push(real);
            }
            places.push(place);
        }
        let is_in_a_mount =
            |place: &PathBuf| places.iter().any(|it| it != place && place.starts_with(it));
        let outermost: Vec<_> = (places.iter())
            .filter(|place| !place.starts_with(WORKSPACE) && !is_in_a_mount(place))
            .cloned()
            .collect();
        self.base.borrow_mut().missing_folders = survey::missing_folders(image, &outermost).await?;
        Ok(())
    }
}
