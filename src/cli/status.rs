//! What every command returns to `main`.

/// A command's exit code. An error is bad input, unless it is a [`crate::outcome::Fault`].
pub type Exit = anyhow::Result<u8>;
