//! Parses whole numbers for `row`, both as rocprofv3 writes them and as spreadsheets save them.

/// A whole number, whose value is unknown if a spreadsheet rounded it.
pub enum Whole {
    Exact(u64),
    Rounded,
}

/// Plain digits. Timestamps have up to sixteen, so they are taken eight at a time.
#[inline(always)]
pub fn digits(field: &[u8]) -> Option<u64> {
    if field.is_empty() || field.len() > 19 {
        return None;
    }
    let (eights, rest) = field.as_chunks();
    let mut sum = 0;
    for eight in eights {
        // Each byte becomes its digit's value. The test then fails if any byte is above 9.
        let ones = u64::from_le_bytes(*eight) ^ 0x3030_3030_3030_3030;
        if (ones.wrapping_add(0x7676_7676_7676_7676) | ones) & 0x8080_8080_8080_8080 != 0 {
            return None;
        }
        // Neighbours are joined into numbers of two digits, then four, then eight.
        let twos = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (twos * 100 + (twos >> 16)) & 0x0000_ffff_0000_ffff;
        sum = sum * 100_000_000 + (fours & 0xffff) * 10_000 + (fours >> 32);
    }
    rest.iter().try_fold(sum, |sum, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| sum * 10 + u64::from(digit))
    })
}

/// Numbers as other tools write them: `12.0` or `8.1097E+14`.
#[inline(never)]
pub fn rewritten(field: &[u8]) -> Option<Whole> {
    if let Some(number) = digits(field) {
        return Some(Whole::Exact(number));
    }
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
    // In much of Europe, `12.000` is twelve thousand.
    let (whole, fraction) = text.split_once('.')?;
    let is_zero = fraction.len() != 3 && fraction.bytes().all(|byte| byte == b'0');
    digits(whole.as_bytes()).filter(|_| is_zero).map(Whole::Exact)
}

/// Whether it is digits in groups, such as `1,048,576`, which each country reads in its own way.
pub fn is_grouped(text: &str) -> bool {
    let groups: Vec<_> = text.split([',', '.', ' ', '\u{a0}', '\u{202f}']).collect();
    groups.iter().all(|group| digits(group.as_bytes()).is_some())
        && groups.get(1).is_some_and(|group| group.len() == 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_agree_with_the_standard_parser() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut field: Vec<_> = (0..rng.usize(1..20)).map(|_| rng.u8(b'0'..=b'9')).collect();
            let at = rng.usize(..2 * field.len());
            field.get_mut(at).into_iter().for_each(|byte| *byte = rng.u8(b','..));
            assert_eq!(digits(&field), String::from_utf8_lossy(&field).parse().ok(), "{field:?}");
        }
    }
}
