//! Progress bars in a terminal, and plain lines anywhere else.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::model::label;
use super::printer::Printing;
use super::{JobView, Report, github};
use crate::id::JobId;
use crate::outcome::Status;
use crate::plan::Plan;
use crate::text;

const MAX_FAILURES: usize = 30;
const MAX_MESSAGE: usize = 4000;
const LOG_LINES: usize = 10;

/// How a command wants a run shown.
#[derive(Clone, Copy, Default)]
pub struct Style {
    /// Leave stdout to a command that has other things to print there.
    pub to_stderr: bool,
    /// Also print each failure as a GitHub Actions annotation.
    pub annotate: bool,
}

/// The default shows nothing.
#[derive(Default)]
pub struct Terminal {
    style: Style,
    printing: Printing,
    /// `None` outside a terminal.
    bars: Option<(MultiProgress, ProgressBar)>,
    spinners: HashMap<JobId, ProgressBar>,
    /// Of the longest job id.
    width: usize,
}

/// Whether to draw progress bars.
pub fn is_interactive() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("CI").is_none()
}

pub fn bar_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}

impl Terminal {
    pub fn new(style: Style) -> Self {
        Self { style, printing: Printing::start(style.to_stderr), ..Self::default() }
    }

    /// `label` is ours, and is coloured; `rest` may be anyone's.
    fn print(&self, status: Option<Status>, label: &str, rest: &str) {
        let colour = match status {
            Some(Status::Pass) => console::Style::new().green().bold(),
            Some(Status::Fail | Status::Error) => console::Style::new().red().bold(),
            _ => console::Style::new().yellow(),
        };
        let colour = if self.style.to_stderr { colour.for_stderr() } else { colour };
        let line = format!("{}{}\n", colour.apply_to(label), text::terminal(rest.trim_end()));
        self.printing.printer().inspect(|printer| printer.print(line));
    }

    fn print_indented(&self, text: &str) {
        text.lines().for_each(|line| self.print(None, "", &format!("      {line}")));
    }

    pub fn start(&mut self, name: &str, plan: &Plan) {
        self.width =
            plan.jobs.iter().map(|it| it.job.id.to_string().chars().count()).max().unwrap_or(0);
        let checks: usize = plan.jobs.iter().map(|planned| planned.checks.len()).sum();
        if is_interactive() {
            let bars = MultiProgress::with_draw_target(ProgressDrawTarget::stderr());
            let all = ProgressBar::new(plan.jobs.len() as u64)
                .with_style(bar_style("{bar:30} {pos}/{len} jobs  {elapsed}"));
            let all = bars.add(all);
            all.enable_steady_tick(Duration::from_millis(500));
            self.printing.printer().inspect(|printer| printer.draw_round(Some(bars.clone())));
            self.bars = Some((bars, all));
        }
        let line = format!("{}: {} job(s), {checks} check(s)", text::line(name), plan.jobs.len());
        self.print(None, "", &line);
    }

    /// Shows what a job is doing. Outside a terminal only `lasting` news gets a line.
    pub fn progress(&mut self, job: &JobId, news: &str, lasting: bool) {
        let news = text::line(&text::clip(news, 200));
        match &self.bars {
            Some((bars, _)) => {
                let spinner = self.spinners.entry(job.clone()).or_insert_with(|| {
                    let style = bar_style("{spinner} {prefix} {elapsed} {wide_msg}");
                    let spinner = bars.add(
                        ProgressBar::new_spinner().with_style(style).with_prefix(job.to_string()),
                    );
                    spinner.enable_steady_tick(Duration::from_millis(120));
                    spinner
                });
                spinner.set_message(news);
            }
            None if lasting => {
                self.print_indented(&format!("{job:width$}  {news}", width = self.width))
            }
            None => {}
        }
    }

    pub fn job(&mut self, job: &JobView) {
        self.spinners.remove(job.id).inspect(|spinner| spinner.finish_and_clear());
        self.bars.iter().for_each(|(_, all)| all.inc(1));
        let status = job.status();
        let gist = job.checks.iter().find(|check| match check.verdict.status {
            Status::Pass => check.name() == "scoped",
            own => own == Status::Skip && status == own,
        });
        let gist = gist
            .map(|check| format!("; {}", text::line(&check.verdict.message)))
            .unwrap_or_default();
        let time = job
            .entry
            .filter(|entry| entry.seconds > 0.0)
            .map(|entry| format!(" ({:.1}s)", entry.seconds));
        let line = format!(
            " {:width$}  {}{gist}{}",
            job.id,
            job.tally(),
            time.unwrap_or_default(),
            width = self.width
        );
        self.print(Some(status), &format!("{:5}", status.to_string().to_uppercase()), &line);

        for warning in job.warnings() {
            self.print_indented(&format!("warning: {}", text::line(warning)));
        }
        for (names, check) in job.failures().into_iter().take(MAX_FAILURES) {
            let message =
                text::clip_middle(&check.verdict.message, MAX_MESSAGE).replace('\n', "\n  ");
            self.print_indented(&format!("{names} ({}): {message}", label(check)));
        }
        if status.is_red() {
            self.print_indented(&(job.tails(LOG_LINES) + &job.footer()));
        }
    }

    pub fn finish(mut self, report: &Report, folder: Option<&Path>) -> Printing {
        self.spinners.drain().for_each(|(_, spinner)| spinner.finish_and_clear());
        self.bars.take().inspect(|(_, all)| all.finish_and_clear());
        report
            .run
            .notes
            .iter()
            .for_each(|note| self.print(None, "note:", &format!(" {}", text::line(note))));
        let status = if report.run.exit_code == 0 { Status::Pass } else { Status::Fail };
        let reports = folder.map(|folder| format!("; reports are in {}", folder.display()));
        self.print(Some(status), &report.headline(), &reports.unwrap_or_default());
        if let Some(printer) = self.printing.printer().filter(|_| self.style.annotate) {
            printer.print(github::annotations(report));
        }
        self.printing
    }
}
