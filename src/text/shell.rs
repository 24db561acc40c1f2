//! Quotes words for the shell commands that probegate runs or prints. `NAME=value` and `image:tag`
//! stay unquoted, as people write them.

/// One word for a POSIX shell.
pub fn quote(word: &str) -> String {
    let bare = |c: char| c.is_ascii_alphanumeric() || "-_./:=,+@%".contains(c);
    if !word.is_empty() && word.chars().all(bare) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// An argument list as a line for a POSIX shell.
pub fn command<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// `ctest` for `/usr/bin/ctest`.
pub fn program_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// The places of a shell and of its `-c` script among a command's words.
pub struct ShellScript {
    pub shell: usize,
    pub at: usize,
}

/// Finds the script in a command such as `env A=1 bash -euo pipefail -c SCRIPT`.
pub fn shell_script(words: &[String]) -> Option<ShellScript> {
    const SHELLS: [&str; 6] = ["sh", "bash", "dash", "ash", "ksh", "zsh"];
    let shell = words.iter().position(|word| SHELLS.contains(&program_name(word)))?;
    let mut has_c = false;
    let mut rest = words.iter().enumerate().skip(shell + 1);
    while let Some((at, word)) = rest.next() {
        if !word.starts_with(['-', '+']) {
            return has_c.then_some(ShellScript { shell, at });
        }
        let is_long = word.starts_with("--");
        has_c |= !is_long && word.contains('c');
        let takes_a_value =
            if is_long { word.ends_with("file") } else { word.contains(['o', 'O']) };
        if takes_a_value {
            rest.next();
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_word_survives_a_shell() {
        let word = "it's $HOME `id` \\ \"x\"\n*";
        let script = format!("printf %s {}", quote(word));
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(output.stdout, word.as_bytes());
    }
}
