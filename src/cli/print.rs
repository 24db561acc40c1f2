//! Prints the output of every command. A closed pipe is not an error here, and no text or JSON that
//! passes through can hold a terminal's escape codes.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

use crate::outcome::Fault;
use crate::text;

pub fn with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Fault::runner(format!("cannot write the output: {error}")).into())
        }
        _ => Ok(()),
    }
}

pub fn text(text: &str) -> anyhow::Result<()> {
    with(|out| writeln!(out, "{}", text::terminal(text.trim_end())))
}

/// A line on stderr.
pub fn aside(text: &str) {
    let _ = writeln!(io::stderr(), "{}", text::terminal(text));
}

/// Spells out what serde_json leaves as it is: the C1 control characters, on which terminals act,
/// and the `##` that begins a command to a CI system. Outside a string JSON has neither.
struct NoControls<'a>(&'a mut dyn Write);

impl Write for NoControls<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match std::str::from_utf8(bytes).ok().filter(|text| !text.is_ascii() || text.contains("##"))
        {
            None => self.0.write_all(bytes)?,
            Some(text) => text.replace("##", r"#\u0023").chars().try_for_each(|c| match c {
                '\u{7f}'..='\u{9f}' => write!(self.0, "\\u{:04x}", c as u32),
                _ => write!(self.0, "{c}"),
            })?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    with(|out| {
        // A buffer never splits a write, and saves searching each small piece by itself.
        let mut out = BufWriter::with_capacity(1 << 16, NoControls(out));
        serde_json::to_writer_pretty(&mut out, value)?;
        writeln!(out)?;
        out.flush()
    })
}
