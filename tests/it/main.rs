//! Black-box tests of the binary. Those that need Docker, root, a Debian package or `../shared`
//! are ignored by default, and `.ci/run` runs them.

mod support;

mod bad_traces;
mod captures;
mod compare;
mod containers;
mod copies;
mod diagnosis;
mod docs;
mod doctor;
mod faults;
mod features;
mod gates;
mod gpus;
mod lost_rows;
mod page;
mod placement;
mod property;
mod recorded;
mod registry;
mod replay;
mod repro;
mod sabotage;
mod saved_files;
mod secrets;
mod shards;
mod slurm;
mod stopping;
mod story;
mod suites;
mod workflows;
