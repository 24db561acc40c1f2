//! Recognises a download that failed for want of a network. A `prepare` and an image's build both
//! ask, since that is the runner's fault.

use crate::check::Evidence;

/// What apt, pip, curl, wget, git, CMake and the engine then say.
const PHRASES: [&str; 20] = [
    "<urlopen error [errno",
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
/// How a tool says that it did not get something, and may not say why.
const OF_FETCHING: [&str; 7] = [
    "download",
    "fetch",
    "clone",
    "http",
    "could not find a version",
    "unable to locate package",
    "no installation candidate",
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
    // A download may have failed, and been done without, before some other error.
    let quote = error.quote().join(" ").to_lowercase();
    if network_trouble(&quote).is_none() && !OF_FETCHING.iter().any(|words| quote.contains(words)) {
        return None;
    }
    let near = log[..error.at].lines().rev().take(NEAR).chain(log[error.at..].lines().take(NEAR));
    let is_tried_again = |line: &&str| line.contains("Retry(total=") && !line.contains("total=0");
    near.filter(|line| !is_tried_again(line)).find_map(network_trouble)
}
