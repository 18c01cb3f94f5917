//! Which run `--resume` means, and what other runs have done since.

use callsheet_source::Diagnostic;
use foldhash::HashMap;

use super::{Reason, Record};
use crate::report::{CellStatus, Rows};
use crate::storage::{Dir, Run, State, Subject};

pub(super) fn choose(dir: &Dir, name: Option<&str>, subject: &Subject) -> Result<Run, Diagnostic> {
    let run = match name {
        Some(name) => {
            let id = dir.find(name)?;
            dir.run(&id)?.ok_or_else(|| Diagnostic::new(format!("run {id} never began")))?
        }
        None => last_unfinished(dir, subject)?,
    };
    let id = &run.id;
    if run.state == State::Running {
        return Err(Diagnostic::new(format!("run {id} is still running")).hint("wait for it, or stop it"));
    }
    // Format 1 kept all results of every run, and let any run be resumed any number of times.
    let later = later_runs(dir, id).into_iter().filter(|later| later.header.version > 1);
    let successor = later.rev().fold(None, |last: Option<Run>, later| {
        let predecessor = last.as_ref().map_or(id, |last| &last.id);
        if later.header.resumes.as_ref() == Some(predecessor) { Some(later) } else { last }
    });
    match successor {
        Some(last) if last.is_finished() => Err(Diagnostic::new(format!("run {id} was completed by run {}", last.id))),
        Some(last) => Err(Diagnostic::new(format!("run {id} was resumed already, and run {} has done more", last.id))
            .hint(format!("use --resume={}", last.id))),
        None if run.is_finished() && run.header.version > 1 => {
            Err(Diagnostic::new(format!("run {id} succeeded, so there is nothing to resume")))
        }
        None if run.subject().check != subject.check => {
            let (was, fix) = if subject.check { ("was not", "leave out") } else { ("was", "add") };
            Err(Diagnostic::new(format!("run {id} {was} in check mode")).hint(format!("{fix} --check")))
        }
        None => Ok(run),
    }
}

/// The newest first.
fn later_runs(dir: &Dir, id: &str) -> Vec<Run> {
    dir.ids().iter().take_while(|later| later.as_str() > id).filter_map(|id| dir.run(id).ok().flatten()).collect()
}

fn last_unfinished(dir: &Dir, subject: &Subject) -> Result<Run, Diagnostic> {
    let (mut same, mut others) = (Vec::<Run>::new(), Vec::new());
    for id in dir.ids() {
        let run = match dir.run(&id) {
            // It may be the one that is meant, so the search never passes it.
            Err(error) if same.is_empty() => {
                return Err(error.hint("remove it, or name an earlier run with --resume=RUN"));
            }
            run => run.ok().flatten(),
        };
        let Some(run) = run.filter(|run| run.subject().has_same_sources(subject)) else { continue };
        // Format 1 recorded neither limit nor tags.
        let may_be_same = run.header.version == 1 && run.subject().check == subject.check;
        if may_be_same || run.subject() == subject || run.origin().1 == subject {
            same.push(run);
        } else {
            others.push(run);
        }
    }
    let is_open = |run: &&Run| {
        !run.is_finished() && same.iter().chain(&others).all(|it| it.header.resumes.as_ref() != Some(&run.id))
    };
    let ambiguous = |one: &Run, why: String| {
        let error = Diagnostic::new(format!("it is not clear which run to resume: {} did not finish, {why}", one.id));
        Err(error.hint(format!("if you mean to go on with it, use --resume={}", one.id)))
    };
    match &same[..] {
        [last, earlier @ ..] if last.is_finished() => {
            if let Some(open) = earlier.iter().find(is_open) {
                return ambiguous(open, format!("but {} has succeeded since", last.id));
            }
        }
        [last, earlier @ ..] => {
            let rival = earlier.iter().take_while(|run| !run.is_finished()).find(is_open);
            return match rival.filter(|_| last.header.version == 1) {
                Some(rival) => ambiguous(last, format!("nor did {}, and their limits and tags are unknown", rival.id)),
                None => Ok(same.swap_remove(0)),
            };
        }
        [] => {}
    }
    let error = Diagnostic::new(format!(
        "there is no run of these playbooks to resume, with this inventory, limit and tags, in {}",
        dir.path().display()
    ));
    let succeeded = same.first().map(|run| format!("run {} succeeded", run.id));
    let unfinished = others.iter().find(is_open).map(|run| {
        let flags = Some(run.subject().flags().join(" ")).filter(|flags| !flags.is_empty());
        format!("run {} did not finish, and had {}", run.id, flags.as_deref().unwrap_or("no limit and no tags"))
    });
    let error = succeeded.into_iter().chain(unfinished).fold(error, Diagnostic::note);
    Err(error.hint("`callsheet report` lists the runs, and --resume=RUN takes any that did not finish"))
}

/// The tasks that changed a host in other runs of the same playbooks, after the run that is resumed had started.
#[derive(Default)]
pub(crate) struct FinishedSince(HashMap<(String, String), Vec<Finished>>);

struct Finished {
    place: String,
    run: String,
    run_started: i64,
}

impl FinishedSince {
    /// Only runs that started after `since` count.
    pub(super) fn reason(&self, record: &Record, since: i64) -> Option<Reason> {
        if self.0.is_empty() || record.handler.is_some() {
            return None;
        }
        let mut finished = self.0.get(&(record.host.clone(), record.task.clone()))?.iter();
        let found = finished.find(|it| it.run_started > since && (record.is_named || it.place == record.place))?;
        Some(Reason::FinishedSince(found.run.clone()))
    }
}

pub(super) fn finished_since(dir: &Dir, resumed: &Run) -> FinishedSince {
    let (origin, mut finished) = (resumed.origin().0, FinishedSince::default());
    let is_beside = |run: &&Run| {
        // Format 1 did not name a resume's origin.
        let is_in_chain = run.origin().0 == origin || run.header.version == 1 && run.is_resume();
        !is_in_chain && run.subject().has_same_sources(resumed.subject()) && !run.subject().check
    };
    for run in later_runs(dir, origin).iter().filter(is_beside) {
        let Ok((rows, _)) = Rows::read(dir, run, None) else { continue };
        for cell in rows.cells.iter().filter(|cell| cell.status == CellStatus::Changed) {
            let task = rows.task(cell);
            let one = Finished { place: task.place.clone(), run: run.id.clone(), run_started: run.header.started };
            finished.0.entry((rows.host(cell).to_owned(), task.name.clone())).or_default().push(one);
        }
    }
    finished
}
