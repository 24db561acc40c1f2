//! Prints a run's output on a thread of its own, for `terminal` and `follow`. So a reader that
//! stops reading does not stop the run.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use indicatif::MultiProgress;

enum Message {
    Text(String),
    /// Progress bars, which must be hidden while a line is written.
    Bars(Option<MultiProgress>),
    End,
}

#[derive(Clone)]
pub struct Printer {
    queue: mpsc::Sender<Message>,
    waiting_bytes: Arc<AtomicUsize>,
}

/// Output that may still be waiting for its reader.
#[derive(Default)]
pub struct Printing(Option<(Printer, JoinHandle<()>)>);

impl Printing {
    pub fn start(to_stderr: bool) -> Self {
        let (queue, inbox) = mpsc::channel();
        let printer = Printer { queue, waiting_bytes: Arc::default() };
        let waiting_bytes = printer.waiting_bytes.clone();
        let thread = std::thread::spawn(move || {
            let mut bars = None::<MultiProgress>;
            for message in inbox {
                match message {
                    Message::Text(text) => {
                        match &bars {
                            Some(bars) => bars.suspend(|| write(&text, to_stderr)),
                            None => write(&text, to_stderr),
                        }
                        waiting_bytes.fetch_sub(text.len(), Ordering::Relaxed);
                    }
                    Message::Bars(new) => bars = new,
                    Message::End => return,
                }
            }
        });
        Self(Some((printer, thread)))
    }

    pub fn printer(&self) -> Option<&Printer> {
        self.0.as_ref().map(|(printer, _)| printer)
    }

    pub fn wait(self) {
        if let Some((printer, thread)) = self.0 {
            let _ = printer.queue.send(Message::End);
            let _ = thread.join();
        }
    }
}

/// A closed pipe must not stop the run: the files are the result.
fn write(text: &str, to_stderr: bool) {
    let _ = if to_stderr {
        std::io::stderr().write_all(text.as_bytes())
    } else {
        std::io::stdout().write_all(text.as_bytes())
    };
}

impl Printer {
    /// `text` is whole lines, already made safe.
    pub fn print(&self, text: String) {
        self.waiting_bytes.fetch_add(text.len(), Ordering::Relaxed);
        let _ = self.queue.send(Message::Text(text));
    }

    pub fn waiting_bytes(&self) -> usize {
        self.waiting_bytes.load(Ordering::Relaxed)
    }

    /// Names the progress bars that must be hidden while a line is written.
    pub fn set_bars(&self, bars: Option<MultiProgress>) {
        let _ = self.queue.send(Message::Bars(bars));
    }
}
