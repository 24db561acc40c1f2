//! Opens the JUnit report that a gate wrote, and gives it to `parse` or `printed`.

use std::fs::File;
use std::io::{BufRead, BufReader};

use super::model::TestReport;
use super::parse;
use crate::check::Evidence;
use crate::check::files_written::{NOT_WRITTEN, written_at};
use crate::outcome::Fault;
use crate::suite::JunitExpect;

const MAX_BYTES: u64 = 256 << 20;

impl Evidence<'_> {
    /// The gate's own test report, if it is expected to write one.
    pub(in crate::check) fn tests(&self) -> Option<Result<&TestReport, Fault>> {
        let expect = self.job.gate()?.expect.junit.as_ref()?;
        let report = self.tests.get_or_init(|| read(self, expect));
        Some(report.as_ref().map_err(Fault::clone))
    }
}

fn unread(expect: &JunitExpect, why: &str) -> Fault {
    Fault::workload(format!("expected a JUnit report at {}, but {why}", expect.path))
}

fn open(evidence: &Evidence, expect: &JunitExpect) -> Result<impl BufRead + use<>, Fault> {
    let unread = |why| unread(expect, why);
    let files = written_at(evidence, &expect.path)?;
    if files.len() > 1 {
        return Err(unread("several files match; name one"));
    }
    let file = files.first().and_then(|file| File::open(&file.copy).ok());
    let file = file.ok_or_else(|| unread(NOT_WRITTEN))?;
    if file.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        return Err(unread("it is over the limit of 256 MiB; log less into it"));
    }
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(file);
    Ok(BufReader::new(text))
}

fn read(evidence: &Evidence, expect: &JunitExpect) -> Result<TestReport, Fault> {
    parse::report(open(evidence, expect)?).map_err(|why| unread(expect, &why))
}

/// What the gate's tests printed, if it has a report. `junit` itself is red if that cannot be read.
pub fn printed(evidence: &Evidence) -> Option<String> {
    let expect = evidence.job.gate()?.expect.junit.as_ref()?;
    let printed = super::printed::printed(open(evidence, expect).ok()?);
    Some(crate::text::uncolour(printed.as_bytes()))
}
