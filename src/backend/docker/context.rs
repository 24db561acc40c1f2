//! A build context as a tar, less what `.dockerignore` names.

use std::io::{self, Seek};
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

use crate::store::is_run_folder;

/// The Dockerfile's name in the tar, since it may lie outside the context or be ignored.
pub const DOCKERFILE: &str = ".probegate.Dockerfile";

/// Unlike git's, these rules start from the root. The last one that matches a path, or a folder
/// above it, decides.
struct Rules(Vec<(GlobMatcher, bool)>);

impl Rules {
    fn parse(text: &str) -> Result<Self, String> {
        let lines = text
            .lines()
            .zip(1..)
            .filter(|(line, _)| !line.starts_with('#') && !line.trim().is_empty());
        let rule = |(line, number): (&str, u32)| {
            let (pattern, excludes) =
                line.trim().strip_prefix('!').map_or((line, true), |rest| (rest, false));
            let parts: Vec<_> =
                pattern.trim().split('/').filter(|part| !matches!(*part, "" | ".")).collect();
            // Docker has no {a,b}, and lets `**.py` cross folders.
            let pattern =
                parts.join("/").replace('{', "[{]").replace('}', "[}]").replace("**.", "**/*.");
            let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
            Ok((
                glob.map_err(|error| format!("line {number}: {error}"))?.compile_matcher(),
                excludes,
            ))
        };
        lines.map(rule).collect::<Result<_, String>>().map(Self)
    }

    fn exclude(&self, path: &Path) -> bool {
        let above = || path.ancestors().filter(|own| *own != "");
        self.0
            .iter()
            .rev()
            .find(|rule| above().any(|own| rule.0.is_match(own)))
            .is_some_and(|rule| rule.1)
    }
}

pub fn pack(context: &Path, dockerfile: &Path) -> io::Result<std::fs::File> {
    let named = |path: &Path, problem: &dyn ToString| {
        io::Error::other(format!("{}: {}", path.display(), problem.to_string()))
    };
    let list = context.join(".dockerignore");
    let text =
        if list.exists() { crate::text::decode(&std::fs::read(&list)?) } else { String::new() };
    let rules = Rules::parse(&text).map_err(|problem| named(&list, &problem))?;
    let has_exceptions = rules.0.iter().any(|rule| !rule.1);

    let mut tar = tar::Builder::new(io::BufWriter::new(tempfile::tempfile()?));
    // Owners and times would differ between machines, and with them the image.
    tar.mode(tar::HeaderMode::Deterministic);
    let dockerfile = context.join(dockerfile);
    tar.append_path_with_name(&dockerfile, DOCKERFILE)
        .map_err(|error| named(&dockerfile, &error))?;
    tar.follow_symlinks(false);
    let mut walk = walkdir::WalkDir::new(context).min_depth(1).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry.map_err(io::Error::other)?;
        let (name, kind) =
            (entry.path().strip_prefix(context).unwrap_or(entry.path()), entry.file_type());
        let excluded = rules.exclude(name);
        if kind.is_dir() && ((excluded && !has_exceptions) || is_run_folder(entry.path())) {
            walk.skip_current_dir();
        } else if !excluded
            && name != ".dockerignore"
            && (kind.is_dir() || kind.is_file() || kind.is_symlink())
        {
            tar.append_path_with_name(entry.path(), name)
                .map_err(|error| named(entry.path(), &error))?;
        }
    }
    // The engine reads only this list's own entries, and so keeps both files out of `COPY .`.
    let (own, mut header) = (format!("{DOCKERFILE}\n.dockerignore\n"), tar::Header::new_gnu());
    header.set_size(own.len() as u64);
    header.set_mode(0o644);
    tar.append_data(&mut header, ".dockerignore", own.as_bytes())?;
    let mut file = tar.into_inner()?.into_inner()?;
    file.rewind().map(|()| file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_are_dockers_and_not_gits() {
        let rules =
            Rules::parse("# note\n*.md\n!README.md\n/data/\n**/*.pyc\n!data/keep\n").unwrap();
        let excluded = |path: &str| rules.exclude(Path::new(path));
        assert!(
            excluded("a.md") && excluded("data/x/y") && excluded("a/b/c.pyc") && excluded("c.pyc")
        );
        assert!(
            !excluded("docs/a.md")
                && !excluded("README.md")
                && !excluded("a/data")
                && !excluded("data/keep/z")
        );
    }
}
