//! Turns a target's `image` into something that Apptainer can start. It runs `apptainer build` to
//! convert or unpack the image, and keeps the result in `store`.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tokio::process::Command;

use super::launch::{self, Exec, PROGRAM};
use super::store::{Description, Shelf, Version};
use crate::backend::local::fault;
use crate::backend::site::absolute;
use crate::backend::workspace::Bind;
use crate::backend::{Progress, Say, Shared, blocking};
use crate::outcome::Fault;
use crate::store::digest::Hashing;
use crate::suite::{DOCKER_ARCHIVE, is_sif};

/// In a version's folder.
const CONVERTED: &str = "image.sif";
const UNPACKED: &str = "unpacked";

pub enum Source {
    Sif(PathBuf),
    /// What `docker save` wrote.
    Archive(PathBuf),
    /// A name with its scheme, such as `docker://`.
    Registry(String),
}

/// An image that has been seen to start.
pub struct ReadyImage {
    /// A `.sif` file, or a folder.
    pub path: PathBuf,
    pub version: Version,
}

impl Source {
    /// A relative path starts at `folder`, which is the suite's.
    pub fn parse(folder: &Path, name: &str) -> Self {
        let in_full = |path: &str| PathBuf::from(absolute(&folder.join(path)));
        if name.contains("://") {
            Self::Registry(name.into())
        } else if let Some(path) = name.strip_prefix(DOCKER_ARCHIVE) {
            Self::Archive(in_full(path))
        } else if is_sif(name) {
            Self::Sif(in_full(name))
        } else {
            Self::Registry(format!("docker://{name}"))
        }
    }

    /// As Apptainer's commands take it.
    pub fn argument(&self) -> String {
        match self {
            Self::Sif(path) => path.display().to_string(),
            Self::Archive(path) => format!("{DOCKER_ARCHIVE}{}", path.display()),
            Self::Registry(name) => name.clone(),
        }
    }

    pub fn shelf(&self) -> Shelf {
        Shelf::of(&self.argument())
    }

    fn file(&self) -> Option<&Path> {
        match self {
            Self::Sif(path) | Self::Archive(path) => Some(path),
            Self::Registry(_) => None,
        }
    }

    /// The image's id, if it is a file or has been pulled.
    pub async fn known_id(&self) -> Result<Option<String>, Fault> {
        match (self.kept()?, self.file()) {
            (Some(version), _) => Ok(Some(version.description.id)),
            (None, Some(file)) => digest_of(file).await.map(Some),
            (None, None) => Ok(None),
        }
    }

    fn kept(&self) -> Result<Option<Version>, Fault> {
        Ok(match self.file() {
            Some(file) => self.shelf().open(&version_of(file)?),
            None => self.shelf().open_latest(),
        })
    }

    pub async fn fetch(&self, shared: &Shared, say: Say<'_>) -> Result<ReadyImage, Fault> {
        let shelf = self.shelf();
        let _lock = shelf.lock().await.map_err(fault)?;
        let must_pull = shared.site.pull && self.file().is_none();
        let version = match self.kept()? {
            Some(version) if !must_pull => version,
            _ => self.add_version(&shelf, shared, say).await?,
        };
        shelf.remove_unused().map_err(fault)?;

        let sif = self.sif_in(&version.folder);
        let unpacked = version.folder.join(UNPACKED);
        if !unpacked.exists() {
            if try_starting(&sif, shared).await.is_ok() {
                return Ok(ReadyImage { path: sif, version });
            }
            say(Progress::Notice("unpacking the image, since it does not start as a file".into()));
            let draft = shelf.draft().map_err(fault)?;
            let folder = draft.path().join(UNPACKED);
            let mut unpack = build_command(shared, draft.path());
            launch::output_of(unpack.arg("--sandbox").arg(&folder).arg(&sif)).await?;
            try_starting(&folder, shared).await?;
            fs::rename(&folder, &unpacked).map_err(fault)?;
        }
        try_starting(&unpacked, shared).await?;
        Ok(ReadyImage { path: unpacked, version })
    }

    fn sif_in(&self, version: &Path) -> PathBuf {
        match self {
            Self::Sif(path) => path.clone(),
            _ => version.join(CONVERTED),
        }
    }

    async fn add_version(
        &self,
        shelf: &Shelf,
        shared: &Shared,
        say: Say<'_>,
    ) -> Result<Version, Fault> {
        let name = match self.file() {
            Some(file) => version_of(file)?,
            None => humantime::format_rfc3339_nanos(SystemTime::now()).to_string().replace(':', ""),
        };
        let draft = shelf.draft().map_err(fault)?;
        let sif = self.sif_in(draft.path());
        if !matches!(self, Self::Sif(_)) {
            say(Progress::Notice(format!("converting {}, once", self.argument())));
            let mut convert = build_command(shared, draft.path());
            launch::output_of(convert.arg(&sif).arg(self.argument())).await?;
        }
        let description = Description {
            labels: labels_of(&sif).await?,
            id: digest_of(self.file().unwrap_or(&sif)).await?,
        };
        shelf.publish(draft, &name, &description).map_err(fault)
    }
}

/// A name that changes whenever the file does.
fn version_of(file: &Path) -> Result<String, Fault> {
    let found = file.metadata().map_err(|error| {
        Fault::runner(format!(
            "cannot read the image {}: {error}; copy it to this machine, or fix its path",
            file.display()
        ))
    })?;
    Ok(format!("{}-{}-{}.{}", found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
}

async fn digest_of(file: &Path) -> Result<String, Fault> {
    let file = file.to_owned();
    let digest = blocking(move || Hashing::new(File::open(file)?).finish()).await?;
    Ok(format!("sha256:{}", digest.map_err(fault)?))
}

/// It keeps the user's environment, which has their registry logins and proxies.
fn build_command(shared: &Shared, temporary: &Path) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(["--silent", "build", "--disable-cache"]);
    // An image is often larger than /tmp.
    command.env("APPTAINER_TMPDIR", temporary);
    for name in shared.secrets.names() {
        command.env_remove(name);
    }
    command
}

async fn labels_of(sif: &Path) -> Result<Vec<(String, String)>, Fault> {
    let mut inspect = Command::new(PROGRAM);
    let answer =
        launch::output_of(inspect.args(["inspect", "--json", "--labels"]).arg(sif)).await?;
    let answer: serde_json::Value = serde_json::from_str(&answer).unwrap_or_default();
    let labels = answer["data"]["attributes"]["labels"].as_object().into_iter().flatten();
    // Apptainer adds these to every image, with the time and the path of its conversion.
    let own = labels.filter(|(name, _)| !name.starts_with("org.label-schema."));
    Ok(own.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect())
}

async fn try_starting(image: &Path, shared: &Shared) -> Result<(), Fault> {
    run_script(image, shared, Vec::new(), &[":"]).await
}

/// Runs a shell script and its arguments in a container that has only these binds.
pub async fn run_script(
    image: &Path,
    shared: &Shared,
    binds: Vec<Bind>,
    script: &[&str],
) -> Result<(), Fault> {
    let layer = tempfile::tempdir_in(&shared.scratch).map_err(fault)?.keep();
    launch::make_layer(&layer).map_err(fault)?;
    let exec = Exec { own_layer: Some(layer), binds, ..Exec::of(image.display().to_string()) };
    let program: Vec<_> = ["sh", "-c"].iter().chain(script).map(|&word| word.into()).collect();
    launch::output_of(&mut launch::command(&exec.words(&program))).await.map(drop)
}
