//! Splits one row into fields.
//!
//! In ROCm 6.4 and 7.2, rocprofv3 quotes strings and escapes nothing, so no CSV crate can read a
//! message that holds a quote. Each layout has one free-text column, though: the fields before it are
//! split from the left, those after it from the right, and the text is what remains.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};

use super::number::{Whole, digits, is_grouped, rewritten};
use crate::text;

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub width: usize,
    pub text_column: usize,
    /// Written by rocprofv3 itself, not by a tool that doubles inner quotes.
    pub native: bool,
}

pub type Span = (usize, usize);

pub struct Row<'a> {
    pub line: &'a [u8],
    pub spans: &'a [Span],
    pub header: &'a [String],
    pub native: bool,
    /// Set when a timestamp is found to be rounded.
    pub rounded: &'a AtomicBool,
}

/// Where the field that begins at `at` ends, if a delimiter follows it.
#[inline(always)]
pub fn field_end(line: &[u8], at: usize, delimiter: u8) -> Option<usize> {
    let mut from = at;
    if line.get(at) == Some(&b'"') {
        from += 1;
        loop {
            from = first(b'"', line, from)? + 1;
            match line.get(from) {
                Some(b'"') => from += 1,
                Some(&next) if next == delimiter => return Some(from),
                _ => break,
            }
        }
    }
    first(delimiter, line, from)
}

/// Sets the top bit of each byte of `word` that equals `byte`. On fields this short, that is faster
/// than calling `memchr`.
#[inline(always)]
fn marks(word: u64, byte: u8) -> u64 {
    const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    let zeroed = word ^ u64::from_le_bytes([byte; 8]);
    !(((zeroed & LOW) + LOW) | zeroed | LOW)
}

/// The first `byte` from `at` on.
#[inline(always)]
fn first(byte: u8, line: &[u8], mut at: usize) -> Option<usize> {
    while let Some(word) = line.get(at..)?.first_chunk() {
        match marks(u64::from_le_bytes(*word), byte) {
            0 => at += 8,
            found => return Some(at + found.trailing_zeros() as usize / 8),
        }
    }
    Some(at + line[at..].iter().position(|&own| own == byte)?)
}

impl Dialect {
    /// Fills `spans`, or returns `None` if the row does not have the header's fields.
    #[inline(always)]
    pub fn split(&self, line: &[u8], spans: &mut [Span]) -> Option<()> {
        let (before, rest) = spans.split_at_mut(self.text_column);
        let (text, after) = rest.split_first_mut()?;
        let mut left = 0;
        for span in before {
            *span = (left, field_end(line, left, self.delimiter)?);
            left = span.1 + 1;
        }
        let (unsplit, right) = self.split_bare(line, left, after);
        let mut rest = &line[left..right];
        for span in after[..unsplit].iter_mut().rev() {
            let cut = match rest {
                [inner @ .., b'"'] => {
                    inner.windows(2).rposition(|pair| pair == [self.delimiter, b'"'])
                }
                _ => rest.iter().rposition(|&byte| byte == self.delimiter),
            }?;
            *span = (left + cut + 1, left + rest.len());
            rest = &rest[..cut];
        }
        *text = (left, left + rest.len());
        match rest.trim_ascii() {
            [b'"', .., b'"'] => Some(()),
            [b'"', ..] => None,
            bare if memchr::memchr(self.delimiter, bare).is_some() => None,
            _ => Some(()),
        }
    }

    /// Splits from the right, eight bytes at a time, as far as there is no quote. Returns how many
    /// of `spans` are left, and where the last of those ends.
    #[inline(always)]
    fn split_bare(&self, line: &[u8], left: usize, spans: &mut [Span]) -> (usize, usize) {
        let mut at = line.len();
        let mut right = line.len();
        let mut unsplit = spans.len();
        for word in line[left..].as_rchunks().1.iter().rev() {
            // Big-endian, so that the lowest bits are the rightmost byte's.
            let word = u64::from_be_bytes(*word);
            let quotes = marks(word, b'"');
            let mut found = marks(word, self.delimiter) & quotes.wrapping_sub(1) & !quotes;
            while found != 0 {
                let Some(span) = spans.get_mut(unsplit.wrapping_sub(1)) else { return (0, right) };
                *span = (at - found.trailing_zeros() as usize / 8, right);
                right = span.0 - 1;
                unsplit -= 1;
                found = found & (found - 1);
            }
            if unsplit == 0 || quotes != 0 {
                break;
            }
            at -= 8;
        }
        (unsplit, right)
    }

