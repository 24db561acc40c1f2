//! Matches the names of files and variables against a fixed list of patterns.

use std::path::Path;

use wildmatch::WildMatch;

pub struct Names(Vec<WildMatch>);

impl Names {
    /// White space separates the patterns, in which `*` stands for any text.
    pub fn new(patterns: &str) -> Self {
        Self(patterns.split_whitespace().map(WildMatch::new).collect())
    }

    /// Of a path, only the last name counts.
    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        let name = path.as_ref().file_name().unwrap_or_default().to_string_lossy();
        self.0.iter().any(|pattern| pattern.matches(&name))
    }
}
