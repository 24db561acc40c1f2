//! Black-box tests of the binary. Those that need Docker, root, another program or `../shared` are
//! ignored by default, and `.ci/run` runs them.

mod support;

mod bad_traces;
mod captures;
mod checkouts;
mod compare;
mod containers;
mod copies;
mod diagnosis;
mod docs;
mod doctor;
mod driven;
mod engine_trouble;
mod faults;
mod features;
mod gates;
mod gpus;
mod layers;
mod lost_rows;
mod mounts;
mod other_layouts;
mod page;
mod placement;
mod property;
mod real_hip;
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
mod test_runners;
mod whole_output;
mod workflows;
mod workspaces;
