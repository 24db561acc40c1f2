//! The reasons, other than damage, for which the readers in this folder give up on a file.

/// The file may well be sound, and has GPU code in a form that we do not read. The text follows
/// "its GPU code is".
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(pub String);

/// A size is past one of the limits that bound our memory and time.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct OverLimit(String);

pub fn unsupported(form: impl ToString) -> anyhow::Error {
    Unsupported(form.to_string()).into()
}

/// `what` is the subject of "claims".
pub fn within_limit(what: &str, claimed: u64, limit: u64, unit: &str) -> anyhow::Result<()> {
    if claimed <= limit {
        return Ok(());
    }
    let limit = match limit {
        _ if limit >= 1 << 30 => format!("{} GiB", limit >> 30),
        _ if limit >= 1 << 20 => format!("{} MiB", limit >> 20),
        _ => limit.to_string(),
    };
    Err(OverLimit(format!("{what} claims {claimed} {unit}, over the limit of {limit}")).into())
}

/// The error for the user, about the file `name`.
pub fn explain(name: &str, error: anyhow::Error) -> anyhow::Error {
    if error.is::<OverLimit>() {
        return anyhow::anyhow!("{name} is too large for probegate to read ({error:#})");
    }
    anyhow::anyhow!("{name} is cut or damaged ({error:#}); build or download it again")
}
