//! Writes a run's reports. There is a file for each format, and all are made from the same
//! [`Report`], which the ledger in `execute` builds from the results so far.

mod causes;
mod detail;
mod follow;
mod github;
pub mod html;
pub mod junit;
pub mod markdown;
mod model;
pub mod notes;
mod place;
pub mod printer;
mod rerun;
mod signature;
pub mod terminal;

pub use causes::{RootCause, causes};
pub use detail::Detail;
pub use follow::follow;
pub use model::{JobView, Report, repro_line};
pub use rerun::RunCommand;
