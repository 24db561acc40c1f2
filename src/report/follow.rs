//! Implements `--follow`. It takes a job's output from `backend` as it comes, and sends each line
//! to the `printer` with the job's name in front.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::printer::Printer;
use crate::backend::Follow;
use crate::id::JobId;
use crate::text;

/// How much may wait for a slow reader.
const MAX_WAITING_BYTES: usize = 8 << 20;
/// How long in all one job is held up for such a reader. After that, its lines are left out.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(2);

#[derive(Default)]
struct State {
    waited: Duration,
    is_leaving_out: bool,
}

pub fn follow(printer: &Printer, job: &JobId) -> Follow {
    let printer = printer.clone();
    let job = job.clone();
    let state = Mutex::new(State::default());
    Arc::new(move |log, lines| {
        let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
        let label = match log.split_once('/') {
            Some((step, _)) => format!("{job} {step} | "),
            None => format!("{job} | "),
        };
        while printer.waiting_bytes() > MAX_WAITING_BYTES && state.waited < PATIENCE {
            std::thread::sleep(POLL);
            state.waited += POLL;
        }
        let has_room = printer.waiting_bytes() <= MAX_WAITING_BYTES;
        if has_room {
            let safe = text::terminal(&text::uncolour(lines));
            printer.print(safe.split_inclusive('\n').flat_map(|line| [&label, line]).collect());
        } else if !state.is_leaving_out {
            printer.print(format!("{label}[lines are left out here, as they come faster than they are read; see {log}]\n"));
        }
        state.is_leaving_out = !has_room;
    })
}
