//! Looks for a secret in the files that `prepare` left, since every job would get them. `execute`
//! calls it before later steps start from those files.

use std::io;
use std::os::unix::ffi::OsStrExt;

use super::changes::After;
use super::{Files, Found, Kind, Start};
use crate::backend::keep::copy_failed;
use crate::outcome::Fault;
use crate::secrets::Secrets;

pub fn refuse_secrets(files: &dyn Files, start: &Start, secrets: &Secrets) -> Result<(), Fault> {
    let mut search = |found: Found| {
        let target = found.target.unwrap_or_default();
        let names = [found.path.as_os_str().as_bytes(), b"\n", target.as_os_str().as_bytes()];
        let names = names.concat();
        let mut everything = io::Read::chain(&names[..], found.content);
        if !secrets.redact_stream(&mut everything, io::sink()).map_err(copy_failed)? {
            return Ok(());
        }
        Err(Fault::workload(format!(
            "`prepare` left a secret in a file called {}, which every job would get; have it remove that file",
            found.path.file_name().unwrap_or_default().display()
        )))
    };
    let mut touched = After::new(start, files.changes(start)?).touched().clone();
    touched.retain(|_, kind| matches!(kind, Kind::File | Kind::Link));
    files.read(&touched, &mut search)?;
    files.read_elsewhere(&mut search)
}
