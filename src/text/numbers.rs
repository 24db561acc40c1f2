//! Formats numbers, counts and times for messages and reports.

/// With at most this many decimals, and no final zeros.
pub fn rounded(number: f64, decimals: i32) -> f64 {
    let scale = 10_f64.powi(decimals);
    (number * scale).round() / scale
}

/// With about four significant digits, however large or small it is.
pub fn significant(number: f64) -> String {
    match number.abs() {
        size @ 1e-3..1e9 => rounded(number, (3 - size.log10().floor() as i32).max(0)).to_string(),
        _ => format!("{number:.3e}"),
    }
}

/// Such as `1 job`, `3 jobs` or `2 dispatches`.
pub fn count(number: usize, noun: &str) -> String {
    match number {
        1 => format!("1 {noun}"),
        _ if noun.ends_with("ch") || noun.ends_with("ss") => format!("{number} {noun}es"),
        _ => format!("{number} {noun}s"),
    }
}

/// A time in the largest unit that it fills, such as `1.25 ms`.
pub fn nanoseconds(time: f64) -> String {
    let units = [("s", 1e9), ("ms", 1e6), ("us", 1e3)];
    let (unit, scale) = units.into_iter().find(|(_, scale)| time >= *scale).unwrap_or(("ns", 1.0));
    format!("{} {unit}", rounded(time / scale, 3))
}

/// A measurement, whose name ends in `_ns` if it is a time.
pub fn measured(name: &str, value: f64) -> String {
    match value {
        _ if name.ends_with("_ns") && !name.starts_with("metric.") => nanoseconds(value),
        // With every digit that the job printed, since a drift may be in the last.
        _ if name.starts_with("metric.") => value.to_string(),
        _ => rounded(value, 3).to_string(),
    }
}
