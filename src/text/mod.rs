//! Helpers for text that every other layer uses: escaping, shortening, quoting, decoding and
//! suggesting. It imports nothing else from probegate.

mod credentials;
mod decode;
mod escape;
mod numbers;
mod shell;
mod shorten;
mod suggest;

pub use credentials::hide_credentials;
pub use decode::{LONE_CARRIAGE_RETURN, SAVE_AS_UTF8, decode, decode_strictly};
pub use escape::{COLOUR, block, code, line, terminal, uncolour};
pub use numbers::{count, measured, nanoseconds, rounded, significant};
pub use shell::{command, program_name, quote, shell_script};
pub use shorten::{bare_name, clip, clip_middle, first_line, list};
pub use suggest::{did_you_mean, nearest, suggest};

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(feature = "cli")]
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex(&<sha2::Sha256 as sha2::Digest>::digest(bytes))
}
