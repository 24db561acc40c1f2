//! Finds what changed in each target's image and on its runner, for `compare`. It reads the
//! inventories and job records of the two sides.

use indexmap::IndexMap;
use serde::Serialize;

use super::ComparedRun;
use crate::inventory::{Change, Inventory, Kind, Packages};
use crate::store::Record;

#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PackageChange {
    /// The target, as the later side names it.
    pub target: String,
    #[serde(flatten)]
    pub change: Change,
}

/// What one side knows of one target.
#[derive(Default)]
struct Known {
    inventory: Option<Inventory>,
    runner: Option<Packages>,
    inherited: Option<Packages>,
}

/// `None` if the release that wrote the record kept no more than the driver.
fn runner_of(record: &Record) -> Option<Packages> {
    let runner = &record.runner;
    let mut packages = Packages::default();
    packages.add(Kind::Runner, "kernel", runner.kernel.as_ref()?);
    if let Some(driver) = &runner.driver {
        packages.add(Kind::Runner, "amdgpu driver", driver);
    }
    for (name, version) in &runner.firmware {
        packages.add(Kind::Runner, &format!("firmware {name}"), version);
    }
    Some(packages)
}

fn known(side: &ComparedRun) -> IndexMap<&str, Known> {
    let mut targets: IndexMap<_, Known> = IndexMap::new();
    for (entry, record, folder) in side.stored.jobs().filter(|(it, ..)| side.key(&it.id).is_some())
    {
        let known = targets.entry(entry.id.target()).or_default();
        if known.runner.is_none() {
            known.runner = runner_of(record);
        }
        if known.inherited.is_none() {
            known.inherited.clone_from(&record.target.inherited_env);
        }
        if entry.id.is_setup() && known.inventory.is_none() {
            known.inventory = Inventory::read(&folder.0);
        }
    }
    targets
}

/// A side that has no inventory is not said to lack every package. It gets a line in `notes`.
pub fn changes(a: &ComparedRun, b: &ComparedRun, notes: &mut Vec<String>) -> Vec<PackageChange> {
    let before = known(a);
    let mut all = Vec::new();
    for (target, now) in known(b) {
        let Some(then) = before.get(a.target.as_deref().unwrap_or(target)) else { continue };
        let mut changes = Vec::new();
        let has_image =
            |known: &Known| known.inventory.as_ref().is_some_and(|it| it.image.is_some());
        if has_image(then) != has_image(&now) {
            let lacking = if has_image(then) { &b.name } else { &a.name };
            notes.push(format!("{lacking} has no inventory of an image for {target}, so its packages are not compared"));
        } else if let Some(then) = &then.inventory
            && let Some(now) = &now.inventory
        {
            changes = then.all().changes_to(&now.all());
        }
        for pair in [(&then.runner, &now.runner), (&then.inherited, &now.inherited)] {
            if let (Some(then), Some(now)) = pair {
                changes.extend(then.changes_to(now));
            }
        }
        all.extend(
            changes.into_iter().map(|change| PackageChange { target: target.into(), change }),
        );
    }
    all.sort_by_key(|it| !it.change.is_of_rocm());
    all
}
