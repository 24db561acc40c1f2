//! Matches test names against a long list of patterns, in which `*` stands for any text and `?` for
//! one character. Brackets are plain text, since pytest puts a test's parameters in them.

use std::collections::HashMap;

use aho_corasick::AhoCorasick;
use wildmatch::WildMatch;

pub struct Patterns {
    patterns: Vec<WildMatch>,
    /// Finds one piece of each pattern's plain text, so that a name is tried against only a few.
    pieces: Option<AhoCorasick>,
    /// The pattern that each piece is from.
    owners: Vec<usize>,
    /// The patterns that must be tried against every name.
    others: Vec<usize>,
}

fn pieces(pattern: &str) -> impl Iterator<Item = &str> {
    pattern.split(['*', '?']).filter(|piece| !piece.is_empty())
}

impl Patterns {
    pub fn new(written: &[&str]) -> Self {
        let mut uses: HashMap<&str, usize> = HashMap::new();
        for piece in written.iter().flat_map(|pattern| pieces(pattern)) {
            *uses.entry(piece).or_default() += 1;
        }
        let rarest =
            |pattern| pieces(pattern).min_by_key(|it| (uses[it], std::cmp::Reverse(it.len())));
        let chosen = written.iter().enumerate().filter_map(|(at, it)| Some((at, rarest(it)?)));
        let (mut owners, chosen): (Vec<_>, Vec<_>) = chosen.unzip();
        let pieces = AhoCorasick::new(chosen).ok();
        if pieces.is_none() {
            owners.clear();
        }
        Self {
            patterns: written.iter().map(|pattern| WildMatch::new(pattern)).collect(),
            others: (0..written.len()).filter(|at| owners.binary_search(at).is_err()).collect(),
            pieces,
            owners,
        }
    }

    /// The places of the patterns that match, in any order.
    pub fn matching<'a>(&'a self, name: &'a str) -> impl Iterator<Item = usize> + 'a {
        let found = self.pieces.iter().flat_map(move |it| it.find_overlapping_iter(name));
        let likely = found.map(|piece| self.owners[piece.pattern()]);
        likely.chain(self.others.iter().copied()).filter(move |&at| self.patterns[at].matches(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_must_match_the_whole_name() {
        let patterns = Patterns::new(&["a.*[1]", "a.?", "*", "b*", "a.b"]);
        let matching = |name| patterns.matching(name).collect::<std::collections::BTreeSet<_>>();
        assert_eq!(matching("a.b"), [1, 2, 4].into());
        assert_eq!(matching("a.b[1]"), [0, 2].into());
        assert_eq!(matching("xa.b1"), [2].into());
    }
}
