//! Opens a SQLite file for `tables` and `views`. A job wrote the file, so it is not trusted: it is
//! opened read-only, checked for damage, and read within limits on time and size.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, Row, limits::Limit};
use tempfile::NamedTempFile;

use crate::trace::error::{TraceError, TraceErrorKind};
use crate::trace::input::{self, MAX_TEXT, Meter};

/// Whether it is later than schema 3, which the real databases in the tests have.
fn is_later(version: &str) -> bool {
    let numbers: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    numbers > vec![3, 0, 0]
}

pub struct Database {
    pub connection: Connection,
    /// The plain file, for a second connection.
    file: PathBuf,
    _unpacked: Option<NamedTempFile>,
}

pub type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

impl Database {
    pub fn open(path: &Path) -> Result<Self, TraceError> {
        let mut bytes = input::bytes(path, &Meter::default())?;
        let mut unpacked = None;
        if bytes.was_gzipped {
            let mut file = NamedTempFile::new()
                .map_err(|error| TraceError::new(TraceErrorKind::Io, path, error))?;
            std::io::copy(&mut bytes.input, &mut file)
                .map_err(|error| TraceError::io(path, error))?;
            unpacked = Some(file);
        }
        let mut journal = path.as_os_str().to_owned();
        journal.push("-wal");
        if std::fs::metadata(journal).is_ok_and(|metadata| metadata.len() > 0) {
            let problem = "rows are still in its -wal file; wait for the program that writes it";
            return Err(TraceError::new(TraceErrorKind::StillBeingWritten, path, problem));
        }
        let file = unpacked.as_ref().map_or(path, NamedTempFile::path);
        let connection = Self::connect(file).map_err(|error| TraceError::damaged(path, error))?;
        Ok(Self { connection, file: file.to_owned(), _unpacked: unpacked })
    }

    fn connect(file: &Path) -> Fallible<Connection> {
        // `immutable` keeps SQLite from making journal or lock files beside the trace.
        let mut uri = String::from("file:");
        for byte in file.canonicalize()?.as_os_str().as_encoded_bytes() {
            write!(uri, "%{byte:02x}")?;
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(uri + "?immutable=1", flags)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_TEXT as i32)?;
        // A view in the file could loop for ever. Real ones take a few steps for each byte of the file.
        let mut budget = 200 + file.metadata()?.len() / 500;
        connection.progress_handler(
            50_000,
            Some(move || {
                budget = budget.saturating_sub(1);
                budget == 0
            }),
        )?;
        Ok(connection)
    }

    pub fn has(&self, view: &str) -> rusqlite::Result<bool> {
        self.connection.prepare("SELECT 1 FROM sqlite_master WHERE name = ?")?.exists([view])
    }

    /// Such as `3` or `3.0.1`.
    pub fn schema_version(&self) -> Option<String> {
        let query = "SELECT MAX(value) FROM rocpd_metadata WHERE tag = 'schema_version'";
        self.connection.query_row(query, [], |row| row.get(0)).ok()
    }

    /// The first of a column's names that the view has.
    pub fn column<'a>(&self, view: &str, names: &[&'a str]) -> Option<&'a str> {
        let has =
            |name: &&str| self.connection.prepare(&format!("SELECT {name} FROM {view}")).is_ok();
        names.iter().copied().find(has)
    }

    /// Why the file could not be read. A sound file of a later schema is not called damaged.
    pub fn unreadable(&self, path: &Path, error: impl std::fmt::Display) -> TraceError {
        match self.schema_version() {
            Some(version) if is_later(&version) && self.check().is_ok() => {
                let version = crate::text::clip(&version, 20);
                let problem = format!(
                    "this release cannot read rocpd's schema {version} ({error}); upgrade probegate, \
                     or profile with `--output-format csv`"
                );
                TraceError::new(TraceErrorKind::Unsupported, path, problem)
            }
            _ => TraceError::damaged(path, error),
        }
    }

    pub fn is_empty(&self) -> bool {
        let statement = self.connection.prepare("SELECT 1 FROM sqlite_master");
        let has_entry = statement.and_then(|mut statement| statement.exists([]));
        !has_entry.unwrap_or(false)
    }

    /// A damaged page can hide rows from a join without any error.
    pub fn check(&self) -> Fallible<()> {
        let verdict: String =
            self.connection.query_row("PRAGMA quick_check(1)", [], |r| r.get(0))?;
        if verdict == "ok" { Ok(()) } else { Err(verdict.into()) }
    }

    /// Does `work` while another thread checks the file, which takes about as long.
    pub fn while_checking(&self, work: impl FnOnce() -> Fallible<()>) -> Fallible<()> {
        let file = &self.file;
        let check = || {
            Self { connection: Self::connect(file)?, file: file.clone(), _unpacked: None }.check()
        };
        std::thread::scope(|threads| {
            let checking = threads.spawn(|| check().map_err(|error| error.to_string()));
            let worked = work();
            checking.join().map_err(|_| "its check broke off")??;
            worked
        })
    }

    /// Reads the first row that a query gives, if it gives any.
    pub fn first<T>(
        &self,
        query: &str,
        ids: impl rusqlite::Params,
        read: impl FnOnce(&Row) -> Fallible<T>,
    ) -> Fallible<Option<T>> {
        let mut statement = self.connection.prepare_cached(query)?;
        let mut rows = statement.query(ids)?;
        rows.next()?.map(read).transpose()
    }

    pub fn each(
        &self,
        view: &str,
        columns: &str,
        mut visit: impl FnMut(&Row) -> Fallible<()>,
    ) -> Fallible<()> {
        let mut number = 0;
        let mut run = || -> Fallible<()> {
            let mut statement =
                self.connection.prepare(&format!("SELECT {columns} FROM {view}"))?;
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                number += 1;
                visit(row)?;
            }
            Ok(())
        };
        run().map_err(|error| {
            let view = view.split(' ').next().unwrap_or(view);
            format!("at row {number} of `{view}`: {error}").into()
        })
    }
}

pub fn number(row: &Row, column: usize) -> Fallible<u64> {
    Ok(row.get::<_, i64>(column)?.try_into()?)
}

pub fn optional(row: &Row, column: usize) -> Fallible<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.and_then(|value| value.try_into().ok()))
}

pub fn bytes<'a>(row: &'a Row, column: usize) -> Fallible<&'a [u8]> {
    Ok(row.get_ref(column)?.as_bytes_or_null()?.unwrap_or_default())
}
