//! Recognises a download that failed for want of a network. A `prepare` and an image's build both
//! ask, since that is the runner's fault.

use crate::check::Evidence;

/// What apt, pip, curl, wget, git, CMake and the engine then say.
const PHRASES: [&str; 19] = [
    "temporary failure resolving",
    "temporary failure in name resolution",
    "could not resolve",
    "couldn't resolve",
    "unable to resolve host",
    "name or service not known",
    "no such host",
    "bad address '",
    "network is unreachable",
    "no route to host",
    "connection timed out",
    "connection reset by peer",
    "read timed out",
    "i/o timeout",
    "tls handshake timeout",
    "failed to establish a new connection",
    "failed to connect to",
    "could not connect to",
    "couldn't connect to",
];
/// How many lines on either side of an error may say what led to it.
const NEAR: usize = 25;

pub fn network_trouble(said: &str) -> Option<&'static str> {
    let said = said.to_lowercase();
    PHRASES.into_iter().find(|phrase| said.contains(phrase))
}

/// The words by which the step's first error is known to be the network's.
pub fn behind_first_error(evidence: &Evidence) -> Option<&'static str> {
    let error = evidence.first_error()?;
    let log = evidence.folder.text(evidence.logs()[error.log]).ok()?;
    // A download that failed long before a compiler's error, or that was tried again, is no cause.
    if error.lines.first().is_some_and(|line| is_from_a_compiler(line)) {
        return None;
    }
    let near = log[..error.at].lines().rev().take(NEAR).chain(log[error.at..].lines().take(NEAR));
    let is_tried_again = |line: &&str| line.contains("Retry(total=") && !line.contains("total=0");
    near.filter(|line| !is_tried_again(line)).find_map(network_trouble)
}

fn is_from_a_compiler(line: &str) -> bool {
    let place = line.split_once(": error: ").or(line.split_once(": fatal error: "));
    place.is_some_and(|(place, _)| place.ends_with(|last: char| last.is_ascii_digit()))
}
