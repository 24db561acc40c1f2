//! Looks for a secret in what `prepare` left, which every job would get.

use std::io::{self, Read};

use super::keep::cut;
use super::{Part, Sandbox, blocking};
use crate::outcome::Fault;
use crate::secrets::Secrets;

pub async fn refuse_secrets(sandbox: &dyn Sandbox, secrets: &Secrets) -> Result<(), Fault> {
    let workspace = sandbox.archive(Part::Changes).or_else(|| sandbox.archive(Part::Workspace));
    let elsewhere = sandbox.written_elsewhere().await?;
    let elsewhere = elsewhere.iter().filter_map(|path| sandbox.archive(Part::Elsewhere(path)));
    for tar in workspace.into_iter().chain(elsewhere) {
        let own = secrets.clone();
        if let Some(name) = blocking(move || file_with_secret(tar, &own)).await?.map_err(cut)? {
            return Err(Fault::workload(format!(
                "`prepare` left a secret in a file called {name}, which every job would get; have it remove that file"
            )));
        }
    }
    Ok(())
}

fn file_with_secret(tar: impl Read, secrets: &Secrets) -> io::Result<Option<String>> {
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        if secrets.strike_stream(&mut entry, io::sink())? {
            return Ok(Some(entry.path()?.file_name().unwrap_or_default().display().to_string()));
        }
    }
    Ok(None)
}
