//! Shortens long texts and lists for messages and reports.

/// At most `limit` characters, the last three being `...` if any were cut.
pub fn clip(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(3)).chain("...".chars()).collect()
}

/// About `limit` characters, from the start and the end. A traceback's cause is at its end.
pub fn clip_middle(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.to_owned();
    }
    let start: String = text.chars().take(limit / 2).collect();
    let end: String = text.chars().skip(length - limit / 2).collect();
    format!("{start}\n[...]\n{end}")
}

/// `void ns::kernel<T>(args)` as `kernel`.
pub fn bare_name(kernel: &str) -> String {
    let name = kernel.replace("(anonymous namespace)::", "");
    let bare = name.split(['<', '(']).next().unwrap_or_default();
    bare.rsplit([':', ' ']).next().unwrap_or_default().to_owned()
}

pub fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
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
