//! Keeps secrets out of a suite's errors. Such a suite may not even be YAML, so their names are
//! found in its text.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;

use super::tree::Node;

/// Masking anything shorter would corrupt the numbers in a trace.
pub const MIN_SECRET_LENGTH: usize = 4;

static DECLARED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i)from_env['"]?\s*:\s*['"]?(\w+)"#).unwrap());

/// Each line of each secret that a suite names, the longest first.
pub struct Masked(Vec<String>);

impl Masked {
    pub fn in_suite(source: &str) -> Self {
        let values = DECLARED
            .captures_iter(source)
            .filter_map(|found| Some((found.get_match().start(), std::env::var(&found[1]).ok()?)));
        let mut values: Vec<_> = values.collect();
        if !values.is_empty() {
            let variables = variables_from_env(source);
            values.retain(|(at, _)| !variables.contains(at));
        }
        let lines = values.iter().flat_map(|(_, value)| value.lines().map(str::trim));
        let mut lines: Vec<_> =
            lines.filter(|line| line.len() >= MIN_SECRET_LENGTH).map(String::from).collect();
        lines.sort_by_key(|line| Reverse(line.len()));
        Self(lines)
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }

    /// Where a byte of `text` is once that is masked. One within a secret moves to the mask.
    pub fn position(&self, text: &str, at: usize) -> usize {
        let (before, whole) = (self.hide(&text[..at]), self.hide(text));
        let shared = before.chars().zip(whole.chars()).take_while(|(ours, theirs)| ours == theirs);
        shared.map(|(c, _)| c.len_utf8()).sum()
    }
}

/// Where `vars` has the key `from_env`. What that reads is no secret.
fn variables_from_env(source: &str) -> Vec<usize> {
    let is_parsable = super::brackets::too_deep_at(source).is_none();
    let tree = is_parsable.then(|| Node::parse(source).ok()).flatten();
    let vars = tree.as_ref().and_then(|tree| tree.get("vars")?.entries());
    vars.into_iter().flatten().filter_map(|(_, var)| var.get("from_env")?.at).collect()
}
