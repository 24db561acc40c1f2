//! Splits one row into fields.
//!
//! rocprofv3 quotes strings and escapes nothing, so no CSV crate can read a message that holds a
//! quote. Each layout has one free-text column, though: the fields before it are split from the
//! left, those after it from the right, and the text is what remains.

use std::borrow::Cow;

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
}

/// Where the field that begins at `at` ends, if a delimiter follows it.
pub fn field_end(line: &[u8], at: usize, delimiter: u8) -> Option<usize> {
    let mut from = at;
    if line.get(at) == Some(&b'"') {
        from += 1;
        loop {
            from += memchr::memchr(b'"', &line[from..])? + 1;
            match line.get(from) {
                Some(b'"') => from += 1,
                _ => break,
            }
        }
    }
    Some(from + line[from..].iter().position(|&byte| byte == delimiter)?)
}

impl Dialect {
    /// Fills `spans`, or returns `None` if the row does not have the header's fields.
    pub fn split(&self, line: &[u8], spans: &mut [Span]) -> Option<()> {
        let (before, rest) = spans.split_at_mut(self.text_column);
        let (text, after) = rest.split_first_mut()?;
        let mut left = 0;
        for span in before {
            *span = (left, field_end(line, left, self.delimiter)?);
            left = span.1 + 1;
        }
        let mut rest = &line[left..];
        for span in after.iter_mut().rev() {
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
            bare => memchr::memchr(self.delimiter, bare).is_none().then_some(()),
        }
    }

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

/// A whole number, or the news that a spreadsheet rounded it.
enum Whole {
    Exact(u64),
    Rounded,
}

fn digits(field: &[u8]) -> Option<u64> {
    if field.is_empty() || field.len() > 19 {
        return None;
    }
    field.iter().try_fold(0, |sum, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| sum * 10 + u64::from(digit))
    })
}

/// Numbers as other tools write them: `12.0`, `1,048,576`, `8.1097E+14`.
#[cold]
fn rewritten(field: &[u8]) -> Option<Whole> {
    let text = std::str::from_utf8(field).ok()?.trim().trim_start_matches('\'');
    if let Ok(number) = text.parse() {
        return Some(Whole::Exact(number));
    }
    if let Some((mantissa, exponent)) = text.split_once(['e', 'E']) {
        let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
        let number = digits(format!("{whole}{fraction}").as_bytes())?;
        let exact = exponent.parse::<usize>().ok()? == fraction.len();
        return Some(if exact { Whole::Exact(number) } else { Whole::Rounded });
    }
    let groups: Vec<_> = text.split([',', '.', ' ', '\u{a0}', '\u{202f}']).collect();
    let (last, groups) = groups.split_last()?;
    let decimals = last.len() != 3 && last.bytes().all(|byte| byte == b'0');
    let groups = [groups, if decimals { &[] } else { std::slice::from_ref(last) }].concat();
    let grouped = groups.iter().skip(1).all(|group| group.len() == 3);
    digits(groups.concat().as_bytes()).filter(|_| grouped).map(Whole::Exact)
}

impl<'a> Row<'a> {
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
        format!("{} holds `{seen}`, not {wanted}", self.header[column])
    }

    #[inline]
    fn whole(&self, column: usize) -> Option<Whole> {
        match digits(self.raw(column)) {
            Some(number) => Some(Whole::Exact(number)),
            None => {
                let field = self.bytes(column);
                digits(field).map(Whole::Exact).or_else(|| rewritten(field))
            }
        }
    }

    /// An id, which must be exact; 0 if the layout has no such column.
    #[inline]
    pub fn id<T: TryFrom<u64> + Default>(&self, column: Option<usize>) -> Result<T, String> {
        let Some(column) = column else { return Ok(T::default()) };
        match self.whole(column) {
            Some(Whole::Exact(number)) => T::try_from(number).ok(),
            _ => None,
        }
        .ok_or_else(|| self.bad(column, "an exact whole number"))
    }

    /// A size, which is unknown if rounded or if the layout has no such column.
    #[inline]
    pub fn size(&self, column: Option<usize>) -> Result<Option<u64>, String> {
        let Some(column) = column else { return Ok(None) };
        match self.whole(column) {
            Some(Whole::Exact(number)) => Ok(Some(number)),
            Some(Whole::Rounded) => Ok(None),
            None => Err(self.bad(column, "a whole number")),
        }
    }

    /// Start and end, both 0 unless both are exact.
    #[inline]
    pub fn times(&self, [start, end]: [Option<usize>; 2]) -> Result<(u64, u64), String> {
        Ok(self.size(start)?.zip(self.size(end)?).unwrap_or((0, 0)))
    }

    pub fn float(&self, column: usize) -> Option<f64> {
        let text = std::str::from_utf8(self.bytes(column)).ok()?;
        let grouped = text.contains('.') || text.matches(',').count() > 1;
        text.replace(',', if grouped { "" } else { "." }).parse().ok()
    }
}
