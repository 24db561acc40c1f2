//! Shows a run as it goes: with progress bars in a terminal, and as plain lines anywhere else. The
//! ledger in `execute` tells it of each job, and it writes through the `printer`.

use std::collections::{HashMap, HashSet};
use std::io::IsTerminal;
use std::path::Path;
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::causes::{MAX_CAUSES, causes};
use super::model::{asked_by, label};
use super::printer::Printer;
use super::printer::Printing;
use super::{JobView, Report, github};
use crate::id::{CheckKind, JobId};
use crate::outcome::Status;
use crate::plan::Plan;
use crate::store::{JobEntry, NOTABLE_OVERHEAD};
use crate::text;

const MAX_FAILURES: usize = 30;
const MAX_MESSAGE: usize = 4000;
/// Enough for one whole finding of a linter or a compiler, with the code that it quotes.
const LOG_LINES: usize = 15;

/// How a command wants a run shown.
#[derive(Clone, Copy, Default)]
pub struct Style {
    /// Leave stdout to a command that has other things to print there.
    pub to_stderr: bool,
    /// Also print each failure as a GitHub Actions annotation.
    pub annotate: bool,
    /// Print jobs' output as it comes.
    pub follow: bool,
    /// Outside a terminal, how often to say what is still running.
    pub heartbeat: Option<Duration>,
}

/// The default shows nothing.
#[derive(Default)]
pub struct Terminal {
    style: Style,
    printing: Printing,
    /// `None` outside a terminal.
    bars: Option<Bars>,
    spinners: HashMap<JobId, ProgressBar>,
    /// The jobs that have begun and not ended.
    active: IndexMap<JobId, ActiveJob>,
    last_beat: Option<Instant>,
    /// The messages of `setup`'s failures, which several targets may share.
    said: HashSet<String>,
    /// Of the longest job id.
    width: usize,
}

struct Bars {
    group: MultiProgress,
    /// Counts the jobs that have ended.
    total: ProgressBar,
}

struct ActiveJob {
    since: Instant,
    last_news: String,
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

    /// Where jobs' output goes, if it is followed.
    pub fn follower(&self) -> Option<Printer> {
        if self.style.follow { self.printing.printer().cloned() } else { None }
    }

    /// Says what is still running, if it is time to. CI systems kill a job that stays silent.
    pub fn heartbeat(&mut self) {
        let Some(period) = self.style.heartbeat else { return };
        if self.bars.is_some() {
            return;
        }
        if self.last_beat.get_or_insert_with(Instant::now).elapsed() < period {
            return;
        }
        self.last_beat = Some(Instant::now());
        let each = self.active.iter().map(|(job, ActiveJob { since, last_news })| {
            let time = humantime::format_duration(Duration::from_secs(since.elapsed().as_secs()));
            format!("{job} ({time}, {})", text::clip(last_news, 80))
        });
        let what = if self.active.is_empty() { "getting ready".into() } else { text::list(each) };
        self.print_indented(&format!("still going: {what}"));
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
        if let Some(printer) = self.printing.printer() {
            printer.print(line);
        }
    }

    fn print_indented(&self, text: &str) {
        for line in text.lines() {
            self.print(None, "", &format!("      {line}"));
        }
    }

    pub fn start(&mut self, name: &str, plan: &Plan) {
        self.width =
            plan.jobs.iter().map(|it| it.job.id.to_string().chars().count()).max().unwrap_or(0);
        let checks: usize = plan.jobs.iter().map(|planned| planned.checks.len()).sum();
        if is_interactive() {
            let group = MultiProgress::with_draw_target(ProgressDrawTarget::stderr());
            let style = bar_style("{bar:30} {pos}/{len} jobs  {elapsed}");
            let total = group.add(ProgressBar::new(plan.jobs.len() as u64).with_style(style));
            total.enable_steady_tick(Duration::from_millis(500));
            if let Some(printer) = self.printing.printer() {
                printer.set_bars(Some(group.clone()));
            }
            self.bars = Some(Bars { group, total });
        }
        let line = format!(
            "{}: {}, {}",
            text::line(name),
            text::count(plan.jobs.len(), "job"),
            text::count(checks, "check")
        );
        self.print(None, "", &line);
    }

