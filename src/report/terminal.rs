//! Progress bars in a terminal, and plain lines anywhere else.

use std::collections::HashMap;
use std::io::{IsTerminal, Write};
use std::time::Duration;

use console::Style;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::model::{JobView, label};
use super::{Detail, JobEntry, Run};
use crate::outcome::{CheckResult, Status};
use crate::text;

pub struct Terminal {
    /// `None` outside a terminal.
    bars: Option<(MultiProgress, ProgressBar)>,
    active: HashMap<String, ProgressBar>,
    width: usize,
    /// Leaves stdout to a command that has other things to print there.
    to_stderr: bool,
}

/// Whether to draw progress bars.
pub fn is_interactive() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("CI").is_none()
}

pub fn bar_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}

impl Terminal {
    pub fn new(to_stderr: bool) -> Self {
        Self { bars: None, active: HashMap::new(), width: 0, to_stderr }
    }

    /// `label` is ours, and is coloured; `rest` may be anyone's.
    fn print(&self, status: Option<Status>, label: &str, rest: &str) {
        let style = match status {
            Some(Status::Pass) => Style::new().green().bold(),
            Some(Status::Fail | Status::Error) => Style::new().red().bold(),
            _ => Style::new().yellow(),
        };
        let style = if self.to_stderr { style.for_stderr() } else { style };
        let line = format!("{}{}\n", style.apply_to(label), text::terminal(rest.trim_end()));
        // A closed pipe must not stop the run: the files are the result.
        let write = || match self.to_stderr {
            true => drop(std::io::stderr().write_all(line.as_bytes())),
            false => drop(std::io::stdout().write_all(line.as_bytes())),
        };
        match &self.bars {
            Some((bars, _)) => bars.suspend(write),
            None => write(),
        }
    }

    pub fn start(&mut self, name: &str, jobs: &[String], checks: usize) {
        self.width = jobs.iter().map(|id| id.chars().count()).max().unwrap_or(0);
        self.print(
            None,
            "",
            &format!("{}: {} job(s), {checks} check(s)", text::line(name), jobs.len()),
        );
        if is_interactive() {
            let bars = MultiProgress::with_draw_target(ProgressDrawTarget::stderr());
            let all = ProgressBar::new(jobs.len() as u64)
                .with_style(bar_style("{bar:30} {pos}/{len} jobs  {elapsed}"));
            let all = bars.add(all);
            all.enable_steady_tick(Duration::from_millis(500));
            self.bars = Some((bars, all));
        }
    }

    /// Shows what a job is doing. Outside a terminal only `lasting` news gets a line.
    pub fn progress(&mut self, job: &str, news: &str, lasting: bool) {
        let news = text::line(&text::clip(news, 200));
        match &self.bars {
            Some((bars, _)) => {
                let spinner = self.active.entry(job.into()).or_insert_with(|| {
                    let style = bar_style("{spinner} {prefix} {elapsed} {wide_msg}");
                    let spinner = bars.add(
                        ProgressBar::new_spinner().with_style(style).with_prefix(job.to_owned()),
                    );
                    spinner.enable_steady_tick(Duration::from_millis(120));
                    spinner
                });
                spinner.set_message(news);
            }
            None if lasting => {
                self.print(None, "", &format!("      {job:width$}  {news}", width = self.width))
            }
            None => {}
        }
    }

    pub fn job(
        &mut self,
        checks: &[CheckResult],
        entry: Option<&JobEntry>,
        detail: Option<&Detail>,
    ) {
        let Some(first) = checks.first() else { return };
        let job = JobView { id: first.job(), checks: checks.iter().collect(), entry, detail };
        self.active.remove(job.id).inspect(|spinner| spinner.finish_and_clear());
        self.bars.iter().for_each(|(_, all)| all.inc(1));
        let gist = checks.iter().find(|check| match check.verdict.status {
            Status::Pass => check.name() == "scoped",
            status => status == Status::Skip && job.status() == status,
        });
        let gist = gist
            .map(|check| format!("; {}", text::line(&check.verdict.message)))
            .unwrap_or_default();
        let time = entry
            .filter(|entry| entry.seconds > 0.0)
            .map(|entry| format!(" ({:.1}s)", entry.seconds));
        let line = format!(
            " {:width$}  {}{gist}{}",
            job.id,
            job.tally(),
            time.unwrap_or_default(),
            width = self.width
        );
        self.print(Some(job.status()), &format!("{:5}", job.status().word().to_uppercase()), &line);

        let mut more: Vec<_> = job
            .warnings()
            .iter()
            .map(|warning| format!("warning: {}", text::line(warning)))
            .collect();
        for (names, check) in job.failures().into_iter().take(30) {
            more.push(format!(
                "{names} ({}): {}",
                label(check),
                check.verdict.message.replace('\n', "\n  ")
            ));
        }
        if job.status().is_red() {
            more.push(job.tails(10) + &job.footer());
        }
        more.iter()
            .flat_map(|text| text.lines())
            .for_each(|line| self.print(None, "", &format!("      {line}")));
    }

    pub fn finish(&mut self, run: &Run, folder: Option<&std::path::Path>) {
        self.active.drain().for_each(|(_, spinner)| spinner.finish_and_clear());
        self.bars.take().inspect(|(_, all)| all.finish_and_clear());
        run.notes
            .iter()
            .for_each(|note| self.print(None, "note:", &format!(" {}", text::line(note))));
        let status = if run.exit_code == 0 { Status::Pass } else { Status::Fail };
        let reports = folder.map(|folder| format!("; reports are in {}", folder.display()));
        self.print(Some(status), &run.headline(), &reports.unwrap_or_default());
    }
}
