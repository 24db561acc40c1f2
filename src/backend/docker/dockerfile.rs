//! What a Dockerfile needs of its builder. An old one takes a heredoc's body for instructions, and
//! may then build the wrong image without a word.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Builder {
    /// Docker's first builder, which `DOCKER_BUILDKIT=0` asks for.
    Classic,
    /// BuildKit as Docker had it before version 23.
    EarlyBuildKit,
    BuildKit,
    /// Podman's, which speaks as the classic one does.
    Buildah,
}

fn has_heredoc(instruction: &str) -> bool {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(\s\d*<<-?["']?[A-Za-z_])|\$\(\(.*?\)\)|"(?:\\.|[^"\\])*"|'[^']*'"#).unwrap()
    });
    PARTS.captures_iter(instruction).any(|part| part.get(1).is_some())
}

/// Each instruction's first line number and whole text.
fn instructions(text: &str) -> Vec<(usize, String)> {
    let mut all = Vec::<(usize, String)>::new();
    let mut continues = false;
    let lines = (1..).zip(text.lines().map(str::trim));
    for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        match all.last_mut().filter(|_| continues) {
            Some((_, start)) => *start += &format!(" {line}"),
            None => all.push((number, line.into())),
        }
        continues = line.ends_with('\\');
    }
    all
}

/// Why `builder` cannot build this Dockerfile, with the remedy.
pub fn refusal(text: &str, builder: Builder) -> Option<String> {
    static SYNTAX: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\A(#.*=.*\n)*#\s*(?i:syntax)\s*=").unwrap());
    static FLAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\w+(?:\s+(?:\\|--\S+))*?\s+(--(?:mount|network|security|chmod|link))\b")
            .unwrap()
    });
    let remedy = match builder {
        Builder::Classic => {
            "the classic builder cannot build; unset DOCKER_BUILDKIT, so that BuildKit does"
        }
        Builder::EarlyBuildKit if !SYNTAX.is_match(text) => {
            "this engine's BuildKit cannot build; use Docker 23 or later, or begin the file with `# syntax=docker/dockerfile:1`"
        }
        _ => return None,
    };
    instructions(text).into_iter().find_map(|(number, instruction)| {
        let verb = instruction.split_whitespace().next()?.to_uppercase();
        let heredoc = (["RUN", "COPY", "ADD"].contains(&&*verb) && has_heredoc(&instruction))
            .then(|| "a heredoc".to_owned());
        let flag = FLAG
            .captures(&instruction)
            .filter(|_| builder == Builder::Classic)
            .map(|found| format!("{verb} {}", &found[1]));
        Some(format!("line {number} has {}, which {remedy}", heredoc.or(flag)?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heredoc_is_found_in_every_spelling_and_nowhere_else() {
        let early = |body: &str| refusal(&format!("FROM x\n{body}\n"), Builder::EarlyBuildKit);
        for body in [
            "RUN <<END",
            "run cat >/a <<-'END'",
            "COPY <<\"END\" /a",
            "RUN a && \\\n  # why\n  cat <<END",
        ] {
            assert!(early(body).unwrap().starts_with("line 2 has a heredoc"), "{body}");
        }
        for body in [
            "RUN echo 'a <<b'",
            "RUN cat <<<word",
            "RUN echo $((1 <<n))",
            "# RUN <<END",
            "LABEL a <<b",
        ] {
            assert_eq!(early(body), None, "{body}");
        }
    }

    #[test]
    fn only_a_builder_that_lacks_a_feature_refuses_it() {
        let heredoc = "# syntax=docker/dockerfile:1\nRUN <<END";
        let mount = "RUN --mount=type=cache,target=/c x";
        assert_eq!(refusal(heredoc, Builder::EarlyBuildKit), None);
        assert_eq!(refusal(mount, Builder::EarlyBuildKit), None);
        assert_eq!(refusal("RUN <<END", Builder::BuildKit), None);
        assert!(refusal(heredoc, Builder::Classic).unwrap().contains("a heredoc"));
        assert!(refusal(mount, Builder::Classic).unwrap().contains("RUN --mount"));
    }
}
