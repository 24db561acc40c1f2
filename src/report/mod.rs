//! A file for each format, all made from one view of a run's results.

mod detail;
mod github;
pub mod html;
pub mod junit;
pub mod markdown;
mod model;
pub mod notes;
pub mod printer;
pub mod terminal;

pub use detail::Detail;
pub use model::{JobView, Report, repro_line};
