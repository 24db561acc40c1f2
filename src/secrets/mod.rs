//! Reads the secrets that a suite names with `from_env`, and redacts them from text, streams and
//! databases. The back ends pass the values to jobs, and use this module on every log and file that
//! they collect.

mod database;
mod originals;
mod refuse;
mod spellings;
mod stream;

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::bail;
pub use originals::Originals;
pub use refuse::refuse_in_inputs;
use regex::bytes::Regex;
pub use stream::Redacting;

use crate::suite::{EnvValue, MIN_SECRET_LENGTH, Work};
use stream::MASK;

/// A tool may print a secret of several lines with a prefix on each, so a line this long is
/// redacted alone too.
const MIN_LINE: usize = 8;

#[derive(Clone, Default)]
pub struct Secrets {
    /// By the runner's name for each.
    values: BTreeMap<String, String>,
    finder: Option<Regex>,
}

impl Secrets {
    /// Reads the secrets that `needed` jobs name, and those of `others` that happen to be set.
    pub fn from_env<'a>(
        needed: impl Iterator<Item = &'a Work>,
        others: impl Iterator<Item = &'a Work>,
    ) -> anyhow::Result<Self> {
        let read = |name: &str| std::env::var(name).unwrap_or_default();
        let mut values = BTreeMap::new();
        for (_, name) in needed.flat_map(Work::secrets) {
            match read(name).trim().len() {
                0 => bail!(
                    "the suite takes a secret from {name}, which is not set or is empty; export it"
                ),
                1..MIN_SECRET_LENGTH => bail!(
                    "{name} is under {MIN_SECRET_LENGTH} characters, too short to keep out of logs; if it is no secret, write it in the suite"
                ),
                _ => values.insert(name.to_owned(), read(name)),
            };
        }
        let others = others.flat_map(Work::secrets).map(|(_, name)| (name.to_owned(), read(name)));
        values.extend(others.filter(|(_, value)| value.trim().len() >= MIN_SECRET_LENGTH));
        Self::new(values)
    }

    fn new(values: BTreeMap<String, String>) -> anyhow::Result<Self> {
        let finder = if values.is_empty() {
            None
        } else {
            Some(spellings::finder(values.values().flat_map(|it| parts(it)))?)
        };
        Ok(Self { finder, values })
    }

    /// For a pipe to another process of ours, which reads them with [`Self::receive`].
    pub fn send(&self, pipe: impl Write) -> io::Result<()> {
        Ok(serde_json::to_writer(pipe, &self.values)?)
    }

    pub fn receive(bytes: &[u8]) -> anyhow::Result<Self> {
        Self::new(serde_json::from_slice(bytes)?)
    }

    /// Adds values that no suite declared.
    pub fn and(mut self, values: impl Iterator<Item = String>) -> anyhow::Result<Self> {
        self.values.extend(values.enumerate().map(|(number, it)| (number.to_string(), it)));
        Self::new(self.values)
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The runner's names for them.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.values.keys()
    }

    pub fn reveal<'a>(&'a self, value: &'a EnvValue) -> &'a str {
        match value {
            EnvValue::Text(text) => text,
            EnvValue::Secret(secret) => {
                self.values.get(&secret.from_env).map_or("", String::as_str)
            }
        }
    }

    pub fn redact(&self, text: &str) -> String {
        let Some(finder) = &self.finder else { return text.to_owned() };
        String::from_utf8_lossy(&finder.replace_all(text.as_bytes(), MASK.as_bytes())).into_owned()
    }

    pub fn redacting<W: Write>(&self, inner: W) -> Redacting<W> {
        let longest = self.values.values().map(String::len).max().unwrap_or(0);
        let line_ends = self.values.values().map(|value| value.trim().matches('\n').count());
        Redacting::new(self.finder.clone(), longest, line_ends.max().unwrap_or(0), inner)
    }

    /// Copies a stream, less the secrets. Returns whether it held any.
    pub fn redact_stream(&self, from: &mut impl io::Read, to: impl Write) -> io::Result<bool> {
        let mut copy = self.redacting(to).in_large_blocks();
        io::copy(from, &mut copy)?;
        let (mut file, held_a_secret) = copy.finish()?;
        file.flush()?;
        Ok(held_a_secret)
    }
}

/// The texts that give a secret away. A value read from a file ends in a newline, which a shell drops.
fn parts(secret: &str) -> impl Iterator<Item = &str> {
    let whole = secret.trim();
    let lines = whole.lines().map(str::trim);
    [whole].into_iter().chain(lines.filter(move |line| line.len() >= MIN_LINE && *line != whole))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(values: &[&str]) -> Secrets {
        Secrets::new(values.iter().map(|&value| (value.into(), value.into())).collect()).unwrap()
    }

    #[test]
    fn a_secret_is_redacted_wherever_the_chunks_break() {
        let secrets = secrets(&["hunter2", "hunter2&more", "two\nlines\n"]);
        let text = b"a hunter2 b\nhunter2&more c hunter2&amp;more\ntwo\r\nlines\nhunter hunter2";
        for size in 1..=text.len() {
            let mut writer = secrets.redacting(Vec::new());
            text.chunks(size).for_each(|chunk| writer.write_all(chunk).unwrap());
            let (redacted, held_a_secret) = writer.finish().unwrap();
            assert_eq!(redacted, b"a *** b\n*** c ***\n***\nhunter ***", "{size}");
            assert!(held_a_secret, "{size}");
        }
    }

    #[test]
    fn a_secret_is_redacted_as_a_shell_quotes_it_and_as_pytest_shortens_it() {
        let secrets = secrets(&["it's$ecret", "hf_AbCdEfGhIjKlMnOpQrStUvWxYz0123456789"]);
        assert_eq!(secrets.redact("'hf_AbCdEfGhIjKlMnOpQrStUvWxYz01[59 chars]7.2'"), "'***7.2'");
        assert_eq!(
            secrets.redact(r#"+ a='it'\''s$ecret' b="it's\$ecret""#),
            r#"+ a='***' b="***""#
        );
        assert_eq!(
            secrets.redact("'hf_AbCdEfGhI...xYz0123456789' == 'Bearer...z0123456789'"),
            "'***' == 'Bearer***'"
        );
    }

    #[test]
    fn each_long_line_of_a_secret_is_redacted_alone() {
        let secrets = secrets(&["{\n  first-line\r\n  second-line\n}"]);
        assert_eq!(secrets.redact("E {\nE first-line\nE second-line\n"), "E {\nE ***\nE ***\n");
    }

    #[test]
    fn every_spelling_that_we_would_decode_is_redacted() {
        let secrets = secrets(&["pa'ss é\"x\n"]);
        for spelling in [
            "pa'ss é\"x",
            "\x1b[31mpa\x1b[m\x1b[K'ss é\"x",
            "pa&#39;ss &#xE9;&quot;x",
            "p&#097;&apos;s]]><![CDATA[s é&#x22;x",
            r#"pa\u0027ss \u00E9\"x"#,
            r#"pa\'ss \xc3\xa9"x"#,
            "pa''ss é\"\"x",
            "p\0a\0'\0s\0s\0 \0é\0\"\0x",
        ] {
            let redacted = secrets.redact(&format!("<{spelling}>"));
            assert_eq!(redacted.replace("\x1b[31m", ""), "<***>", "{spelling:?}");
        }
    }
}
