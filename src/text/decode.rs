//! Works out the encoding of a suite or a trace that an editor may have saved as UTF-16 or
//! Windows-1252.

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
