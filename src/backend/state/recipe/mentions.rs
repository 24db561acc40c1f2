//! Reads a script or a build file for the build tools that it runs and the files that it may read.
//! It goes by the text alone, and so errs toward too many.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

macro_rules! regex {
    ($pattern:expr) => {{
        static REGEX: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).unwrap());
        &*REGEX
    }};
}

/// Comments often say "make sure", and name files.
pub fn without_comments(text: &str) -> String {
    let code = text.lines().map(|line| {
        let starts_a_word =
            |&at: &usize| line[..at].chars().next_back().is_none_or(char::is_whitespace);
        &line[..line.match_indices('#').map(|(at, _)| at).find(starts_a_word).unwrap_or(line.len())]
    });
    code.collect::<Vec<_>>().join("\n").replace("\\\n", " ")
}

pub fn names_a_build_tool(code: &str) -> bool {
    regex!(r"(?-u)\b(c?make|meson|ninja|configure|setup\.py)\b").is_match(code)
}

/// For Python's modules, in which "make" and "configure" are common words.
pub fn quotes_a_build_tool(code: &str) -> bool {
    regex!(r#"["'](c?make|meson|ninja)["' ]"#).is_match(code)
}

fn is_in_a_path(c: char) -> bool {
    c.is_alphanumeric() || "_.-+/*".contains(c)
}

/// The part of a file's name that [`paths`] finds, which is all of it unless it has a space.
pub fn last_word(name: &str) -> &str {
    name.rsplit(|c| !is_in_a_path(c)).next().unwrap_or(name)
}

/// Each word that may be a path. A `*` stands where a variable or a wildcard does.
pub fn paths(code: &str) -> BTreeSet<String> {
    let variable = regex!(r"(?-u)\$\(\w+\)|\$\w+|\$?\{[\w.]*\}|%s");
    let code = variable.replace_all(code, "*");
    // The hyphen of `${FLAGS:-flags.txt}` is no part of the name.
    code.split(|c| !is_in_a_path(c)).map(|word| word.trim_start_matches('-').into()).collect()
}

/// The names in each of Python's `import` statements, any of which may be a module.
pub fn imports(code: &str) -> impl Iterator<Item = Vec<&str>> {
    let statements = regex!(r#"(?m)(^|[;"'])[ \t]*(from [^ \n]+ )?import (\([^)]*|[^;\n]*)"#);
    let is_apart = |c: char| !c.is_alphanumeric() && c != '_';
    statements.find_iter(code).map(move |found| found.as_str().split(is_apart).collect())
}

/// A build file lists what its tool follows. This leaves only the statements that read a file
/// behind the back of make, CMake or Meson, and those that set the variables in them.
pub fn reading_statements(code: &str) -> String {
    let reads = regex!(concat!(
        r"(?m)^[ \t]*[-s]?include .*|^.*(\$[({](shell|file) |!=|\$\$\(|`|[ =]@).*",
        r"|(?i-u:\b(include|execute_process) *\(|\bfile *\(\s*(read|strings))[^)]*",
        r"|(run_command|fs\.read|keyval\.load)[^)]*",
    ));
    let sets = regex!(
        r"(?m)^[ \t]*(?:(?:export|override) +)?([A-Za-z0-9_]+) *[:?+]*=.*|(?i-u:set *\(|list *\(\s*append)\s*([A-Za-z0-9_]+)[^)]*"
    );
    let mut statements: String = reads.find_iter(code).flat_map(|it| [it.as_str(), "\n"]).collect();
    let name_of = |set: &regex::Captures| set.get(1).or(set.get(2)).map(|name| name.range());
    let mut unused: Vec<_> = sets.captures_iter(code).collect();
    loop {
        let words: BTreeSet<_> =
            statements.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let is_used =
            |set: &mut regex::Captures| name_of(set).is_some_and(|it| words.contains(&code[it]));
        let used: String =
            unused.extract_if(.., is_used).map(|set| format!("{}\n", &set[0])).collect();
        if used.is_empty() {
            return statements;
        }
        statements += &used;
    }
}
