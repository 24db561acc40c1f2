//! `from_env` values: handed to jobs, and struck from everything that jobs hand back.

use std::collections::BTreeMap;
use std::io::{self, Write};

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::bail;

use crate::suite::{EnvValue, Work};

const MASK: &str = "***";
/// Striking out anything shorter would corrupt the numbers in a trace.
const MIN_LENGTH: usize = 4;

#[derive(Clone, Default)]
pub struct Secrets {
    /// By the runner's name for each.
    values: BTreeMap<String, String>,
    finder: Option<AhoCorasick>,
}

impl Secrets {
    /// Reads the secrets that `needed` jobs name, and those of `others` that happen to be set.
    pub fn from_env<'a>(
        needed: impl Iterator<Item = &'a Work>,
        others: impl Iterator<Item = &'a Work>,
    ) -> anyhow::Result<Self> {
        let mut values = BTreeMap::new();
        for (_, name) in needed.flat_map(Work::secrets) {
            match std::env::var(name).unwrap_or_default() {
                value if value.is_empty() => bail!(
                    "the suite takes a secret from {name}, which is not set or is empty; export it"
                ),
                value if value.len() < MIN_LENGTH => {
                    bail!(
                        "{name} is under {MIN_LENGTH} characters, too short to keep out of logs; if it is no secret, write it in the suite"
                    )
                }
                value => values.insert(name.to_owned(), value),
            };
        }
        for (_, name) in others.flat_map(Work::secrets) {
            values.extend(
                std::env::var(name)
                    .ok()
                    .filter(|v| v.len() >= MIN_LENGTH)
                    .map(|v| (name.to_owned(), v)),
            );
        }
        Self::new(values)
    }

    fn new(values: BTreeMap<String, String>) -> anyhow::Result<Self> {
        // A job's own JUnit or JSON report holds the value escaped, and ours would unescape it.
        let spellings = values.values().flat_map(|value| {
            let (json, partial) =
                (serde_json::json!(value).to_string(), quick_xml::escape::partial_escape(value));
            [
                value.clone(),
                json[1..json.len() - 1].to_owned(),
                quick_xml::escape::escape(value).into_owned(),
                partial.replace('"', "&quot;").replace('\n', "&#10;"),
                partial.into_owned(),
            ]
        });
        let finder =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(spellings)?;
        Ok(Self { finder: (!values.is_empty()).then_some(finder), values })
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
            EnvValue::Unquoted(()) => "",
        }
    }

    pub fn strike(&self, text: &str) -> String {
        let strike =
            |finder: &AhoCorasick| finder.replace_all(text, &vec![MASK; finder.patterns_len()]);
        self.finder.as_ref().map_or_else(|| text.to_owned(), strike)
    }

    pub fn striking<W: Write>(&self, inner: W) -> Striking<W> {
        Striking { finder: self.finder.clone(), held: Vec::new(), inner }
    }
}

/// Holds back the end of each write, which may be the start of a secret.
pub struct Striking<W> {
    finder: Option<AhoCorasick>,
    held: Vec<u8>,
    inner: W,
}

impl<W: Write> Striking<W> {
    fn release(&mut self, keep: usize) -> io::Result<()> {
        let (mut done, settled) = (0, self.held.len().saturating_sub(keep));
        let found = self.finder.iter().flat_map(|finder| finder.find_iter(&self.held));
        for secret in found.take_while(|secret| secret.start() < settled) {
            self.inner.write_all(&self.held[done..secret.start()])?;
            self.inner.write_all(MASK.as_bytes())?;
            done = secret.end();
        }
        self.inner.write_all(&self.held[done..settled.max(done)])?;
        self.held.drain(..settled.max(done));
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.release(0).map(|()| self.inner)
    }
}

impl<W: Write> Write for Striking<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(longest) = self.finder.as_ref().map(AhoCorasick::max_pattern_len) else {
            return self.inner.write(bytes);
        };
        self.held.extend_from_slice(bytes);
        self.release(longest - 1).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_struck_wherever_the_chunks_break() {
        let values =
            [("A", "hunter2"), ("B", "hunter2&more")].map(|(k, v)| (k.to_owned(), v.to_owned()));
        let secrets = Secrets::new(values.into()).unwrap();
        let text = b"a hunter2 b hunter2&more c hunter2&amp;more hunter hunter2";
        for size in 1..=text.len() {
            let mut writer = secrets.striking(Vec::new());
            text.chunks(size).for_each(|chunk| writer.write_all(chunk).unwrap());
            assert_eq!(
                writer.finish().unwrap(),
                b"a *** b *** c *** hunter ***",
                "chunks of {size}"
            );
        }
    }
}
