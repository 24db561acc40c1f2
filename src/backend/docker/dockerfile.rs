//! Refuses a Dockerfile that needs more than the engine's builder has, before `build` sends it. An
//! old builder takes a heredoc's body for instructions, and may then silently build the wrong
//! image.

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
        match all.last_mut() {
            Some((_, start)) if continues => *start += &format!(" {line}"),
            _ => all.push((number, line.into())),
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
    for (number, instruction) in instructions(text) {
        let verb = instruction.split_whitespace().next().unwrap_or_default().to_uppercase();
        if ["RUN", "COPY", "ADD"].contains(&&*verb) && has_heredoc(&instruction) {
            return Some(format!("line {number} has a heredoc, which {remedy}"));
        }
        if builder == Builder::Classic
            && let Some(flag) = FLAG.captures(&instruction)
        {
            return Some(format!("line {number} has {verb} {}, which {remedy}", &flag[1]));
        }
    }
    None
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
