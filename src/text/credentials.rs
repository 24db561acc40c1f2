//! Recognises credentials that no suite declared, by a variable's name or by their place in a URL.
//! The inventory and bundles use it, since both are meant to be shared.

use std::sync::LazyLock;

use regex::Regex;

/// The value of a variable or a label, less whatever may be a credential.
pub fn hide_credentials(name: &str, value: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"(?i)token($|[^i])|secret|pass(word|wd|phrase)|credential|webhook|(^|[_.-])(pass|pwd|pat|auth|dsn)($|[_.-])|key($|[_.-])",
            r"(://)[^/\s]*(@)",
            r"(?i)([?&][\w.-]*(?:token|secret|pass|pwd|credential|auth|key|sig|code|jwt)[\w.-]*=)[^&\s]+",
            r"(?i)(://(?:hooks\.[^/\s]+|\S*?/(?:web)?hooks?\w*)/)\S+",
        ]
        .map(|pattern| Regex::new(pattern).unwrap())
    });
    let [by_name, in_urls @ ..] = &*PATTERNS;
    if by_name.is_match(name) {
        return "(hidden)".into();
    }
    let hide = |value: String, part: &Regex| part.replace_all(&value, "${1}(hidden)${2}").into();
    in_urls.iter().fold(value.to_owned(), hide)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_hidden_wherever_a_url_has_it() {
        for (value, shown) in [
            ("https://me:pw@git.example/x.git", "https://(hidden)@git.example/x.git"),
            ("https://a.example/s?token=pw&v=2", "https://a.example/s?token=(hidden)&v=2"),
            ("https://hooks.example/services/T/pw", "https://hooks.example/(hidden)"),
            ("https://a.example/api/webhooks/1/pw", "https://a.example/api/webhooks/(hidden)"),
            ("https://a.example/simple?v=2", "https://a.example/simple?v=2"),
        ] {
            assert_eq!(hide_credentials("TOKENIZER_URL", value), shown);
        }
        assert_eq!(hide_credentials("org.example.api-key", "pw"), "(hidden)");
    }
}
