//! Builds the pattern by which `Secrets` finds its values. The pattern matches every spelling from
//! which a secret could later be rebuilt, since probegate strips colour codes from logs, and
//! unescapes XML, JSON, CSV and SQL.

use regex::bytes::{Regex, RegexBuilder};

use crate::text;

/// Of a longer secret, only this many characters are looked for in other spellings.
const MAX_SPELT: usize = 4096;

pub fn finder<'a>(values: impl Iterator<Item = &'a str>) -> Result<Regex, regex::Error> {
    let mut values: Vec<_> = values.collect();
    // Where one secret begins another, the longer must win.
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    let patterns: Vec<_> = values.into_iter().map(pattern).collect();
    RegexBuilder::new(&patterns.join("|")).size_limit(1 << 30).dfa_size_limit(16 << 20).build()
}

fn pattern(value: &str) -> String {
    // The NULs are those of UTF-16.
    let between = format!(r"(?:{}|\x00|<!\[CDATA\[|\]\]>)*", text::COLOUR);
    let characters = value.chars().filter(|&c| c != '\r').take(MAX_SPELT);
    let spelt = characters.map(spellings).collect::<Vec<_>>().join(&between);
    if value.len() > MAX_SPELT { format!("{}|{spelt}", regex::escape(value)) } else { spelt }
}

fn spellings(c: char) -> String {
    let plain = regex::escape(&c.to_string());
    let code = u32::from(c);
    let json: String =
        c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\u{unit:04x}")).collect();
    let particular = match c {
        '"' => r#"""|\\"|&quot;|"#,
        '\'' => r"''|\\'|&apos;|",
        '&' => "&amp;|",
        '<' => "&lt;|",
        '>' => "&gt;|",
        '\\' => r"\\\\|",
        '/' => r"\\/|",
        // XML turns white space in an attribute into spaces, and so does an unquoted `echo`.
        ' ' | '\t' | '\n' => r"[ \t\n]|\\[tn]|",
        _ => "",
    };
    let latin_1 =
        if (0x80..=0xff).contains(&code) { format!(r"|(?-u:\x{code:02x})") } else { String::new() };
    format!("(?:&#0*{code};|(?i-u:&#x0*{code:x};|{json})|{particular}{plain}{latin_1})")
}
