//! `canary.PATH`: with that file planted the gate fails, and names it. This is a gate's control.

use super::{Check, Evidence, Judged};
use crate::evidence::{Ending, STDERR, STDOUT, canary_folder};
use crate::outcome::{Fault, Verdict};
use crate::suite::{Job, WorkPath};

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let all = job.work.canaries.iter().map(|(path, text)| {
        Check::live(format!("canary.{path}"), move |evidence| judge(evidence, path, text))
    });
    all.collect()
}

fn judge(evidence: &Evidence, path: &WorkPath, text: &str) -> Judged {
    let record = evidence.record;
    let planted = record.work.canaries.get_full(path).filter(|planted| planted.2 == text);
    let Some((index, ending)) =
        planted.and_then(|(index, ..)| Some((index, *record.canaries.get(index)?)))
    else {
        return Err(match evidence.ending()? {
            Ending::Code(_) => {
                Fault::unproved("this evidence cannot decide it, as that run did not plant it")
            }
            ending => Fault::workload(format!("the gate ended in {ending}")).blocking("exit"),
        });
    };
    let log = |name| evidence.folder.text(&format!("{}/{name}", canary_folder(index)));
    let named = (log(STDOUT)? + "\n" + &log(STDERR)?).contains(&path.0);
    let problem = match ending {
        Ending::Code(0) => "the gate accepted it; does it fix files, or skip that folder?",
        Ending::Code(_) if named => {
            let control = format!("failed, as it must, with {path} planted: {ending}");
            return Ok(
                Verdict::pass(format!("the gate rejected {path} by name")).with_control(control)
            );
        }
        Ending::Code(_) => {
            "its output does not name the file by that whole path, so it may have failed for another reason"
        }
        _ => "it did not finish",
    };
    let message = format!(
        "expected the gate to reject {path}, saw {ending}: {problem}\nthat run's logs are in {}/",
        canary_folder(index)
    );
    Ok(Verdict::from(Fault::unproved(message))
        .with_control(format!("did not reject {path}: {ending}")))
}
