//! Makes text from jobs and traces safe to show in a terminal, a CI log or a report.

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

/// Someone else's text in backticks, which none of its own can close.
pub fn code(text: &str) -> String {
    format!("`{}`", text.replace('`', "'"))
}

/// What [`uncolour`] removes or replaces. A secret is redacted even with these inside it, so that
/// none is rebuilt. XML cannot hold an escape, so ctest's and pytest's reports spell it out.
pub const COLOUR: &str = r"(?:\x1b|\[NON-XML-CHAR-0x1B\]|#x1B)\[[0-9;?]*[A-Za-z]|[\r\x00\x{feff}]+";

/// A program's output without what a terminal does not show: colours, NULs and byte-order marks.
/// Where it moved the cursor to write over a line, as a
/// progress bar does, a new line begins.
pub fn uncolour(bytes: &[u8]) -> String {
    static MOVES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:\r|\x1b\[[0-9;]*[A-Hdf])+\n?").unwrap());
    static CODES: LazyLock<Regex> = LazyLock::new(|| Regex::new(COLOUR).unwrap());
    let text = String::from_utf8_lossy(bytes);
    // The mark of UTF-16 is two bytes that are not valid here.
    let text = text.strip_prefix("\u{fffd}\u{fffd}").unwrap_or(&text);
    CODES.replace_all(&MOVES.replace_all(text, "\n"), "").into_owned()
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
}
