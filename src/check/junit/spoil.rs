//! Writes a test report again with something wrong in it, for the controls of `junit`.

use std::io::{self, BufRead, Write};

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, Writer};

#[derive(Clone, Copy)]
pub enum Spoil {
    SkipEveryTest,
    AddFailure,
    AddSkips(usize),
}

/// The name of the tests that are added, which no real runner gives.
pub const ADDED: &str = "added by probegate";

/// Returns whether the report had a case, without which nothing in it is spoilt.
pub fn write(xml: impl BufRead, how: Spoil, out: &mut dyn Write) -> io::Result<bool> {
    let mut reader = Reader::from_reader(xml);
    reader.config_mut().expand_empty_elements = true;
    let mut writer = Writer::new(out);
    let mut buffer = Vec::new();
    let mut has_a_case = false;
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer).map_err(io::Error::other)? {
            Event::Eof => return Ok(has_a_case),
            Event::Start(case) if case.local_name().as_ref() == "testcase" => {
                let is_first = !std::mem::replace(&mut has_a_case, true);
                if let Spoil::SkipEveryTest = how {
                    start_skipped(&case, None, &mut writer)?;
                    continue;
                }
                if is_first {
                    add(&case, how, &mut writer)?;
                }
                writer.write_event(Event::Start(case))?;
            }
            // ctest says that a program asked to be skipped, and then its output is searched for cases.
            Event::Start(skip)
                if skip.local_name().as_ref() == "skipped"
                    && matches!(how, Spoil::SkipEveryTest) =>
            {
                let mut skip = skip.to_owned();
                skip.clear_attributes();
                writer.write_event(Event::Start(skip))?;
            }
            event => writer.write_event(event)?,
        }
    }
}

/// `like` is a real case, whose runner's ways the new ones follow.
fn add(like: &BytesStart, how: Spoil, writer: &mut Writer<&mut dyn Write>) -> io::Result<()> {
    let Spoil::AddSkips(count) = how else {
        return write!(writer.get_mut(), r#"<testcase name="{ADDED}"><failure/></testcase>"#);
    };
    for number in 0..count {
        start_skipped(like, Some(&format!("{ADDED} {number}")), writer)?;
        writer.write_event(Event::End(like.to_end()))?;
    }
    Ok(())
}

/// Begins a case that is skipped as its own runner would say it: GoogleTest by an attribute alone.
fn start_skipped(
    case: &BytesStart,
    name: Option<&str>,
    writer: &mut Writer<&mut dyn Write>,
) -> io::Result<()> {
    let mut skipped = case.clone();
    skipped.clear_attributes();
    let mut is_googletest = false;
    for attribute in case.attributes() {
        let attribute = attribute.map_err(io::Error::other)?;
        match (attribute.key.as_ref(), name) {
            ("name", Some(name)) => skipped.push_attribute(("name", name)),
            ("status", _) if attribute.value.as_ref() == "fail" => {}
            ("result", _) => {
                is_googletest = true;
                skipped.push_attribute(("result", "skipped"));
            }
            // A value in single quotes may have double ones, which cannot be written back as they are.
            (key, _) => skipped.push_attribute((
                key,
                &*attribute
                    .normalized_value(quick_xml::XmlVersion::Implicit1_0)
                    .map_err(io::Error::other)?,
            )),
        }
    }
    writer.write_event(Event::Start(skipped))?;
    if is_googletest {
        Ok(())
    } else {
        writer.write_event(Event::Empty(BytesStart::new("skipped")))
    }
}
