//! Lists the packages that a target has, and writes them to `inventory.json`.
//!
//! `setup` has an image listed once, with the script of `crate::inventory`, and the result is
//! cached by the image's id. `backend` finds what `prepare` installed.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use super::context::Context;
use super::runner::Runner;
use crate::backend::{Progress, inventory_path};
use crate::inventory::{self, Installed, Inventory, Kind, Packages};
use crate::machine::MASKS;
use crate::outcome::Fault;
use crate::plan::{helper_step, main_step};
use crate::store::{Ending, Role};
use crate::suite::{Job, Time};
use crate::text;
use crate::warning::Warning;

/// ROCm's libraries are tens of gigabytes, and each is read whole.
const TIMEOUT: Time = Time(Duration::from_secs(1200));

/// How the names of the variables that steer ROCm and its frameworks start. Others are not recorded,
/// since they may be private.
const SETTINGS: &str = "HSA_ HIP ROCM_ ROCR_ ROCBLAS_ ROCFFT_ ROCPROF ROC_ AMD_ GPU_ MIOPEN_ NCCL_ RCCL_ PYTORCH_ TORCH_ TRITON_";

impl Runner {
    /// Records the settings that a target's jobs take from this process, if they have no container.
    pub fn note_inherited(&self, setup: &Job, context: Context) {
        let mut record = context.record.borrow_mut();
        if record.target.image.as_ref().is_some_and(|image| !image.declared) {
            return;
        }
        let is_inherited = |name: &str| {
            SETTINGS.split(' ').any(|start| name.starts_with(start))
                && !MASKS.contains(&name)
                && !setup.work.env.contains_key(name)
        };
        let line = |(name, value): (OsString, OsString)| {
            let name = name.to_str().filter(|name| is_inherited(name))?;
            Some(format!("{name}={}\n", text::line(&self.shared.secrets.redact(value.to_str()?))))
        };
        let lines: String = std::env::vars_os().filter_map(line).collect();
        record.target.inherited_env.insert(Packages::default()).add_variables(&lines);
    }

    /// What the target's image has. It must be called before `prepare` changes that.
    pub async fn list_image(&self, setup: &Job, context: Context<'_>) -> Option<Packages> {
        let image = context.record.borrow().target.image.clone()?;
        // With no id to keep the result by, every run would have to read all of ROCm.
        if image.declared {
            return None;
        }
        // A mount or another user would change what can be seen.
        let settings = &setup.work.container;
        let key = serde_json::json!([image.id, settings.user, settings.mounts, inventory::SCRIPT]);
        let path = inventory_path(&text::sha256(key.to_string()));
        let kept = std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut packages: Packages = match kept {
            Some(packages) => packages,
            None => match self.run_listing(setup, context).await {
                Ok(packages) => {
                    // If it cannot be kept, the next run lists the image again.
                    let _ = self.keep(&packages, &path);
                    packages
                }
                Err(fault) => {
                    context.warn(Warning::PackagesNotListed { error: fault.to_string() });
                    return None;
                }
            },
        };
        for (name, value) in context.sandboxes.labels() {
            packages.add(Kind::Label, &name, &value);
        }
        packages.hide_credentials();
        Some(packages)
    }

    fn keep(&self, value: &impl serde::Serialize, path: &Path) -> std::io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)?;
        let draft = tempfile::Builder::new().permissions(readable()).tempfile_in(folder)?;
        std::fs::write(&draft, self.shared.secrets.redact(&serde_json::to_string_pretty(value)?))?;
        draft.persist(path).map(drop).map_err(|error| error.error)
    }

    async fn run_listing(&self, setup: &Job, context: Context<'_>) -> Result<Packages, Fault> {
        (context.say)(Progress::Status("listing the image's packages, once".into()));
        let mut step = helper_step(&main_step(setup, ""), inventory::SCRIPT, TIMEOUT);
        // It lists the image's own variables, which the target's would hide.
        step.env.clear();
        let helper = self.run_helper(&step, &[], context).await?;
        let ending = helper.ending;
        let listing = match helper.stdout {
            Some(listing) if ending == Ending::SUCCESS => listing,
            _ => return Err(Fault::runner(format!("the listing ended in {ending}, or was cut"))),
        };
        let mut packages = Packages::default();
        let lacking = text::list(packages.add_listing(&listing));
        if !lacking.is_empty() {
            context.warn(Warning::InventoryNotWhole { lacking });
        }
        Ok(packages)
    }

    /// Writes `inventory.json`, if there is anything to put in it.
    pub fn write_inventory(&self, image: Option<Packages>, context: Context) {
        let installed = match context.record.borrow().step(Role::Prepare) {
            Some(prepare) => prepare.installed.clone(),
            None => Installed::default(),
        };
        let inventory = Inventory::new(image, installed);
        if inventory.image.is_none() && inventory.prepared.is_empty() {
            return;
        }
        let path = context.to.folder.join(inventory::FILE);
        if let Err(error) = self.keep(&inventory, &path) {
            context.warn(Warning::InventoryNotWritten { error: error.to_string() });
        }
    }
}

fn readable() -> std::fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(0o666)
}
