//! Finds the name that a mistyped name probably meant, for error messages.

use super::shorten::{clip, list};

/// The `count` candidates most like `word`, best first.
pub fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    count: usize,
) -> Vec<&'a str> {
    let fold = |text: &str| clip(text, 200).to_lowercase();
    let word = fold(word);
    let score = |name| {
        let name = fold(name);
        strsim::jaro(&word, &name)
            + strsim::normalized_levenshtein(&word, &name)
            + f64::from(name.contains(&word))
    };
    let mut scored: Vec<_> = candidates.into_iter().map(|name| (score(name), name)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.into_iter().take(count).map(|(_, name)| name).collect()
}

/// A question that offers the nearest candidate, if that is near enough to be what was meant.
pub fn did_you_mean<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    let word = clip(word, 200).to_lowercase();
    // A name is near if a third of the letters or fewer differ, or if one starts with the other.
    let is_near = |name: &&str| {
        let name = clip(name, 200).to_lowercase();
        let shorter = word.len().min(name.len());
        let extends = name.starts_with(&word) || word.starts_with(&name);
        strsim::damerau_levenshtein(&word, &name) <= (word.len() / 3).max(1)
            || (extends && shorter >= 3)
    };
    let name = nearest(&word, candidates.into_iter().filter(is_near), 1).pop()?;
    Some(format!("did you mean `{name}`?"))
}

/// The end of an error about an unknown name.
pub fn suggest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let all: indexmap::IndexSet<_> = candidates.into_iter().collect();
    match did_you_mean(word, all.iter().copied()) {
        Some(question) => question,
        None if all.is_empty() => "there are none to choose from".into(),
        None => format!("choose from {}", list(all)),
    }
}
