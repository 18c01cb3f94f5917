//! Reads the journals of callsheet 0.1: a SQLite file for each run, and a spool of JSON lines if it was killed.
//! The files are never changed. `samples/version-1` holds some.

mod digest;
mod history;
mod sqlite;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use callsheet_source::Diagnostic;

pub(crate) use self::digest::DigestKey;
pub(crate) use self::history::history;
use self::sqlite::{Database, Field};
use crate::report::{Cell, Detail, Rows, TaskRow};
use crate::storage::{Dir, Header, Totals, damaged, unusable};

pub(crate) fn database(dir: &Dir, id: &str) -> PathBuf {
    dir.file(id, "sqlite")
}

fn read<T>(dir: &Dir, id: &str, query: impl FnOnce(&Database) -> Option<T>) -> Result<T, Diagnostic> {
    let path = database(dir, id);
    let bytes = std::fs::read(&path).map_err(|error| unusable(&path, &error))?;
    let journal = std::fs::read(dir.file(id, "sqlite-journal")).unwrap_or_default();
    Database::new(bytes, &journal).as_ref().and_then(query).ok_or_else(|| damaged(&path, "it is damaged"))
}

pub(crate) fn summary(dir: &Dir, id: &str) -> Result<(Header, Totals), Diagnostic> {
    read(dir, id, |database| {
        let row = database.table("run")?.pop()?;
        let count = |column: usize| row.get(column)?.number();
        let totals = Totals {
            exit_code: row.get(1)?.number(),
            milliseconds: count(2)?,
            hosts: count(3)?,
            changed_hosts: count(4)?,
            failed_hosts: count(5)?,
        };
        Some((serde_json::from_slice(row.first()?.bytes()?).ok()?, totals))
    })
}

/// For a run that was killed before it had a database.
pub(crate) fn spooled_summary(dir: &Dir, id: &str) -> Option<(Header, Totals)> {
    let line = BufReader::new(std::fs::File::open(dir.spool(id)).ok()?).lines().next()?.ok()?;
    let mut entry: serde_json::Value = serde_json::from_str(&line).ok()?;
    Some((serde_json::from_value(entry.get_mut("run")?.take()).ok()?, Totals::default()))
}

fn each<T>(database: &Database, table: &str, convert: impl Fn(&[Field]) -> Option<T>) -> Option<Vec<T>> {
    database.table(table)?.iter().map(|row| convert(row)).collect()
}

pub(crate) fn rows(dir: &Dir, id: &str) -> Result<Rows, Diagnostic> {
    let text = |row: &[Field], column: usize| row.get(column)?.text();
    read(dir, id, |database| {
        let task = |row: &[Field]| {
            Some(TaskRow { play: text(row, 1)?, name: text(row, 2)?, action: text(row, 3)?, place: text(row, 4)? })
        };
        let cells = |row: &[Field]| postcard::from_bytes::<Vec<Cell>>(row.first()?.bytes()?).ok();
        let rows = Rows {
            hosts: each(database, "hosts", |row| text(row, 1))?,
            tasks: each(database, "tasks", task)?,
            details: each(database, "details", |row| Some(Detail { failure: text(row, 1)?, diff: text(row, 2)? }))?,
            cells: each(database, "results", cells)?.concat(),
        };
        rows.is_consistent().then_some(rows)
    })
}
