//! Writes a bundle's `.tar.gz`. Everything that goes into it is first searched for secrets and for
//! paths of this machine.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use flate2::write::GzEncoder;
use regex::bytes::Regex;
use tempfile::NamedTempFile;

use crate::secrets::Secrets;
use crate::source::{self, SCRATCH_PREFIX};
use crate::text;
use crate::warning::Warning;

/// The comment in a bundle's gzip header.
const MARK: &[u8] = b"probegate bundle";

pub fn is_bundle(path: &Path) -> bool {
    let is_gzip = path.extension().is_some_and(|ending| ending == "gz" || ending == "tgz");
    let has_mark = |file| {
        flate2::read::GzDecoder::new(file).header().and_then(|it| it.comment()) == Some(MARK)
    };
    is_gzip && path.is_file() && File::open(path).is_ok_and(has_mark)
}

pub struct Archive {
    tar: source::Archive<GzEncoder<NamedTempFile>>,
    out: PathBuf,
    /// The one folder that it unpacks to.
    top: PathBuf,
    secrets: Secrets,
    /// Each local path, and what replaces it.
    local: Vec<(Regex, &'static str)>,
    with_secret: Vec<String>,
    with_local_path: Vec<String>,
}

impl Archive {
    pub fn create(
        out: &Path,
        secrets: Secrets,
        paths: Vec<(PathBuf, &'static str)>,
    ) -> anyhow::Result<Self> {
        let name = out.file_name().unwrap_or_default().to_string_lossy();
        let top = name
            .strip_suffix(".tar.gz")
            .or(name.strip_suffix(".tgz"))
            .filter(|it| !it.is_empty() && !it.starts_with('.'));
        let top = top.context("--out must name a .tar.gz file")?;
        ensure!(
            !out.exists(),
            "{} is already there; remove it, or choose another --out",
            out.display()
        );
        let folder = out.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let draft = NamedTempFile::new_in(folder)
            .with_context(|| format!("cannot write {}", out.display()))?;

        // A host target's job ran in a slot, beneath which its paths are a container's. Earlier
        // releases had their slots in a temporary folder.
        let slots =
            format!("probegate-state-[^/\\s]+/slots|{}[^/\\s]+", regex::escape(SCRATCH_PREFIX));
        let sandbox = format!(r#"/[^\s"'=:]*({slots})/[^/\s]+/root"#);
        let mut local = vec![(Regex::new(&sandbox)?, "")];
        for (path, word) in paths.iter().filter(|(path, _)| path.components().count() > 2) {
            local.push((
                Regex::new(&format!(r"{}(?-u:\b)", regex::escape(&path.to_string_lossy())))?,
                word,
            ));
        }
        Ok(Self {
            tar: source::Archive::to_publish(
                flate2::GzBuilder::new().comment(MARK).write(draft, flate2::Compression::default()),
            ),
            out: out.to_owned(),
            top: top.into(),
            secrets,
            local,
            with_secret: Vec::new(),
            with_local_path: Vec::new(),
        })
    }

    fn has_local_path(&self, bytes: &[u8]) -> bool {
        self.local.iter().any(|(path, _)| path.is_match(bytes))
    }

    fn append(&mut self, name: &str, bytes: &[u8], mode: u32) -> io::Result<()> {
        self.tar.add_bytes(&self.top.join(name), bytes, mode)
    }

    /// Adds a file that the reader will run. Its paths may be a container's, so they stay.
    pub fn add_program(&mut self, name: &str, bytes: &[u8], mode: u32) -> io::Result<()> {
        let mut clean = Vec::new();
        self.secrets.redact_stream(&mut &*bytes, &mut clean)?;
        self.append(name, &clean, mode)
    }

    /// Adds a file that is only read, with this machine's paths replaced.
    pub fn add_text(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        // Secrets go first, since one may contain a path.
        let mut clean = Vec::new();
        self.secrets.redact_stream(&mut &*bytes, &mut clean)?;
        for (path, word) in &self.local {
            clean = path.replace_all(&clean, word.as_bytes()).into_owned();
        }
        self.append(name, &clean, 0o644)
    }

    /// Replacing a path would break a binary file, so one that holds a local path is left out.
    pub fn add_log(&mut self, name: &str, path: &Path) -> io::Result<()> {
        let bytes = fs::read(path)?;
        let is_binary = bytes.contains(&0) && !name.ends_with(".log");
        if is_binary && self.has_local_path(&bytes) {
            self.with_local_path.push(name.into());
            return Ok(());
        }
        self.add_text(name, &bytes)
    }

    /// Adds a folder as it is, less the files that hold a secret. It returns how many files it added.
    pub fn add_source(&mut self, name: &str, folder: &Path) -> anyhow::Result<usize> {
        let mut count = 0;
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
            let path = entry?.into_path();
            let packed = Path::new(name).join(path.strip_prefix(folder)?);
            let shown = self.secrets.redact(&packed.to_string_lossy());
            let metadata = path.symlink_metadata()?;
            let target = path.read_link().ok();
            let names =
                format!("{} {}", packed.display(), target.clone().unwrap_or_default().display());
            let content: Box<dyn Read> = if metadata.is_file() {
                Box::new(File::open(&path)?)
            } else {
                Box::new(io::empty())
            };
            if self.secrets.redact_stream(&mut names.as_bytes().chain(content), io::sink())? {
                self.with_secret.push(shown);
                continue;
            }
            if target.is_some_and(|it| self.has_local_path(it.as_os_str().as_encoded_bytes())) {
                self.with_local_path.push(shown);
                continue;
            }
            self.tar.add(&path, &self.top.join(packed), &metadata)?;
            count += usize::from(metadata.is_file());
        }
        Ok(count)
    }

    /// What has been left out so far, and why.
    pub fn take_warnings(&mut self) -> Vec<Warning> {
        let lists =
            [("a secret", &mut self.with_secret), ("a local path", &mut self.with_local_path)];
        let mut warnings = Vec::new();
        for (what, names) in lists {
            if !names.is_empty() {
                let files = text::list(names.drain(..));
                warnings.push(Warning::LeftOutOfBundle { what, files });
            }
        }
        warnings
    }

    pub fn finish(self) -> anyhow::Result<()> {
        let draft = self.tar.into_inner()?.finish()?;
        draft.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        draft
            .persist_noclobber(&self.out)
            .with_context(|| format!("cannot write {}", self.out.display()))?;
        Ok(())
    }
}