    #[inline]
    pub fn is_blank(&self, line: &[u8]) -> bool {
        let filler = |byte: &u8| *byte == self.delimiter || b" \t\"".contains(byte);
        !matches!(line, [b'"', b'A'..=b'Z', ..]) && line.iter().all(filler)
    }
}

pub fn unquote(field: &[u8]) -> &[u8] {
    match field.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner,
        bare => bare,
    }
}

impl<'a> Row<'a> {
    #[inline]
    pub fn raw(&self, column: usize) -> &'a [u8] {
        let (start, end) = self.spans[column];
        &self.line[start..end]
    }

    pub fn bytes(&self, column: usize) -> &'a [u8] {
        unquote(self.raw(column))
    }

    pub fn text(&self, column: usize) -> Cow<'a, [u8]> {
        let bytes = self.bytes(column);
        if self.native || !bytes.contains(&b'"') {
            return bytes.into();
        }
        let lossy = String::from_utf8_lossy(bytes);
        if lossy.replace("\"\"", "").contains('"') {
            return bytes.into();
        }
        lossy.replace("\"\"", "\"").into_bytes().into()
    }

    #[cold]
    pub fn bad(&self, column: usize, wanted: &str) -> String {
        let seen = text::clip(&String::from_utf8_lossy(self.bytes(column)), 60);
        let remedy = if is_grouped(&seen) { "; save it with no thousands separators" } else { "" };
        format!("{} is `{seen}`, not {wanted}{remedy}", self.header[column])
    }

    #[inline(always)]
    fn whole(&self, column: usize) -> Option<Whole> {
        match digits(self.raw(column)) {
            Some(number) => Some(Whole::Exact(number)),
            None => rewritten(self.bytes(column)),
        }
    }

    /// An id, which must be exact; 0 if the layout has no such column.
    #[inline(always)]
    pub fn id<T: TryFrom<u64> + Default>(&self, column: Option<usize>) -> Result<T, String> {
        let Some(column) = column else { return Ok(T::default()) };
        let id = match self.whole(column) {
            Some(Whole::Exact(number)) => T::try_from(number).ok(),
            _ => None,
        };
        id.ok_or_else(|| self.bad(column, "an exact whole number"))
    }

    /// A size, which is unknown if rounded or if the layout has no such column.
    #[inline(always)]
    pub fn size(&self, column: Option<usize>) -> Result<Option<u64>, String> {
        let Some(column) = column else { return Ok(None) };
        match self.whole(column) {
            Some(Whole::Exact(number)) => Ok(Some(number)),
            Some(Whole::Rounded) => Ok(None),
            None => Err(self.bad(column, "a whole number")),
        }
    }

    /// Start and end, both 0 unless both are exact.
    #[inline(always)]
    pub fn times(&self, [start, end]: [Option<usize>; 2]) -> Result<(u64, u64), String> {
        let times = self.size(start)?.zip(self.size(end)?);
        if times.is_none() && start.and(end).is_some() {
            self.rounded.store(true, Ordering::Relaxed);
        }
        Ok(times.unwrap_or((0, 0)))
    }

    /// `None` if the field is no number at all. A spreadsheet may have saved it with a decimal comma.
    pub fn float(&self, column: usize) -> Result<Option<f64>, String> {
        let text = String::from_utf8_lossy(self.bytes(column));
        match text.parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) if is_grouped(&text) => Err(self.bad(column, "a plain number")),
            Err(_) => Ok(text.replace(',', ".").parse().ok()),
        }
    }
}
