//! Black-box tests of the binary. Those that need Docker, root, another program or `../shared` are
//! ignored by default, and `.ci/run` runs them.

/// Declares each of these functions as a test on the host, and as a test in a container.
macro_rules! in_both_places {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::support::Place;

            #[test]
            fn on_the_host() {
                super::$test(Place::Host);
            }

            #[test]
            #[ignore = "needs Docker"]
            fn in_a_container() {
                super::$test(Place::Docker);
            }
        }
    )*};
}

mod support;

mod apptainer;
mod architectures;
mod arguments;
mod attach;
mod attribution;
mod bad_traces;
mod baselines;
mod bisect;
mod builds;
mod built_in_suites;
mod bundle;
mod bundle_generated;
mod by_kernel;
mod caches;
mod captures;
mod causes;
mod checkouts;
mod clean;
mod code_check;
mod compare;
mod containers;
mod contract;
mod counter_passes;
mod counters;
mod cpp_tests;
mod diagnosis;
mod docs;
mod doctor;
mod doubtful_evidence;
mod duplicate_rows;
mod emulated;
mod engine_trouble;
mod examples;
mod excuses;
mod expansion;
mod first_error;
mod flaky;
mod gates;
mod generated_traces;
mod github_action;
mod gpus;
mod header;
mod help_and_init;
mod hidden_output;
mod history;
mod html_report;
mod hung_gpus;
mod init;
mod inventory;
mod job_files;
mod job_selection;
mod junit_reports;
mod kernel_bounds;
mod kernels;
mod layers;
mod lost_rows;
mod main_job;
mod manual;
mod metrics;
mod mounts;
mod newer_rocm;
mod other_layouts;
mod out_folder;
mod plan;
mod prepare;
mod profile;
mod profiler_failures;
mod progress;
mod real_hip;
mod recorded;
mod regions;
mod registry;
mod releases;
mod replay;
mod repro;
mod rerun_line;
mod resaved_files;
mod retries;
mod rocpd;
mod ruff_gate;
mod runner_faults;
mod runtime_host;
mod sabotage;
mod scoping_keys;
mod secrets;
mod shard_balance;
mod shards;
mod signals;
mod slurm;
mod speed;
mod suggest;
mod suite_parsing;
mod test_runners;
mod thread_trace;
mod untraced_processes;
mod vgpr_and_lds;
mod whole_output;
mod workspaces;
