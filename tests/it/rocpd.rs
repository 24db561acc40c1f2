//! rocpd as the format of a live run, and its two readers.

use crate::support::generate::find;
use crate::support::{BIN, Place, Probe, Project, captures, has, lacks, utf8};

const NO_CSV: &str = "s/csv,//g";

/// A table's whole name, which ends in the database's own id.
fn table(database: &rusqlite::Connection, start: &str) -> String {
    let query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE ? || '%'";
    database.query_row(query, [start], |row| row.get(0)).unwrap()
}

fn probe(place: Place, keys: &str, more: &str) -> Project {
    let expect =
        "expect: { dispatches: 1, ranges: 1, kernels: { k: { match: in_a, inside: 1, vgpr: 4 } } }";
    Probe::emulated("hip-7.2/basic")
        .on(place)
        .target(keys)
        .keys("region: probe_region")
        .keys(expect)
        .keys(more)
        .project()
}

#[test]
fn rocpd_gives_the_same_verdicts_as_csv_however_it_is_chosen() {
    // Only a CSV file is broken on disk, which the controls say.
    let verdicts = |project: &Project| {
        let all = project.run("").exits(0).verdicts().into_iter();
        all.map(|[id, status, _, message, _]| (id, status, message)).collect::<Vec<_>>()
    };
    let as_csv = verdicts(&probe(Place::Host, "", ""));
    let without_csv = format!("env: {{ HELP_EDIT: '{NO_CSV}' }}");
    let at_the_top = probe(Place::Host, "", "");
    at_the_top.set_key("trace_format", "rocpd");
    for project in [
        probe(Place::Host, &without_csv, ""),
        probe(Place::Host, "trace_format: rocpd", ""),
        probe(Place::Host, "trace_format: csv", "trace_format: rocpd"),
        at_the_top,
    ] {
        assert_eq!(verdicts(&project), as_csv);
        let files = project.sh("ls out/t/p/trace/*");
        has(&files, "results.db");
        lacks(&files, ".csv");
    }
}

#[test]
fn a_format_that_the_profiler_lacks_is_refused_by_name() {
    let old = probe(Place::Host, "trace_format: rocpd, env: { LINE: '6.4' }", "");
    old.run("").exits(1).says("needs --output-format rocpd");
    let new =
        probe(Place::Host, &format!("trace_format: csv, env: {{ HELP_EDIT: '{NO_CSV}' }}"), "");
    new.run("").exits(1).says("needs --output-format csv");
}

#[test]
fn another_tools_header_is_audited_on_a_database_too() {
    let honest =
        format!("report: {{ run: ['{BIN}', trace, '{{trace}}', --region, probe_region] }}");
    let ran = probe(Place::Host, "trace_format: rocpd", &honest).run("").exits(0);
    has(ran.check("t/p/report")["control"].as_str().unwrap(), "not found in the marker trace");

    let header = "rocprofv3 kernel profile (region 'probe_region' (1 of 3), 1 kernel dispatch(es), sorted by duration):";
    let fixed = format!("report: {{ run: [echo, \"{header}\"] }}");
    probe(Place::Host, "trace_format: rocpd", &fixed).run("").exits(4).has(
        "t/p/report",
        "error unproved",
        "cannot fail",
    );
}

#[test]
#[ignore = "needs Docker"]
fn busybox_takes_the_markers_out_of_a_database_and_leaves_its_size() {
    let project =
        probe(Place::Docker, "trace_format: rocpd", "report: { run: [sh, tool.sh, '{trace}'] }");
    let tool = r#"cat "$1"/*/*.db | wc -c >&2
        cat "$1"/*/*.db | grep -ac MARKER_ >&2
        echo "rocprofv3 kernel profile (region 'probe_region' (1 of 3), 1 kernel dispatch(es), sorted by duration):""#;
    project.write("tool.sh", tool);
    project.run("").exits(4);
    let [whole, unmarked] = ["report", "report-control"]
        .map(|name| project.read(&format!("out/t/p/{name}.stderr.log")));
    assert_eq!(unmarked, format!("{}\n0\n", whole.lines().next().unwrap()));
    assert_ne!(whole, unmarked);
}

#[test]
fn a_database_keeps_no_secret_or_environment_and_still_opens() {
    let mut project = probe(
        Place::Host,
        "trace_format: rocpd, env: { TOKEN: { from_env: TOKEN }, EDIT_TRACE: cp $PLANTED */*.db }",
        "",
    );
    let packed = find(&captures("emulated/hip-7.2/basic"), "results.db");
    let planted = project.aside.join("planted.db");
    project.sh(&format!("gzip -dc '{}' >'{}'", utf8(&packed), utf8(&planted)));
    let database = rusqlite::Connection::open(&planted).unwrap();
    // Long enough to run over several pages.
    let environment = format!(
        r#"{{"RUNNERS_OWN": "unnamed-value", "TOKEN": "{}"}}"#,
        "hunter2-token".repeat(1000)
    );
    let update = format!(
        "UPDATE {} SET environment = ?, command = 'app --key hunter2-token'",
        table(&database, "rocpd_info_process")
    );
    database.execute(&update, [environment]).unwrap();
    project.set("PLANTED", utf8(&planted));
    project.set("TOKEN", "hunter2-token");

    project.run("").exits(0).says("a secret was redacted from trace/");
    assert_eq!(project.sh("grep -rlaE 'hunter2|unnamed-value' out || true"), "");
    let kept =
        rusqlite::Connection::open(find(&project.dir.join("out/t/p/trace"), "results.db")).unwrap();
    assert_eq!(
        kept.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(),
        "ok"
    );
}

