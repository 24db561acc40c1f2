//! Extracts what the tests printed from a JUnit report, for the `output` check. ctest and pytest
//! keep a passing test's output only there.

use std::io::BufRead;

use quick_xml::Reader;
use quick_xml::events::Event;

use super::parse::text_of;

/// The text of every `system-out` and `system-err`, as far as the report can be read.
pub fn printed(xml: impl BufRead) -> String {
    let mut reader = Reader::from_reader(xml);
    let mut buffer = Vec::new();
    let mut printed = String::new();
    let mut is_output = false;
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Eof) | Err(_) => return printed,
            Ok(Event::Start(element)) => {
                is_output = matches!(element.local_name().as_ref(), "system-out" | "system-err");
            }
            Ok(Event::End(_)) if is_output => {
                is_output = false;
                printed.push('\n');
            }
            Ok(event) if is_output => printed += &text_of(&event),
            Ok(_) => {}
        }
    }
}
