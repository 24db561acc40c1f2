//! Opens the JUnit report that a gate wrote, and gives it to `parse` or `printed`.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use super::model::TestReport;
use super::parse;
use super::printed::Printed;
use crate::check::files_written::{NOT_WRITTEN, WrittenFile, written_at};
use crate::check::{Evidence, excuses};
use crate::outcome::Fault;
use crate::store::FileKind;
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

pub fn reports(evidence: &Evidence, expect: &JunitExpect) -> Result<Vec<WrittenFile>, Fault> {
    let files = written_at(evidence, &expect.path)?;
    match &files[..] {
        [] => Err(unread(expect, NOT_WRITTEN)),
        [file] if file.copy.metadata().is_ok_and(|file| file.len() > MAX_BYTES) => {
            Err(unread(expect, "it is over the limit of 256 MiB; log less into it"))
        }
        [_] => Ok(files),
        _ => Err(unread(expect, "several files match; name one")),
    }
}

pub fn open(path: &Path) -> io::Result<impl BufRead + use<>> {
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(File::open(path)?);
    Ok(BufReader::with_capacity(64 << 10, text))
}

pub fn read(evidence: &Evidence, expect: &JunitExpect) -> Result<TestReport, Fault> {
    let file = &reports(evidence, expect)?[0];
    let xml = open(&file.copy).map_err(|error| unread(expect, &error.to_string()))?;
    let mut report = parse::report(xml).map_err(|why| unread(expect, &why))?;
    excuses::mark(evidence, &mut report);
    Ok(report)
}

/// What the job's tests printed into its own report, and into any that we asked for.
pub fn printed(evidence: &Evidence) -> Printed {
    let expect = evidence.job.gate().and_then(|gate| gate.expect.junit.as_ref());
    let own = expect.and_then(|expect| reports(evidence, expect).ok()).unwrap_or_default();
    let ours =
        evidence.file(FileKind::TestReports).map(|it| evidence.folder.join(it).join("pytest.xml"));
    let mut printed = Printed::default();
    for xml in own.into_iter().map(|file| file.copy).chain(ours).flat_map(|path| open(&path)) {
        printed.add(xml);
    }
    printed
}
