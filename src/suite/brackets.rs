//! Finds brackets that nest too deeply, before the YAML scanner takes quadratic time over them.

const MAX_DEPTH: usize = 1000;

/// Where the nesting first passes the limit. Brackets in text or in a comment do not nest.
pub fn too_deep_at(text: &str) -> Option<usize> {
    let mut depth: usize = 0;
    let mut starts_a_value = true;
    let mut follows_a_space = true;
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'[' | b'{' if starts_a_value || depth > 0 => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'"' | b'\'' if starts_a_value => skip_quoted(&mut bytes, byte),
            b'#' if follows_a_space => {
                bytes.find(|&(_, byte)| byte == b'\n');
                continue;
            }
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Some(at);
        }
        follows_a_space = byte.is_ascii_whitespace();
        starts_a_value = match byte {
            b' ' | b'\t' => starts_a_value,
            b'[' | b'{' | b',' => depth > 0,
            _ => b"\n:-?".contains(&byte),
        };
    }
    None
}

fn skip_quoted(bytes: &mut impl Iterator<Item = (usize, u8)>, quote: u8) {
    while let Some((_, byte)) = bytes.next() {
        if byte == quote {
            return;
        }
        if byte == b'\\' && quote == b'"' {
            bytes.next();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_brackets_of_lists_and_maps_nest() {
        for line in ["\"a[*\": b\n", "- 'it[s'\n", "a[*: b\n", "a: b # [\n", "a: [\"\\\"[\"]\n"] {
            assert_eq!(too_deep_at(&line.repeat(2000)), None, "{line}");
        }
        assert_eq!(too_deep_at(&format!("a: {}", "[".repeat(2000))), Some(1003));
        assert!(too_deep_at(&"{ it's: ".repeat(2000)).is_some());
    }
}
