//! Other people's text, made safe to show.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;

/// True for characters that move a terminal's cursor, reorder a line or break XML.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

fn escape(text: &str, keep: &[char]) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) && !keep.contains(&c) {
            let _ = write!(out, "{}", c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// One line: every control character is spelt out.
pub fn line(text: &str) -> String {
    escape(text, &[])
}

/// Several lines: as [`line`], but newlines and tabs stay.
pub fn block(text: &str) -> String {
    escape(text, &['\n', '\t'])
}

/// As [`block`], and no line can be read as a command by a CI system that watches our output.
pub fn terminal(text: &str) -> String {
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^(\s*:)(:)|(##)(\[|vso\[|teamcity\[)").unwrap());
    COMMAND.replace_all(&block(text), "$1$3\\$2$4").into_owned()
}

/// A program's output without its colours and carriage returns.
pub fn uncolour(bytes: &[u8]) -> String {
    static COLOUR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]|\r").unwrap());
    COLOUR.replace_all(&String::from_utf8_lossy(bytes), "").into_owned()
}

/// At most `limit` characters, the last three being `...` if any were cut.
pub fn clip(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(3)).chain("...".chars()).collect()
}

/// Decodes by the byte-order mark, else as UTF-8, else as the Windows code page.
pub fn decode(bytes: &[u8]) -> String {
    let encoding = match (utf16(bytes), std::str::from_utf8(bytes)) {
        (Some(encoding), _) => encoding,
        (None, Ok(_)) => encoding_rs::UTF_8,
        (None, Err(_)) => encoding_rs::WINDOWS_1252,
    };
    encoding.decode(bytes).0.into_owned()
}

/// Recognises UTF-16 from the first bytes of a file that starts in ASCII.
pub fn utf16(start: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    match start {
        [0xff, 0xfe, ..] | [1..=127, 0, 1..=127, 0, ..] => Some(encoding_rs::UTF_16LE),
        [0xfe, 0xff, ..] | [0, 1..=127, 0, 1..=127, ..] => Some(encoding_rs::UTF_16BE),
        _ => None,
    }
}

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

/// The end of an error about an unknown name.
pub fn suggest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    match nearest(word, candidates, 1).first() {
        Some(name) => format!("did you mean `{name}`?"),
        None => "there are none to choose from".into(),
    }
}

/// The first few items, and how many more there are.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(8).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// One word for a POSIX shell.
pub fn quote(word: &str) -> String {
    let bare = |c: char| c.is_ascii_alphanumeric() || "-_./:=,+@%".contains(c);
    if !word.is_empty() && word.chars().all(bare) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// An argument list as a line for a POSIX shell.
pub fn command<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_are_spelt_out() {
        assert_eq!(line("a\x1b[2J\n\u{9b}"), r"a\u{1b}[2J\n\u{9b}");
        assert_eq!(block("a\n\tb\r"), "a\n\tb\\r");
    }

    #[test]
    fn ci_commands_are_defused() {
        let shown = terminal("ok\n  ::add-mask::x\nsee ##[error]y at::native");
        assert_eq!(shown, "ok\n  :\\:add-mask::x\nsee ##\\[error]y at::native");
    }

    #[test]
    fn a_quoted_word_survives_a_shell() {
        let word = "it's $HOME `id` \\ \"x\"\n*";
        let script = format!("printf %s {}", quote(word));
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(output.stdout, word.as_bytes());
    }
}
