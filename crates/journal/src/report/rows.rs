//! The contents of a run file. postcard stores fields and variants by position, so they can't be reordered.

use callsheet_source::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::format1;
use crate::storage::{Contents, Dir, KeySources, Locked, Run, State, damaged};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CellStatus {
    Ok,
    Changed,
    Skipped,
    Failed,
    Unreachable,
    Ignored,
}

/// One task on one host. Tasks, hosts and details are numbered from 1, in order. Times are in milliseconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Cell {
    pub task: u32,
    pub host: u32,
    pub status: CellStatus,
    pub ended: u32,
    pub took: u32,
    /// Zero for none.
    pub detail: u32,
}

#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct TaskRow {
    pub play: String,
    pub name: String,
    pub action: String,
    pub place: String,
}

/// What is to be read about a result.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Detail {
    pub failure: String,
    pub diff: String,
}

/// The clear part of a frame: rows that follow those before it. Names are as written.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Batch {
    pub hosts: Vec<String>,
    pub tasks: Vec<TaskRow>,
    pub cells: Vec<Cell>,
    pub detail_count: u32,
}

/// Its sealed part.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SealedBatch {
    /// Positions in the batch's tasks, with the play's and the task's name where a template made them differ.
    pub rendered_names: Vec<(usize, String, String)>,
    pub details: Vec<Detail>,
}

#[derive(Default)]
pub(crate) struct Rows {
    pub hosts: Vec<String>,
    pub tasks: Vec<TaskRow>,
    pub details: Vec<Detail>,
    pub cells: Vec<Cell>,
}

impl Rows {
    /// Gives warnings too, about what is missing. Without `keys`, sealed parts are left unread.
    pub fn read(dir: &Dir, run: &Run, keys: Option<&KeySources>) -> Result<(Self, Vec<Diagnostic>), Diagnostic> {
        let path = dir.report(&run.id);
        match run.header.version {
            1 if run.totals.hosts > 0 => return Ok((format1::rows(dir, &run.id)?, Vec::new())),
            1 => return Ok((format1::rows(dir, &run.id).unwrap_or_default(), Vec::new())),
            // A run may be killed before its first batch.
            _ if !path.exists() => return Ok(Default::default()),
            _ => {}
        }
        let contents = Contents::read(&path)?;
        let keys = keys.filter(|_| !contents.header.has_expired());
        let cipher = keys.map_or(Err(Locked::KeyIsGone), |keys| keys.unwrap(&contents.wrapped_keys));
        let (mut rows, mut warnings) = (Self::default(), Vec::new());
        for entry in contents.entries::<Batch>() {
            let (batch, sealed) = entry?;
            let opened = cipher.as_ref().ok().and_then(|cipher| postcard::from_bytes(&cipher.open(sealed)?).ok());
            rows.add(batch, opened.unwrap_or_default());
        }
        if contents.totals.is_none() && run.state != State::Running {
            warnings.push(Diagnostic::new(format!("{} is cut or damaged, so results may be missing", path.display())));
        }
        warnings.extend(cipher.err().filter(|_| !rows.details.is_empty()).map(|locked| {
            match locked {
                Locked::NeedsVaultPassword => Diagnostic::new("this run's failures and diffs are sealed")
                    .hint("give its vault password, as with --vault-password-file"),
                Locked::KeyIsGone => {
                    Diagnostic::new("this run's failures and diffs have expired, or their key is gone")
                }
            }
        }));
        if rows.is_consistent() { Ok((rows, warnings)) } else { Err(damaged(&path, "it is damaged")) }
    }

    fn add(&mut self, mut batch: Batch, mut sealed: SealedBatch) {
        for (position, play, name) in sealed.rendered_names {
            if let Some(task) = batch.tasks.get_mut(position) {
                (task.play, task.name) = (play, name);
            }
        }
        sealed.details.resize(batch.cells.len().min(batch.detail_count as usize), Detail::default());
        self.hosts.extend(batch.hosts);
        self.tasks.extend(batch.tasks);
        self.details.extend(sealed.details);
        self.cells.extend(batch.cells);
    }

    pub fn is_consistent(&self) -> bool {
        self.cells.iter().all(|cell| {
            (1..=self.hosts.len()).contains(&(cell.host as usize))
                && (1..=self.tasks.len()).contains(&(cell.task as usize))
                && cell.detail as usize <= self.details.len()
        })
    }

    pub fn host(&self, cell: &Cell) -> &str {
        &self.hosts[cell.host as usize - 1]
    }

    pub fn task(&self, cell: &Cell) -> &TaskRow {
        &self.tasks[cell.task as usize - 1]
    }
}
