//! How a back end says what a job is doing. `execute` supplies the function, and passes each
//! message on to the terminal.

pub enum Progress {
    /// Worth a line in a CI log.
    Notice(String),
    /// Worth showing only until the next one.
    Status(String),
}

pub type Say<'a> = &'a dyn Fn(Progress);
