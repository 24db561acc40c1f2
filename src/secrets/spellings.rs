//! Builds the pattern by which `Secrets` finds its values. The pattern matches every spelling from
//! which a secret could later be rebuilt, since probegate strips colour codes from logs, and
//! unescapes XML, JSON, CSV and SQL. It also matches how a shell quotes one, and how pytest shortens one.

use regex::bytes::{Regex, RegexBuilder};

use crate::text;

/// Of a longer secret, only this many characters are looked for in other spellings.
const MAX_SPELT: usize = 4096;

/// How many characters of a shortened secret are looked for.
const SHOWN: std::ops::RangeInclusive<usize> = 8..=20;

pub fn finder<'a>(values: impl Iterator<Item = &'a str>) -> Result<Regex, regex::Error> {
    let mut values: Vec<_> = values.collect();
    // Where one secret begins another, the longer must win.
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    let shortened = values.iter().filter_map(|value| shortened(value));
    let patterns: Vec<_> = values.iter().map(|value| pattern(value)).chain(shortened).collect();
    RegexBuilder::new(&patterns.join("|")).size_limit(1 << 30).dfa_size_limit(16 << 20).build()
}

fn pattern(value: &str) -> String {
    let between = format!(r"(?:{}|<!\[CDATA\[|\]\]>)*", text::COLOUR);
    let characters = value.chars().filter(|&c| c != '\r').take(MAX_SPELT);
    let spelt = characters.map(spellings).collect::<Vec<_>>().join(&between);
    if value.len() > MAX_SPELT { format!("{}|{spelt}", regex::escape(value)) } else { spelt }
}

/// pytest and unittest show a long value as its start and its end, with a gap between.
fn shortened(value: &str) -> Option<String> {
    const GAP: &str = r"(?:\.\.\.|\[[0-9]+ chars\])";
    let characters: Vec<_> = value.chars().collect();
    let longest = SHOWN.end().min(&characters.len().checked_sub(1)?).to_owned();
    let text = |part: &[char]| regex::escape(&part.iter().collect::<String>());
    let lengths = || (*SHOWN.start()..=longest).rev();
    let more = |length| if length == *SHOWN.end() { r"(?-u:[!-~]){0,120}?" } else { "" };
    let starts: Vec<_> = lengths().map(|n| text(&characters[..n]) + more(n)).collect();
    let ends: Vec<_> = lengths()
        .map(|n| more(n).to_owned() + &text(&characters[characters.len() - n..]))
        .collect();
    let (starts, ends) = (starts.join("|"), ends.join("|"));
    (!ends.is_empty()).then(|| format!(r"(?:{starts}){GAP}(?:{ends})?|{GAP}(?:{ends})"))
}

fn spellings(c: char) -> String {
    let plain = regex::escape(&c.to_string());
    let code = u32::from(c);
    let json: String =
        c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\u{unit:04x}")).collect();
    let particular = match c {
        '"' => r#"""|\\"|&quot;|"#,
        '\'' => r#"'\\''|'"'"'|''|\\'|&apos;|"#,
        '$' => r"\\\$|",
        '`' => r"\\`|",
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
    // As Python prints bytes.
    let bytes: String = c.to_string().bytes().map(|byte| format!(r"\\x{byte:02x}")).collect();
    format!("(?:&#0*{code};|(?i-u:&#x0*{code:x};|{json}|{bytes})|{particular}{plain}{latin_1})")
}