    /// Shows what a job is doing. Outside a terminal only `lasting` news gets a line.
    pub fn progress(&mut self, job: &JobId, news: &str, lasting: bool) {
        let news = text::line(&text::clip(news, 200));
        let new = || ActiveJob { since: Instant::now(), last_news: String::new() };
        let active = self.active.entry(job.clone()).or_insert_with(new);
        active.last_news.clone_from(&news);
        match &self.bars {
            Some(bars) => {
                let spinner = self.spinners.entry(job.clone()).or_insert_with(|| {
                    let style = bar_style("{spinner} {prefix} {elapsed} {wide_msg}");
                    let spinner = bars.group.add(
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
        if let Some(spinner) = self.spinners.remove(job.id) {
            spinner.finish_and_clear();
        }
        if let Some(bars) = &self.bars {
            bars.total.inc(1);
        }
        self.active.shift_remove(job.id);
        // The failure of `setup` has been shown, and its cause will count the jobs that it blocked.
        if job.blocked_by_setup().is_some() {
            return;
        }
        let status = job.status();
        let gist = gist(job).unwrap_or_default();
        let time = job.entry.and_then(time_of);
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
        if status.is_red() {
            self.failures(job);
        }
    }

    fn failures(&mut self, job: &JobView) {
        let mut causes = HashSet::new();
        for (names, check) in job.failures().into_iter().take(MAX_FAILURES) {
            let verdict = &check.verdict;
            let is_new = causes.insert(verdict.root_cause());
            let message = match &verdict.blocked_by {
                Some(blocker) if !is_new => format!("blocked by {blocker}"),
                _ if job.id.is_setup() && !self.said.insert(verdict.message.clone()) => {
                    "as above".into()
                }
                _ => text::clip_middle(&verdict.message, MAX_MESSAGE),
            };
            let message = (message + &asked_by(check)).replace('\n', "\n  ");
            self.print_indented(&format!("{names} ({}): {message}", label(check)));
        }
        self.print_indented(&(job.tails(LOG_LINES) + &job.footer()));
    }

    pub fn finish(mut self, report: &Report, folder: Option<&Path>) -> Printing {
        for (_, spinner) in self.spinners.drain() {
            spinner.finish_and_clear();
        }
        if let Some(bars) = self.bars.take() {
            bars.total.finish_and_clear();
        }
        for note in report.run.notes() {
            self.print(None, "note:", &format!(" {}", text::line(note)));
        }
        let causes = causes(report);
        for cause in causes.iter().take(MAX_CAUSES) {
            let details: String = cause
                .details()
                .iter()
                .flat_map(|it| it.lines())
                .map(|line| format!("\n       {line}"))
                .collect();
            self.print(Some(Status::Fail), "cause:", &format!(" {}{details}", cause.title));
        }
        if causes.len() > MAX_CAUSES {
            let more = format!(" and {} more, which report.html lists", causes.len() - MAX_CAUSES);
            self.print(Some(Status::Fail), "cause:", &more);
        }
        let status = if report.run.exit_code == 0 { Status::Pass } else { Status::Fail };
        let reports = folder.map(|folder| format!("; reports are in {}", folder.display()));
        self.print(Some(status), &report.headline(), &reports.unwrap_or_default());
        if let Some(printer) = self.printing.printer()
            && self.style.annotate
        {
            printer.print(github::annotations(report));
        }
        self.printing
    }
}

/// What a job's line adds to its counts: the message of `speed` or `scoped` if one of them passed,
/// or why the job was skipped.
fn gist(job: &JobView) -> Option<String> {
    let is_skipped = job.status() == Status::Skip;
    let speed = job.checks.iter().filter(|check| check.kind() == CheckKind::Speed);
    let check = speed.chain(job.checks).find(|check| match check.verdict.status {
        Status::Pass => matches!(check.kind(), CheckKind::Speed | CheckKind::Scoped),
        Status::Skip => is_skipped,
        _ => false,
    })?;
    Some(format!("; {}", text::line(text::first_line(&check.verdict.message))))
}

/// A job's time, with the overhead of its sandboxes if that is notable. A `setup` job's time
/// includes its overhead.
fn time_of(entry: &JobEntry) -> Option<String> {
    if entry.overhead >= NOTABLE_OVERHEAD && !entry.id.is_setup() {
        return Some(format!(" ({:.1}s + {:.1}s overhead)", entry.seconds, entry.overhead));
    }
    if entry.seconds > 0.0 { Some(format!(" ({:.1}s)", entry.seconds)) } else { None }
}
