//! `report.html` and `summary.md`.

use serde_json::{Value, json};

use crate::support::generate::{Layout, Process};
use crate::support::{Project, has, lacks};

const MARKUP: &str = "<img src=x onerror=alert(1)></svg>[a](http://x)|```";

/// A run in which one job is red, and has markup for a kernel's name and for its region.
fn hostile() -> Project {
    let project = Project::built_in();
    project.sh(&format!("sed -i 's#Cijk_Ailk#{MARKUP}#' probes/recorded/rocm-7.2/graph/*kernel*"));
    project.set_key("name", MARKUP);
    project.run("--recorded").exits(1);
    project
}

#[test]
fn markup_stays_text() {
    let project = hostile();
    lacks(&project.read("out/report.html"), "<img");
    let summary = project.read("out/summary.md");
    let (before, fenced) = summary.split_once("\n````text\n").unwrap();
    let (fenced, after) = fenced.split_once("\n````\n").unwrap();
    has(fenced, MARKUP);
    has(before, r"&lt;img src=x onerror=alert(1)&gt;&lt;/svg&gt;\[a\](http\://x)\|\`\`\`");
    lacks(after, "<img");
}

#[test]
fn a_large_trace_is_summarised_and_the_page_says_so() {
    let project = Project::built_in();
    project.sh("rm probes/recorded/rocm-7.2/matmul/*");
    Process::steady(20_000, 1, 1000)
        .write(Layout::Csv7, &project.dir.join("probes/recorded/rocm-7.2/matmul"));
    project.run("--recorded --only '*7.2/matmul'").exits(1);
    let page = project.read("out/report.html");
    has(&page, "20000 dispatches and 1000 ranges. Summarised: the ");
    has(&page, "9980 more dispatches");
    assert!(page.len() < 100_000);
}

/// The page allows no script but its own, so a frame round it does the measuring.
const MEASURE: &str = r##"<iframe src="out/report.html" width="1100" height="800"></iframe><script>
onload = () => {
  const page = frames[0].document, all = query => [...page.querySelectorAll(query)];
  const link = all("#matrix a").find(a => a.textContent == "pass");
  link.focus();
  const focused = page.activeElement == link;
  const queued = all("main > details").find(job => job.textContent.includes("rocm-7.2/queued"));
  queued.open = true;
  const box = query => queued.querySelector(query).getBoundingClientRect(), range = box(".range"), launch = box(".in circle");
  document.body.textContent = "RESULT" + JSON.stringify({
    firstRow: all("#matrix tbody th")[0].textContent, firstJob: all("details[open] strong")[0].textContent,
    loaded: frames[0].performance.getEntriesByType("resource").length + all("img, script[src], link").length,
    marks: ["pass", "fail"].map(state => getComputedStyle(all(`#matrix .${state}`)[0], "::before").content[1]),
    background: getComputedStyle(page.body).backgroundColor, focused, fits: page.documentElement.scrollWidth <= 1100,
    launchedInRange: range.left < launch.left && launch.right < range.right, ranAfter: box(".in rect").right > range.right,
    outside: queued.querySelectorAll(".out rect").length }) + "RESULT";
}</script>"##;

/// What a page's script puts between two `RESULT`s.
fn in_chromium(project: &Project, page: &str, flags: &str) -> Value {
    project.write("measure.html", page);
    let dom = project.sh(&format!(
        "chromium --headless --no-sandbox --disable-gpu --allow-file-access-from-files --user-data-dir=../aside/browser \
        {flags} --dump-dom file://$PWD/measure.html"
    ));
    serde_json::from_str(dom.split("RESULT").nth(1).unwrap()).expect(&dom)
}

const TESTS: &str = r#"import time, pytest
@pytest.mark.parametrize("n", range(200))
def test_gemm(n): assert n % 50, "</script><img src=x> tolerance"
@pytest.mark.skip(reason="needs fp8")
def test_fp8(): pass
def test_slow(): time.sleep(1)
"#;

const SEARCH: &str = r##"<iframe src="out/report.html" width="375" height="800"></iframe><script>
onload = () => {
  const page = frames[0].document, one = query => page.querySelector(query);
  const set = (id, value) => {
    one(id).value = value;
    one(id).dispatchEvent(new Event("input"));
    return parseInt(one("#count").textContent);
  };
  const seen = { atFirst: one("#matches").children.length };
  one("#more").click();
  seen.afterMore = one("#matches").children.length;
  seen.byName = set("#query", "GEMM[19");
  seen.byMessage = set("#query", "tolerance gemm[1");
  seen.first = one("#matches strong").textContent;
  set("#query", "test_a.");
  seen.failed = set("#status", "red");
  seen.skipped = set("#status", "skip");
  seen.inOtherJob = set("#job", "t/other");
  seen.skipReason = one("#skips .text").textContent;
  seen.slowest = one("#slowest .text").textContent;
  seen.images = page.images.length;
  seen.fitsAPhone = page.documentElement.scrollWidth <= 375;
  document.body.textContent = "RESULT" + JSON.stringify(seen) + "RESULT";
}</script>"##;

#[test]
#[ignore = "needs Chromium and pytest"]
fn in_a_browser_tests_can_be_searched_and_filtered() {
    let project = Project::plain(
        "gates:
  tests: { run: [pytest, --junitxml, r.xml], expect: { junit: { path: r.xml } } }
  other: { run: ['true'], unproven: a test }",
    );
    project.write("test_a.py", TESTS);
    project.run("").exits(1);
    let wanted = json!({
        "atFirst": 50, "afterMore": 207, "byName": 11, "byMessage": 2, "first": "test_a.test_gemm[100]",
        "failed": 4, "skipped": 1, "inOtherJob": 0, "skipReason": "needs fp8",
        "slowest": "test_a.test_slow", "images": 0, "fitsAPhone": true,
    });
    assert_eq!(in_chromium(&project, SEARCH, ""), wanted);
}

#[test]
#[ignore = "needs Chromium"]
fn in_a_browser_failures_come_first_and_the_timeline_shows_a_late_kernel() {
    let project = hostile();
    // Close the range just after its launch, long before its kernel has run.
    project.sh("cd probes/recorded/rocm-7.2/queued; t=$(grep Launch *hip* | tail -1 | cut -d, -f7); sed -i \"2s/[0-9]*$/$t/\" *marker*");
    project.run("--recorded").exits(1);
    for (scheme, background) in [(1, "rgb(255, 255, 255)"), (0, "rgb(18, 22, 28)")] {
        let flags = format!("--blink-settings=preferredColorScheme={scheme}");
        let seen = in_chromium(&project, MEASURE, &flags);
        let wanted = json!({
            "firstRow": "graph", "firstJob": "rocm-7.2/graph", "loaded": 0, "marks": ["✓", "✗"], "background": background,
            "focused": true, "fits": true, "launchedInRange": true, "ranAfter": true, "outside": 4,
        });
        assert_eq!(seen, wanted);
    }
}
