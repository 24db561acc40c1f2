//! The names that a user chooses in a suite. `matrix`, `vars` and `validate` share these rules.

use indexmap::IndexMap;

/// Values by name, in the order of the file.
pub type Map<T> = IndexMap<String, T>;

/// Whether the name of a target, a job or a tag may contain this character.
pub fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || "._+-".contains(c)
}

/// Whether `name` can be the name of an environment variable or a counter.
pub fn is_word(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
