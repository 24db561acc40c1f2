//! Reads each file that `prepare` left, once, for all that must be known of it: whether it holds a
//! secret, whether it is a copy of a source file, and which package it belongs to.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::io::Read;
use std::path::Path;

use super::holds_secret;
use crate::backend::keep::copy_failed;
use crate::backend::workspace::{Found, Kind};
use crate::inventory::{self, Installed};
use crate::outcome::Fault;
use crate::secrets::Secrets;
use crate::source::{Form, Snapshot};
use crate::store::digest::Hashing;

#[derive(Default)]
pub struct Survey<'a> {
    secrets: Secrets,
    /// The source's files by their digests, and their sizes.
    source: HashMap<&'a str, Vec<&'a Path>>,
    sizes: HashSet<u64>,
    /// The name of the first file that holds a secret.
    pub with_secret: Option<String>,
    pub copied: BTreeSet<OsString>,
    pub installed: Installed,
}

impl<'a> Survey<'a> {
    /// Copies are looked for only if `source` is given.
    pub fn new(secrets: Secrets, source: Option<&'a Snapshot>) -> Self {
        let mut survey = Self { secrets, ..Self::default() };
        for (path, item) in source.iter().flat_map(|snapshot| &snapshot.items) {
            if let Form::File { digest, size, .. } = &item.form {
                survey.source.entry(digest).or_default().push(path);
                survey.sizes.insert(*size);
            }
        }
        survey
    }

    /// For a file that jobs get from the result itself.
    pub fn read(&mut self, found: Found) -> Result<(), Fault> {
        self.installed.note(found.path, found.kind == Kind::Other);
        let mut status = Vec::new();
        if found.path == inventory::DPKG_STATUS {
            found.content.read_to_end(&mut status).map_err(copy_failed)?;
            self.installed.added.add_dpkg(&String::from_utf8_lossy(&status));
        }
        let mut content = Hashing::new(Read::chain(&status[..], found.content));
        if !self.secrets.is_empty()
            && self.with_secret.is_none()
            && holds_secret(&self.secrets, found.path, found.target, &mut content)
                .map_err(copy_failed)?
        {
            self.with_secret =
                Some(found.path.file_name().unwrap_or_default().display().to_string());
        }
        self.look_for_original(found.path, found.kind, found.size, content)
    }

    /// For a file in a cache, which is searched for secrets when the run ends.
    pub fn read_cached(&mut self, found: Found) -> Result<(), Fault> {
        self.look_for_original(found.path, found.kind, found.size, Hashing::new(found.content))
    }

    fn look_for_original(
        &mut self,
        path: &Path,
        kind: Kind,
        size: u64,
        content: Hashing<impl Read>,
    ) -> Result<(), Fault> {
        if kind != Kind::File || !self.sizes.contains(&size) {
            return Ok(());
        }
        let digest = content.finish().map_err(copy_failed)?;
        for original in self.source.get(digest.as_str()).into_iter().flatten() {
            // Any two empty files are alike.
            if size == 0 && original.file_name() != path.file_name() {
                continue;
            }
            self.copied.insert(original.into());
            // A new file in a folder that was copied would be copied too.
            let pairs = original.ancestors().zip(path.ancestors());
            let alike = pairs.take_while(|(a, b)| a.file_name().is_some_and(|it| b.ends_with(it)));
            self.copied.extend(alike.map(|(folder, _)| folder.into()));
        }
        Ok(())
    }
}
