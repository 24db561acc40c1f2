//! Joins the tests of several reports, so that each case is counted once and has a name of its own.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::model::Test;
use crate::check::files_written::WrittenFile;

/// Given a folder, GoogleTest writes `sort.xml`, and then `sort_1.xml` if the program is run again.
pub fn first_run_of(report: &Path, all: &HashSet<&Path>) -> PathBuf {
    let stem = report.file_stem().unwrap_or_default().to_string_lossy();
    let first = stem.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok());
    let first = first.map(|(program, _)| report.with_file_name(format!("{program}.xml")));
    first.filter(|first| all.contains(first.as_path())).unwrap_or_else(|| report.to_owned())
}

/// A case that ran more than once keeps its worst result.
pub fn join(files: &[WrittenFile], mut each: Vec<Vec<Test>>) -> Vec<Test> {
    if each.len() == 1 {
        return each.remove(0);
    }
    let all = files.iter().map(|file| file.copy.as_path()).collect();
    let mut tests: Vec<Test> = Vec::new();
    let mut places: HashMap<(PathBuf, String), usize> = HashMap::new();
    for (file, of_file) in files.iter().zip(each) {
        let program = first_run_of(&file.copy, &all);
        for test in of_file {
            if is_in_own_report(&test) {
                match places.entry((program.clone(), test.name.clone())) {
                    Entry::Occupied(earlier) => {
                        let earlier = &mut tests[*earlier.get()];
                        if earlier.status < test.status {
                            *earlier = test;
                        }
                        continue;
                    }
                    Entry::Vacant(place) => place.insert(tests.len()),
                };
            }
            tests.push(test);
        }
    }
    // A glob may match both ctest's report and those of its programs.
    let own = tests.iter().filter(|test| is_in_own_report(test));
    let own: HashSet<_> =
        own.filter_map(|test| Some((test.address.googletest()?.to_owned(), test.status))).collect();
    tests.retain(|test| {
        let Some(program) = test.address.ctest.as_deref() else { return true };
        !own.contains(&(test.address.googletest().unwrap_or(program).to_owned(), test.status))
    });
    tests
}

fn is_in_own_report(test: &Test) -> bool {
    test.address.ctest.is_none() && test.address.googletest().is_some()
}

/// Adds ` #2`, ` #3` and so on. A numbered name may be taken too, and is then numbered again.
pub fn number_repeated_names(tests: &mut [Test]) {
    let mut uses: HashMap<String, usize> = HashMap::new();
    for test in tests {
        loop {
            let count = uses.entry(test.name.clone()).or_default();
            *count += 1;
            if *count == 1 {
                break;
            }
            test.name += &format!(" #{count}");
        }
    }
}