#[test]
fn a_database_that_was_not_closed_is_red_although_its_log_is_not_kept() {
    let edit = "EDIT_TRACE: 'for file in */*.db; do echo rows >$file-wal; done'";
    let project = probe(Place::Host, &format!("trace_format: rocpd, env: {{ {edit} }}"), "");
    project.run("").exits(1).says("-wal file");
}

#[test]
fn a_torn_database_and_its_journal_keep_no_environment() {
    let edit =
        "EDIT_TRACE: 'for file in */*.db; do cp $PLANTED $file; cp $PLANTED $file-journal; done'";
    let mut project = probe(Place::Host, &format!("trace_format: rocpd, env: {{ {edit} }}"), "");
    let planted = project.aside.join("planted.db");
    let packed = find(&captures("emulated/hip-7.2/basic"), "results.db");
    project.sh(&format!("gzip -dc '{}' >'{}'", utf8(&packed), utf8(&planted)));
    let database = rusqlite::Connection::open(&planted).unwrap();
    let update = format!("UPDATE {} SET environment = ?", table(&database, "rocpd_info_process"));
    database.execute(&update, [r#"{"RUNNERS_OWN": "unnamed-value"}"#]).unwrap();
    project.sh(&format!("truncate -s -8192 '{}'", utf8(&planted)));
    project.set("PLANTED", utf8(&planted));

    project.run("").exits(1).says("only the header of trace/");
    assert_eq!(project.sh("grep -rla unnamed-value out || true"), "");
}

/// Unpacks a capture's databases into `folder`, and opens the first.
fn unpack(project: &Project, capture: &str, folder: &str) -> rusqlite::Connection {
    let from = captures(&format!("emulated/{capture}/trace"));
    project.sh(&format!(
        "mkdir {folder}; cp '{}'/*/*.db.gz {folder}; gunzip {folder}/*; chmod u+w {folder}/*",
        utf8(&from)
    ));
    rusqlite::Connection::open(find(&project.dir.join(folder), "results.db")).unwrap()
}

#[test]
fn a_launch_with_no_dispatch_is_found_in_a_database() {
    let project = Project::new();
    unpack(&project, "hip-7.2/failed_last", "last");
    project.probegate("trace last").says("the last launch in");

    let database = unpack(&project, "hip-7.2/basic", "graph");
    lacks(&project.probegate("trace graph").stdout, "warning");
    let rename = "SET name_id = (SELECT id FROM rocpd_string WHERE string = 'hipGraphLaunch') \
              WHERE start = (SELECT MIN(start) FROM rocpd_region)";
    assert_eq!(
        database
            .execute(&format!("UPDATE {} {rename}", table(&database, "rocpd_region")), [])
            .unwrap(),
        1
    );
    project.probegate("trace graph").says("a graph launch in");
}

#[test]
fn a_database_with_no_hip_trace_is_scoped_by_marker() {
    let database = find(&captures("profiler/7.x/unsynced-nohip"), "results.db.gz");
    let line = format!("trace {} --region probe_region --format json", utf8(&database));
    let report = Project::new().probegate(&line).exits(0).json();
    assert_eq!(report["attribution"], "marker");
    assert_eq!(report["inside"], 1);
}

#[test]
fn two_processes_in_one_database_stay_apart() {
    let project = Project::new();
    let database = unpack(&project, "hip-7.2/two_processes", "t");
    let report =
        || project.probegate("trace t --region probe_region --format json").exits(0).json();
    let apart = report();

    // Each base view becomes the union of both processes' tables.
    let other = project.dir.join(project.sh("ls t/*.db | tail -n 1"));
    database.execute("ATTACH ? AS other", [utf8(&other)]).unwrap();
    let mut tables = database
        .prepare("SELECT name FROM other.sqlite_master WHERE type = 'table' AND name LIKE 'rocpd%'")
        .unwrap();
    let tables: Vec<String> =
        tables.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    for name in tables {
        let view = &name[..name.len() - "_00000035_f9f1_79f1_ad0a_f3aa0f826202".len()];
        let own = table(&database, &format!("{view}_0"));
        let union =
            format!("CREATE VIEW {view} AS SELECT * FROM {own} UNION ALL SELECT * FROM {name}");
        database
            .execute_batch(&format!(
                "CREATE TABLE {name} AS SELECT * FROM other.{name}; DROP VIEW main.{view}; {union}"
            ))
            .unwrap();
    }
    std::fs::remove_file(other).unwrap();
    assert_eq!(report(), apart);
}

#[test]
fn the_tables_and_the_views_give_one_report() {
    for capture in [
        "hip-7.2/shape",
        "hip-7.2/two_gpus",
        "hip-7.2/paused",
        "hip-7.2/graph_mem",
        "hip-7.2-counters/traced",
    ] {
        let project = Project::new();
        let database = unpack(&project, capture, "t");
        let report =
            || project.probegate("trace t --region-regex '.*' --top 0 --format json").json();
        let by_tables = report();
        assert!(by_tables["total"].as_u64() > Some(0));

        let table = table(&database, "rocpd_metadata");
        database
            .execute(&format!("UPDATE {table} SET value = '4' WHERE tag = 'schema_version'"), [])
            .unwrap();
        assert_eq!(report(), by_tables, "{capture}");
    }
}
