//! Real output, changed as the source of later ROCm releases changes it.

use serde_json::Value;

use crate::support::{Place, Project, captures, has, lacks};

#[test]
fn an_aborts_cause_is_found_behind_either_log_prefix() {
    let log = std::fs::read_to_string(captures("driven/too-many-counters/stderr.log")).unwrap();
    let four_digits =
        regex::Regex::new(r"(?m)^([IWEF])\d{4}(\d{4} )").unwrap().replace_all(&log, "$1$2");
    assert_ne!(four_digits, log);
    for log in [&*log, &four_digits] {
        let probe = "probes: { p: { run: [sh, -c, 'cat log >&2; exit 134'] } }";
        let project = Project::on(Place::Host, probe);
        project.write("log", log);
        let ran = project.run("").has("t/p/exit", "fail workload", "the abort's cause: F");
        lacks(&ran.stdout, "simple_timer");
    }
}

#[test]
fn the_settings_that_output_config_saves_are_not_a_trace() {
    let project = Project::new();
    project.sh(&format!(
        "cp -R '{}'/. .; chmod -R u+w .",
        captures("emulated/hip-7.2/basic/trace").display()
    ));
    let alone = project.probegate("trace .").exits(0).stdout;
    // They begin as a JSON trace does.
    project.sh(
        "for f in */*.json.gz; do gzip -dc $f | head -c 200 >$(dirname $f)/1_config.json; done",
    );
    has(&project.sh("cat */1_config.json"), "rocprofiler-sdk-tool");
    assert_eq!(project.probegate("trace .").exits(0).stdout, alone);
}

/// A real database with another schema's version, after `change` has been run on it.
fn database(version: &str, change: impl Fn(&rusqlite::Connection)) -> Project {
    let project = Project::new();
    project.sh(&format!(
        "gzip -dc '{}'/*/*.db.gz >results.db",
        captures("emulated/live/lds/trace").display()
    ));
    let database = rusqlite::Connection::open(project.dir.join("results.db")).unwrap();
    let table =
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'rocpd_metadata%'";
    let table: String = database.query_row(table, [], |row| row.get(0)).unwrap();
    let update = format!("UPDATE `{table}` SET value = ? WHERE tag = 'schema_version'");
    database.execute(&update, [version]).unwrap();
    change(&database);
    project
}

/// Renames columns of the `kernels` view.
fn rename(database: &rusqlite::Connection, names: &[[&str; 2]]) {
    let copy = "CREATE TABLE k AS SELECT * FROM kernels; DROP VIEW kernels; PRAGMA legacy_alter_table = ON";
    database.execute_batch(copy).unwrap();
    database
        .execute_batch("CREATE VIEW kernels AS SELECT * FROM k; PRAGMA writable_schema = ON")
        .unwrap();
    for [old, new] in names {
        let rename = "UPDATE sqlite_master SET sql = replace(sql, ' ' || ?1 || ' ', ' ' || ?2 || ' ') WHERE name = 'k'";
        database.execute(rename, [old, new]).unwrap();
    }
}

fn report(project: &Project) -> Value {
    project.probegate("trace results.db --region probe_region --format json").exits(0).json()
}

#[test]
fn schema_4_is_read_through_its_renamed_columns() {
    let renamed = [
        ["agent_abs_index", "agent_absolute_index"],
        ["lds_size", "lds_block_size"],
        ["vgpr_count", "arch_vgpr_count"],
    ];
    let newer = database("4.1.0", |database| rename(database, &renamed));
    assert_eq!(report(&newer), report(&database("3", |_| {})));
}

#[test]
fn schema_3_0_1_is_read_from_its_tables() {
    // Only the reader of the views needs this column.
    let newer = database("3.0.1", |database| rename(database, &[["grid_x", "unknown"]]));
    assert_eq!(report(&newer), report(&database("3", |_| {})));
}

#[test]
fn a_later_schema_that_cannot_be_read_is_not_called_damaged() {
    let newer = database("10.0.0", |database| rename(database, &[["grid_x", "unknown"]]));
    let said = newer.probegate("trace results.db").exits(2).says("schema 10.0.0").said();
    lacks(&said, "damaged");
}

#[test]
fn a_gpu_that_the_profiler_calls_gfx1250_strict_is_a_gfx1250() {
    let project = Project::new();
    project.sh(&format!("cp -R '{}' p", captures("emulated/hip-7.2/basic/trace").display()));
    project.sh("find p -type f ! -name '*.csv' -delete; sed -i s/gfx942/gfx1250-strict/ p/*/*agent_info.csv");
    project.write_recorded_probe("");
    project.run("--recorded").has("t/p/arch", "fail workload", "on gfx1250");
    project.set_key("gpu/arch", "gfx1250");
    project.run("--recorded").exits(0);
}
