//! Packs a build context as a tar for `build`, leaving out what `.dockerignore` names.

use std::io::{self, Seek};
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

use crate::source::Archive;
use crate::store::holds_results;

/// The Dockerfile's name in the tar, if it lies outside the context or is ignored. `COPY . .` copies it.
const DOCKERFILE: &str = ".probegate.Dockerfile";

/// Unlike git's, these rules start from the root. The last one that matches a path, or a folder
/// above it, decides.
struct Rules(Vec<Rule>);

struct Rule {
    glob: GlobMatcher,
    /// The line starts with `!`, so it includes what an earlier one left out.
    is_exception: bool,
}

impl Rule {
    fn parse(line: &str) -> Result<Self, globset::Error> {
        let line = line.trim();
        let is_exception = line.starts_with('!');
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let parts: Vec<_> =
            pattern.trim().split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        // Docker has no {a,b}, and lets `**.py` cross folders.
        let pattern =
            parts.join("/").replace('{', "[{]").replace('}', "[}]").replace("**.", "**/*.");
        let glob = GlobBuilder::new(&pattern).literal_separator(true).build()?;
        Ok(Self { glob: glob.compile_matcher(), is_exception })
    }
}

impl Rules {
    fn parse(text: &str) -> Result<Self, String> {
        let mut rules = Vec::new();
        for (number, line) in (1..).zip(text.lines()) {
            if !line.starts_with('#') && !line.trim().is_empty() {
                rules.push(Rule::parse(line).map_err(|error| format!("line {number}: {error}"))?);
            }
        }
        Ok(Self(rules))
    }

    fn exclude(&self, path: &Path) -> bool {
        let above = || path.ancestors().filter(|own| *own != "");
        let last_match =
            self.0.iter().rev().find(|rule| above().any(|own| rule.glob.is_match(own)));
        last_match.is_some_and(|rule| !rule.is_exception)
    }
}

/// Returns the tar, and the Dockerfile's name in it.
pub fn pack(context: &Path, dockerfile: &Path) -> io::Result<(std::fs::File, String)> {
    let named = |path: &Path, problem: &dyn ToString| {
        io::Error::other(format!("{}: {}", path.display(), problem.to_string()))
    };
    let dockerfile = context.join(dockerfile);
    let dockerfile = dockerfile.canonicalize().map_err(|error| named(&dockerfile, &error))?;
    let own_list =
        Some(dockerfile.with_added_extension("dockerignore")).filter(|list| list.exists());
    let list = own_list.unwrap_or(context.join(".dockerignore"));
    let text =
        if list.exists() { crate::text::decode(&std::fs::read(&list)?) } else { String::new() };
    let rules = Rules::parse(&text).map_err(|problem| named(&list, &problem))?;
    let has_exceptions = rules.0.iter().any(|rule| rule.is_exception);

    let mut tar = Archive::for_build(io::BufWriter::new(tempfile::tempfile()?));
    let mut append = |path: &Path, name: &Path| {
        let added = path.symlink_metadata().and_then(|metadata| tar.add(path, name, &metadata));
        added.map_err(|error| named(path, &error))
    };

    let mut walk = walkdir::WalkDir::new(context).min_depth(1).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry.map_err(io::Error::other)?;
        let name = entry.path().strip_prefix(context).unwrap_or(entry.path());
        let kind = entry.file_type();
        let excluded = rules.exclude(name);
        if kind.is_dir() && ((excluded && !has_exceptions) || holds_results(entry.path())) {
            walk.skip_current_dir();
        } else if !excluded && (kind.is_dir() || kind.is_file() || kind.is_symlink()) {
            append(entry.path(), name)?;
        }
    }
    let within =
        dockerfile.strip_prefix(context.canonicalize()?).ok().filter(|name| !rules.exclude(name));
    if within.is_none() {
        append(&dockerfile, Path::new(DOCKERFILE))?;
    }
    let mut file = tar.into_inner()?.into_inner()?;
    file.rewind()?;
    Ok((file, within.map_or(DOCKERFILE.into(), |name| name.display().to_string())))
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
