//! Random programs whose dispatches are known get the right report, in every layout and row order.

use std::collections::BTreeSet;

use probegate::trace::{Region, Threads, kernel_report};

use crate::support::generate::{Layout, Process, REGION};
use crate::support::{has, sh};

fn check_random_programs(layout: Layout, seeds: u64) {
    let mut scoped = 0;
    for seed in 0..seeds {
        let mut rng = fastrand::Rng::with_seed(seed);
        let folder = tempfile::tempdir().unwrap();
        let mut processes: Vec<_> =
            (1..=rng.u32(1..4)).map(|n| Process::random(&mut rng, n * 100)).collect();
        for process in &mut processes {
            process.shuffle(&mut rng);
            process.write(layout, folder.path());
        }
        // With no HIP trace, only a thread's own launches can be placed exactly.
        let choices: &[Threads] = if layout == Layout::Csv7NoHip {
            &[Threads::Own]
        } else {
            &[Threads::All, Threads::Own]
        };
        for &threads in choices {
            let inside = |p: &Process| {
                if threads == Threads::Own { p.inside_own.clone() } else { p.inside.clone() }
            };
            let truth: BTreeSet<_> = processes
                .iter()
                .flat_map(|p| inside(p).into_iter().map(|id| (Some(p.pid), Some(id))))
                .collect();
            let report =
                kernel_report(folder.path(), Some(&Region::named(REGION).threads(threads)), 0)
                    .unwrap();
            let seen: BTreeSet<_> = report
                .dispatches
                .iter()
                .filter(|_| report.scoped)
                .map(|row| (row.pid, row.dispatch_id))
                .collect();
            assert_eq!(seen, truth, "{layout:?}, seed {seed}, {threads:?}");
            assert_eq!(report.total, processes.iter().map(Process::dispatches).sum::<usize>());
            let foreign =
                threads == Threads::All && processes.iter().any(|p| p.inside != p.inside_own);
            assert_eq!(
                report.warnings.iter().any(|warning| warning.contains("other threads")),
                foreign
            );
            scoped += u64::from(report.scoped && report.inside < report.total);
        }
    }
    assert!(scoped > seeds / 2, "too few programs had anything to scope");
}

#[test]
fn random_programs_get_the_right_report_from_csv() {
    for layout in [Layout::Csv64, Layout::Csv7, Layout::Csv7NoHip] {
        check_random_programs(layout, 150);
    }
}

#[test]
fn random_programs_get_the_right_report_from_json_and_rocpd() {
    check_random_programs(Layout::Json7, 12);
    check_random_programs(Layout::Rocpd, 12);
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_json_of_rocm_6_4_gives_the_right_report_of_random_programs() {
    check_random_programs(Layout::Json64, 12);
}

/// Files of over a megabyte are read by several threads, with a fallback for any odd row.
#[test]
fn a_large_file_is_read_exactly_until_a_row_is_torn() {
    let folder = tempfile::tempdir().unwrap();
    let mut process = Process::steady(20_000, 3, 50);
    process.shuffle(&mut fastrand::Rng::with_seed(1));
    process.write(Layout::Csv7, folder.path());
    let read = || kernel_report(folder.path(), Some(&Region::named(REGION)), 0);
    let inside = || {
        read().unwrap().dispatches.iter().filter_map(|row| row.dispatch_id).collect::<BTreeSet<_>>()
    };
    assert_eq!(inside(), process.inside);

    sh(
        folder.path(),
        r"sed -i '9000s/,\x22\([^\x22]*\)\x22,\([0-9]*,[0-9]\{13\}\)/,\x22one\ntwo\x22,\2/' 4242_kernel_trace.csv",
    );
    assert_eq!(inside(), process.inside);
    assert!(
        read().is_ok()
            && kernel_report(folder.path(), None, 0)
                .unwrap()
                .dispatches
                .iter()
                .any(|row| &*row.name == "one\ntwo")
    );
    sh(folder.path(), "sed -i '15000s/,1,1$//' 4242_kernel_trace.csv");
    has(&read().unwrap_err().to_string(), "4242_kernel_trace.csv, line 15000");
}
