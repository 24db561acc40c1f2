//! Turns a file's bytes into text. A file is UTF-8, or UTF-16 if a byte-order mark says so.

/// A byte that is not valid becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

pub const SAVE_AS_UTF8: &str = "save the file as UTF-8";
pub const LONE_CARRIAGE_RETURN: &str =
    "a line ends in a carriage return alone; save the file with LF or CRLF line ends";

#[derive(Debug, thiserror::Error)]
pub enum NotText {
    #[error("line {0} is not UTF-8; {SAVE_AS_UTF8}")]
    Encoding(usize),
    #[error("line {0}: {LONE_CARRIAGE_RETURN}")]
    LineEnd(usize),
}

/// For a file in which every character counts. Its lines then end in LF.
pub fn decode_strictly(bytes: &[u8]) -> Result<String, NotText> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n");
    for (number, line) in (1..).zip(text.split('\n')) {
        // UTF-16 that has no mark is valid UTF-8, with a NUL in every other byte.
        if line.contains('\0') || (had_errors && line.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(NotText::Encoding(number));
        }
        if line.contains('\r') {
            return Err(NotText::LineEnd(number));
        }
    }
    Ok(text)
}
