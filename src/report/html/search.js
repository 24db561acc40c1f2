// Searches every test and check of the run. Only the first matches become elements, so the page
// stays quick however many there are. Users' text is only ever set as text.
const PAGE = 50;
const FILTERS = { red: ["fail", "error"], skip: ["skip"], xfail: ["xfail"], pass: ["pass"] };
const find = id => document.getElementById(id);
const data = JSON.parse(find("search-data").textContent);
const rows = data.rows.map(([status, job, name, message, seconds]) => ({ status, job, name, message, seconds }));
let limit = PAGE;

function add(parent, tag, text, className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  element.className = className;
  return element;
}

function matching() {
  const statuses = FILTERS[find("status").value];
  const job = find("job").selectedIndex - 1;
  let found = rows.filter(row => (!statuses || statuses.includes(row.status)) && (job < 0 || row.job === job));
  for (const word of find("query").value.toLowerCase().split(/\s+/).filter(Boolean)) {
    const has = text => text.toLowerCase().includes(word);
    const inMessage = data.messages.map(has);
    const inJob = data.jobs.map(has);
    found = found.filter(row => inMessage[row.message] || inJob[row.job] || has(row.name));
  }
  return found;
}

function show() {
  const found = matching();
  const list = find("matches");
  list.replaceChildren();
  for (const row of found.slice(0, limit)) {
    const item = add(list, "details", "");
    const summary = add(item, "summary", "");
    add(summary, "span", row.status + " ", "state " + row.status);
    add(summary, "strong", row.name);
    const time = row.seconds === null ? "" : `, ${row.seconds.toFixed(2)} s`;
    add(summary, "span", ` ${data.jobs[row.job]}${time}`, "soft");
    add(item, "pre", data.messages[row.message], "traceback").tabIndex = 0;
  }
  const omitted = data.omitted ? ` Another ${data.omitted} are only in run.json.` : "";
  find("count").textContent = `${found.length} of ${rows.length} match.${omitted}`;
  find("more").hidden = found.length <= limit;
}

for (const job of data.jobs) add(find("job"), "option", job);
find("search").hidden = false;
for (const id of ["query", "status", "job"]) {
  find(id).addEventListener("input", () => {
    limit = PAGE;
    show();
  });
}
find("more").addEventListener("click", () => {
  limit += 10 * PAGE;
  show();
});
show();
