//! What is installed in an image, and what changed between two of them.
//!
//! `list.sh` runs in the image, and `parse` reads what it prints. `execute/inventory.rs` keeps the
//! result in the `setup` job's folder, where `compare` and `bundle` find it.

mod parse;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

pub const SCRIPT: &str = include_str!("list.sh");
/// In a `setup` job's folder.
pub const FILE: &str = "inventory.json";
pub const DPKG_STATUS: &str = "var/lib/dpkg/status";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Kind {
    /// A part of TheRock's manifest, with its commit.
    Therock,
    System,
    Python,
    Conda,
    /// A ROCm library, with its digest.
    Library,
    /// A variable that the image sets.
    Env,
    Label,
    /// The machine's kernel, driver or firmware.
    Runner,
}

/// Versions by kind and name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Packages(BTreeMap<Kind, BTreeMap<String, String>>);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Inventory {
    /// The image's versions, by kind and name; `None` on a host, or if it could not be listed.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub image: Option<Packages>,
    /// What `prepare` installed.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub prepared: Packages,
    /// What `prepare` removed from the image.
    #[serde(skip_serializing_if = "Packages::is_empty")]
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub removed: Packages,
}

/// What a `prepare` did, by the installers' records that it wrote and deleted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Installed {
    /// If dpkg's list was rewritten, this has all of it.
    pub added: Packages,
    pub deleted: Packages,
}

#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Change {
    /// What it is.
    pub kind: Kind,
    /// Its name.
    pub name: String,
    /// Its earlier version, if it was there.
    pub before: Option<String>,
    /// Its later version, if it is there.
    pub after: Option<String>,
}

impl Installed {
    /// Takes in one entry of the layer that `prepare` left. An overlay marks a deleted path with a
    /// device, or with a file whose name starts with `.wh.`.
    pub fn note(&mut self, path: &Path, is_device: bool) {
        match path.file_name().and_then(|name| name.to_str()?.strip_prefix(".wh.")) {
            Some(name) => self.deleted.add_record(&path.with_file_name(name)),
            None if is_device => self.deleted.add_record(path),
            None => self.added.add_path(path),
        }
    }
}

impl Inventory {
    pub fn new(image: Option<Packages>, Installed { added, mut deleted }: Installed) -> Self {
        let before = image.clone().unwrap_or_default();
        if let Some(now) = added.0.get(&Kind::System) {
            let mut gone = before.0.get(&Kind::System).cloned().unwrap_or_default();
            gone.retain(|name, _| !now.contains_key(name));
            deleted.0.insert(Kind::System, gone);
        }
        Self { image, prepared: added.without(&before), removed: deleted }
    }

    /// `None` if that run kept none.
    pub fn read(setup_folder: &Path) -> Option<Self> {
        let bytes = std::fs::read(setup_folder.join(FILE)).ok()?;
        let mut inventory: Self = serde_json::from_slice(&bytes).ok()?;
        // An older release kept labels as they were.
        inventory.image.iter_mut().for_each(Packages::hide_credentials);
        Some(inventory)
    }

    /// Everything that jobs had: the image's packages, as `prepare` left them.
    pub fn all(&self) -> Packages {
        let mut all = self.image.clone().unwrap_or_default();
        for (&kind, packages) in &self.removed.0 {
            packages.iter().for_each(|(name, versions)| all.remove(kind, name, versions));
        }
        for (kind, packages) in &self.prepared.0 {
            all.0.entry(*kind).or_default().extend(packages.clone());
        }
        all
    }
}

impl Packages {
    /// An image may have several versions of one name, as in two Python environments.
    pub fn add(&mut self, kind: Kind, name: &str, version: &str) {
        let known = self.0.entry(kind).or_default().entry(name.to_owned()).or_default();
        if known.is_empty() {
            version.clone_into(known);
            return;
        }
        let versions: BTreeSet<_> = known.split(", ").chain([version]).collect();
        *known = Vec::from_iter(versions).join(", ");
    }

    pub fn variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.get(&Kind::Env).into_iter().flatten()
    }

    pub fn hide_credentials(&mut self) {
        let texts = self.0.iter_mut().filter(|(kind, _)| matches!(kind, Kind::Env | Kind::Label));
        for (name, value) in texts.flat_map(|(_, values)| values) {
            *value = crate::text::hide_credentials(name, value);
        }
    }

    /// Other versions of that name stay.
    fn remove(&mut self, kind: Kind, name: &str, versions: &str) {
        let Some(known) = self.0.entry(kind).or_default().remove(name) else { return };
        for version in known.split(", ").filter(|it| versions.split(", ").all(|gone| gone != *it)) {
            self.add(kind, name, version);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.values().all(BTreeMap::is_empty)
    }

    fn version(&self, kind: Kind, name: &str) -> Option<&String> {
        self.0.get(&kind)?.get(name)
    }

    /// Leaves out what `other` has at the same version.
    fn without(mut self, other: &Self) -> Self {
        for (&kind, packages) in &mut self.0 {
            packages.retain(|name, version| other.version(kind, name) != Some(version));
        }
        self.0.retain(|_, packages| !packages.is_empty());
        self
    }

    /// ROCm's own come first.
    pub fn changes_to(&self, after: &Self) -> Vec<Change> {
        let mut names = BTreeSet::new();
        for (&kind, packages) in self.0.iter().chain(&after.0) {
            names.extend(packages.keys().map(|name| (kind, name)));
        }
        // An older release recorded no variables, which does not mean that its image had none.
        if !(self.0.contains_key(&Kind::Env) && after.0.contains_key(&Kind::Env)) {
            names.retain(|(kind, _)| *kind != Kind::Env);
        }
        let change = |(kind, name): (Kind, &String)| Change {
            kind,
            name: name.clone(),
            before: self.version(kind, name).cloned(),
            after: after.version(kind, name).cloned(),
        };
        let mut changes: Vec<_> =
            names.into_iter().map(change).filter(|it| it.before != it.after).collect();
        changes.sort_by_key(|change| !change.is_of_rocm());
        changes
    }
}

impl Change {
    pub fn is_of_rocm(&self) -> bool {
        const STARTS: [&str; 11] = [
            "roc",
            "hip",
            "hsa",
            "amd",
            "rccl",
            "nccl_",
            "gpu_",
            "miopen",
            "migraphx",
            "comgr",
            "composablekernel",
        ];
        let name = self.name.to_lowercase();
        let name = name.strip_prefix("lib").unwrap_or(&name);
        let is_named_so =
            STARTS.iter().any(|start| name.starts_with(start)) && !name.starts_with("rock");
        let mut versions = self.before.iter().chain(&self.after);
        matches!(self.kind, Kind::Therock | Kind::Library)
            || is_named_so
            || name.contains("rocm")
            || versions.any(|version| version.contains("+rocm"))
    }
}
