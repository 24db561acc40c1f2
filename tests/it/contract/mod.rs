//! The sandbox contract of `docs/contributing.md`. Every test here runs on every back end, and
//! `scripts/test-engine` runs them against any container engine.

/// Declares each of these functions as a test on each back end.
macro_rules! on_every_backend {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::contract::case::Backend;

            #[test]
            fn on_the_host() {
                super::$test(Backend::Host);
            }

            #[test]
            #[ignore = "needs root, to become another user"]
            fn on_the_host_as_a_user() {
                super::$test(Backend::HostAsUser);
            }

            #[test]
            #[ignore = "needs Docker"]
            fn on_the_engine() {
                super::$test(Backend::engine());
            }

            #[test]
            #[ignore = "needs Apptainer and root"]
            fn on_apptainer() {
                super::$test(Backend::apptainer());
            }
        }
    )*};
}

mod builds;
mod caches;
pub mod case;
mod cleanup;
mod engine;
mod generated;
mod history;
mod model;
mod overhead;
mod recipe;
mod reuse;
mod shell;
mod standby;
mod start;
mod tools;
mod written;
