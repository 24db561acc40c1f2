//! Removes secrets from a rocpd database, which holds its workload's environment and command line.
//! `backend::keep` calls it as it stores a trace. Redacting the file's bytes would break it, and
//! would miss a secret that spans two pages.

use std::path::Path;

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;

use super::Secrets;

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn texts(database: &Connection, query: &str) -> rusqlite::Result<Vec<String>> {
    database.prepare(query)?.query_map([], |row| row.get(0))?.collect()
}

impl Secrets {
    /// Empties the stored environment, which on a host target is the runner's own, and redacts
    /// every other text. Returns whether one of those held a secret.
    pub fn scrub_database(&self, path: &Path) -> rusqlite::Result<bool> {
        let database = Connection::open(path)?;
        // The job wrote this file, so none of its own code may run.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
        database.execute_batch("PRAGMA secure_delete = ON; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF")?;
        let secrets = self.clone();
        database.create_scalar_function(
            "redact",
            1,
            FunctionFlags::SQLITE_DETERMINISTIC,
            move |call| {
                Ok(secrets.redact(&String::from_utf8_lossy(
                    call.get_raw(0).as_bytes().unwrap_or_default(),
                )))
            },
        )?;
        let mut redacted = 0;
        let mut emptied = 0;
        for table in texts(
            &database,
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
        )? {
            let name = quoted(&table);
            if table.starts_with("rocpd_info_process") {
                emptied +=
                    database.execute(&format!("UPDATE {name} SET environment = '{{}}'"), [])?;
            }
            if self.is_empty() {
                continue;
            }
            let all = database.prepare(&format!("SELECT * FROM {name}"))?;
            for column in all.column_names().map(quoted) {
                let holds_one =
                    format!("typeof({column}) = 'text' AND redact({column}) <> {column}");
                redacted += database.execute(
                    &format!(
                        "UPDATE OR REPLACE {name} SET {column} = redact({column}) WHERE {holds_one}"
                    ),
                    [],
                )?;
            }
        }
        // Pages that are not in use may hold a copy, or a row that the profiler never committed.
        if !self.is_empty() || emptied == 0 {
            database.execute_batch("VACUUM")?;
        }
        Ok(redacted > 0)
    }
}
