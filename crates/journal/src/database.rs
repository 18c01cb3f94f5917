//! One run's SQLite file. It has one writer and a rollback journal, so it is as safe on NFS as on a local disk.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use callsheet_source::Diagnostic;
use rusqlite::{Connection, OpenFlags, params};

use crate::VERSION;
use crate::entries::Header;
use crate::folder::{damaged, unusable};
use crate::timeline::{Cell, Column};

/// Results and entries are stored a batch to a row: a row for each would take longer than the run.
const TABLES: &str = "
    CREATE TABLE run (header TEXT, exit_code INTEGER, milliseconds INTEGER, hosts INTEGER, changed_hosts INTEGER, failed_hosts INTEGER);
    CREATE TABLE hosts (id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE tasks (id INTEGER PRIMARY KEY, play TEXT, name TEXT, action TEXT, place TEXT);
    CREATE TABLE details (id INTEGER PRIMARY KEY, failure TEXT, diff TEXT);
    CREATE TABLE results (cells BLOB);
    CREATE TABLE entries (lines TEXT);";

#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub exit_code: Option<u8>,
    pub milliseconds: u32,
    pub hosts: u32,
    pub changed_hosts: u32,
    pub failed_hosts: u32,
}

/// What is to be read about a result.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Detail {
    pub failure: String,
    pub diff: String,
}

/// Rows that follow those already stored. Hosts, tasks and details are numbered from 1, in order.
#[derive(Default)]
pub(crate) struct Rows {
    pub hosts: Vec<String>,
    pub tasks: Vec<Column>,
    pub details: Vec<Detail>,
    pub cells: Vec<Cell>,
    pub entries: Vec<u8>,
}

pub(crate) struct Database {
    connection: Connection,
    path: PathBuf,
}

impl Database {
    fn connect(path: &Path, patience: Duration) -> Result<Self, Diagnostic> {
        // Even a reader may have to roll back what a killed run left half done.
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags).map_err(|error| damaged(path, error))?;
        let database = Self { connection, path: path.to_owned() };
        database.ask(|connection| connection.busy_timeout(patience))?;
        Ok(database)
    }

    fn ask<T>(&self, ask: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Diagnostic> {
        ask(&self.connection).map_err(|error| damaged(&self.path, error))
    }

    pub fn create(path: &Path, header: &Header) -> Result<Self, Diagnostic> {
        OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path)
            .map_err(|error| unusable(path, &error))?;
        let database = Self::connect(path, Duration::from_millis(500))?;
        let header = serde_json::to_string(header).map_err(|error| damaged(path, error))?;
        database.ask(|connection| {
            connection.execute_batch(&format!(
                "PRAGMA synchronous = OFF; BEGIN; PRAGMA user_version = {VERSION}; {TABLES}"
            ))?;
            connection.execute("INSERT INTO run VALUES (?, NULL, 0, 0, 0, 0)", [header])?;
            connection.execute_batch("COMMIT")
        })?;
        Ok(database)
    }

    pub fn open(path: &Path) -> Result<Self, Diagnostic> {
        let database = Self::connect(path, Duration::from_secs(3))?;
        let version: u32 =
            database.ask(|connection| connection.query_row("PRAGMA user_version", [], |row| row.get(0)))?;
        if version > VERSION {
            return Err(
                damaged(path, format!("its format is version {version}")).hint("use the callsheet that wrote it")
            );
        }
        Ok(database)
    }

    /// All of it or none.
    pub fn add(&self, rows: &Rows, totals: Totals) -> Result<(), Diagnostic> {
        let cells = postcard::to_stdvec(&rows.cells).map_err(|error| damaged(&self.path, error))?;
        self.ask(|connection| {
            let transaction = connection.unchecked_transaction()?;
            let mut insert = connection.prepare("INSERT INTO hosts (name) VALUES (?)")?;
            rows.hosts.iter().try_for_each(|name| insert.execute([name]).map(drop))?;
            insert = connection.prepare("INSERT INTO tasks (play, name, action, place) VALUES (?, ?, ?, ?)")?;
            rows.tasks
                .iter()
                .try_for_each(|it| insert.execute([&it.play, &it.name, &it.action, &it.place]).map(drop))?;
            for detail in &rows.details {
                connection
                    .execute("INSERT INTO details (failure, diff) VALUES (?, ?)", [&detail.failure, &detail.diff])?;
            }
            if !rows.cells.is_empty() {
                connection.execute("INSERT INTO results VALUES (?)", [&cells])?;
            }
            if !rows.entries.is_empty() {
                connection.execute("INSERT INTO entries VALUES (CAST(? AS TEXT))", [&rows.entries])?;
            }
            connection.execute(
                "UPDATE run SET exit_code = ?, milliseconds = ?, hosts = ?, changed_hosts = ?, failed_hosts = ?",
                params![totals.exit_code, totals.milliseconds, totals.hosts, totals.changed_hosts, totals.failed_hosts],
            )?;
            transaction.commit()
        })
    }

    fn all<T>(&self, query: &str, read: fn(&rusqlite::Row<'_>) -> rusqlite::Result<T>) -> Result<Vec<T>, Diagnostic> {
        self.ask(|connection| connection.prepare(query)?.query_map([], read)?.collect())
    }

    pub fn run(&self) -> Result<(Header, Totals), Diagnostic> {
        let (header, totals): (String, _) = self.ask(|connection| {
            connection.query_row("SELECT * FROM run", [], |row| {
                let (exit_code, milliseconds, hosts) = (row.get(1)?, row.get(2)?, row.get(3)?);
                Ok((
                    row.get(0)?,
                    Totals { exit_code, milliseconds, hosts, changed_hosts: row.get(4)?, failed_hosts: row.get(5)? },
                ))
            })
        })?;
        Ok((serde_json::from_str(&header).map_err(|error| damaged(&self.path, error))?, totals))
    }

    /// All but the entries, as they were at one moment.
    pub fn rows(&self) -> Result<Rows, Diagnostic> {
        let _snapshot = self.connection.unchecked_transaction().map_err(|error| damaged(&self.path, error))?;
        let mut cells = Vec::new();
        for batch in self.all::<Vec<u8>>("SELECT cells FROM results ORDER BY rowid", |row| row.get(0))? {
            cells.extend(postcard::from_bytes::<Vec<Cell>>(&batch).map_err(|error| damaged(&self.path, error))?);
        }
        let rows = Rows {
            hosts: self.all("SELECT name FROM hosts ORDER BY id", |row| row.get(0))?,
            tasks: self.all("SELECT play, name, action, place FROM tasks ORDER BY id", |row| {
                Ok(Column { play: row.get(0)?, name: row.get(1)?, action: row.get(2)?, place: row.get(3)? })
            })?,
            details: self.all("SELECT failure, diff FROM details ORDER BY id", |row| {
                Ok(Detail { failure: row.get(0)?, diff: row.get(1)? })
            })?,
            cells,
            entries: Vec::new(),
        };
        let is_sound = |cell: &Cell| {
            (1..=rows.hosts.len()).contains(&(cell.host as usize))
                && (1..=rows.tasks.len()).contains(&(cell.task as usize))
                && cell.detail as usize <= rows.details.len()
        };
        if rows.cells.iter().all(is_sound) { Ok(rows) } else { Err(damaged(&self.path, "it is damaged")) }
    }

    pub fn entries(&self) -> Result<Vec<u8>, Diagnostic> {
        Ok(self.all::<Vec<u8>>("SELECT CAST(lines AS BLOB) FROM entries ORDER BY rowid", |row| row.get(0))?.concat())
    }
}
