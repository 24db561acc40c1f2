//! Reads a script or a build file for the build tools that it runs and the files that it may read.
//! It goes by the text alone, and so errs toward too many.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashSet;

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
    let tool =
        regex!(r"(?-u)(\b([cg]?make|meson|ninja|configure|setup\.py)|\$[({]?C?MAKE)\b( sure)?");
    tool.find_iter(code).any(|found| !found.as_str().ends_with(" sure"))
}

/// For Python, in which "make" and "configure" are common words: a string that is such a command.
pub fn quotes_a_build_tool(code: &str) -> bool {
    let tool = regex!(r#"(c?make|meson|ninja|/configure|setup\.py)["' ](sure|an? [a-z]{2}|the )?"#);
    let is_command = |found: regex::Captures| {
        let before = &code[..found.get_match().start()];
        found.get(2).is_none()
            && !before.ends_with(char::is_alphanumeric)
            && starts_a_command(before.trim_end_matches(is_in_a_path))
    };
    tool.captures_iter(code).any(is_command)
}

/// Whether this much of a Python file ends where a string has, or could have, a new command.
fn starts_a_command(before: &str) -> bool {
    let line = before.rsplit('\n').next().unwrap_or_default();
    if line.ends_with(['"', '\'']) {
        return true;
    }
    if !line.trim().is_empty() && !line.ends_with("&& ") && !line.ends_with("; ") {
        return false;
    }
    match line.rsplit_once(['"', '\'']) {
        // As in "Build it first: cmake .. && make".
        Some((_, text)) if regex!(r"^[A-Z][a-z]+ |: ").is_match(text) => false,
        Some(_) => true,
        // A string of several lines that is not passed or assigned is a docstring.
        None => ["\"\"\"", "'''"].iter().any(|quotes| {
            let ahead = before.rsplit_once(quotes).unwrap_or_default().0;
            before.matches(quotes).count() % 2 == 1
                && ahead.trim_end_matches(['f', 'r']).trim_end().ends_with(['(', '=', ','])
        }),
    }
}

/// A script up to the end of its last statement that builds. What it reads after that is for its
/// tests. One that has a function may build anywhere.
pub fn until_its_last_build(code: &str, builds: impl Fn(&str) -> bool) -> &str {
    if regex!(r"(?-u)\(\s*\)\s*[{(]|\b(function|def|lambda|trap|alias) ").is_match(code) {
        return code;
    }
    let mut statements = Vec::new();
    let (mut start, mut depth, mut quote) = (0, 0, None);
    for token in regex!(r#"\\.|["'`(){}\[\];\n]|&&|(?-u:\b)(do|done)(?-u:\b)"#).find_iter(code) {
        match (token.as_str(), quote) {
            (text, Some(open)) if text == open => quote = None,
            (_, Some(_)) => {}
            (text @ ("\"" | "'" | "`"), None) => quote = Some(text),
            ("(" | "{" | "[" | "do", None) => depth += 1,
            (")" | "}" | "]" | "done", None) => depth = 0.max(depth - 1),
            (";" | "\n" | "&&", None) if depth == 0 => {
                statements.push(start..token.start());
                start = token.end();
            }
            _ => {}
        }
    }
    statements.push(start..code.len());
    statements.retain(|it| builds(&code[it.clone()]));
    // A file that it loads may define a function, and a here-document holds more of its statement.
    let goes_on = regex!(r"^\s*(then +)?(\.|source|import|from) ");
    let part = statements.last().map(|last| &code[..last.end]);
    let is_whole = statements.iter().any(|it| goes_on.is_match(&code[it.clone()]));
    part.filter(|part| !is_whole && !part.contains("<<")).unwrap_or(code)
}

pub fn uses_its_arguments(code: &str) -> bool {
    regex!(r"\$\{?[@*0-9]|getopt|argv|import |for [a-z_]+;? *do").is_match(code)
}

fn is_in_a_path(c: char) -> bool {
    c.is_alphanumeric() || "_.-+/*".contains(c)
}

/// The part of a file's name that [`paths`] finds, which is all of it unless it has a space.
pub fn last_word(name: &str) -> &str {
    name.rsplit(|c| !is_in_a_path(c)).next().unwrap_or(name)
}

/// Each word that may be a path. A `*` stands where a variable or a wildcard does.
pub fn paths(code: &str) -> FxHashSet<String> {
    let variable = regex!(r"(?-u)\$\(\w+\)|\$\w+|\$?\{[\w.]*\}|%s");
    let code = variable.replace_all(code, "*");
    // The hyphen of `${FLAGS:-flags.txt}` is no part of the name.
    let words = code.split(|c| !is_in_a_path(c)).map(|word| word.trim_start_matches('-'));
    words.filter(|word| !word.is_empty()).map(Into::into).collect()
}

/// Each word that may be the name of a variable or a module.
pub fn names(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|name| !name.is_empty())
}

/// The names in Python's `import` statements, and after its `-m`.
pub fn imports(code: &str) -> impl Iterator<Item = &str> {
    let statements = regex!(
        r#"(?m)(^|[;"'])[ \t]*(from [^ \n]+ )?import (\([^)]*|[^;\n]*)|(^|[ "'])-m[ "',]+[A-Za-z0-9_.]+"#
    );
    statements.find_iter(code).flat_map(|found| names(found.as_str()))
}

/// A build file lists what its tool follows. This leaves only the statements that read a file
/// behind the back of make, CMake or Meson, and those that set the variables in them.
pub fn reading_statements(code: &str) -> String {
    let reads = regex!(concat!(
        r"(?m)^[ \t]*[-s]?include .*|(\$[({](shell|file) |!=|\$\$\().*|`[^`\n]*`|[ =]@\S+",
        r#"|(version-script|dynamic-list|[ ,:"']-T|--script).*"#,
        r"|(?i-u:\b(include|execute_process|check_\w+|try_compile|try_run) *\(|\bfile *\(\s*(read|strings))[^)]*",
        r"|(run_command|fs\.read|keyval\.load|\.get_define|\.has_header)[^)]*.*",
        // A rule that loads a file or starts another build, and a compiler that may be a script.
        r"|^\t(@?\. |.*([;&] *\. |source |c?make |meson |configure|\$[({]MAKE)).*",
        r"|(?-u:\b)(CC|CXX|FC|LD|HIPCC|NVCC) *[:?+]*=.*|_(COMPILER|LAUNCHER)[ \n=][^)\n]*",
    ));
    let sets = regex!(
        r"(?m)^[ \t]*(?:(?:export|override) +)?([A-Za-z0-9_]+) *[:?+]*=.*|(?i-u:set *\(|list *\(\s*append)\s*([A-Za-z0-9_]+)[^)]*"
    );
    let mut statements: String = reads.find_iter(code).flat_map(|it| [it.as_str(), "\n"]).collect();
    let name_of = |set: &regex::Captures| set.get(1).or(set.get(2)).map(|name| name.range());
    let mut unused: Vec<_> = sets.captures_iter(code).collect();
    loop {
        let references = regex!(r"\$[({][A-Za-z0-9_]+").find_iter(&statements);
        let words: BTreeSet<_> = references.map(|found| &found.as_str()[2..]).collect();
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
