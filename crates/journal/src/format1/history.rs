//! Turns format 1's entries into today's records.

use std::collections::BTreeMap;

use callsheet_source::Diagnostic;
use serde::Deserialize;

use super::{DigestKey, digest, each, read};
use crate::resume::{BlockRef, Effect, Ending, History, Identity, Past, Progress, Record, VISIT_GAP, Verdict};
use crate::storage::{Cipher, Dir, KeySources, Run, State, damaged};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Run {
        salt: String,
    },
    Key(String),
    Begin(Beginning),
    End(u64, OldEnding),
    /// These made their host fail.
    Redo(Vec<u64>),
    Forget(Vec<u64>),
}

#[derive(Deserialize)]
struct Beginning {
    id: u64,
    host: String,
    /// Counts the host's tasks. Absent for what one host does for all.
    visit: Option<u32>,
    task: String,
    action: String,
    /// Absent where a secret could be guessed from it.
    digest: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldEnding {
    /// A JSON object: all of the result, or only its status if nothing read the rest.
    result: String,
    withheld: bool,
    lost: bool,
    aborted: bool,
    shown: bool,
}

/// The entries, and whether some may be missing. The spool was copied to the database in batches.
fn lines(dir: &Dir, run: &Run) -> Result<(Vec<u8>, bool), Diagnostic> {
    let copied = read(dir, &run.id, |it| each(it, "entries", |row| Some(row.first()?.bytes()?.to_vec())));
    let (copied, spool) = (copied.map(|batches| batches.concat()), dir.spool(&run.id));
    let has_ended = matches!(run.state, State::Ended(_));
    Ok(match (std::fs::read(&spool), copied) {
        (Ok(spooled), Ok(copied)) if !spooled.starts_with(&copied) => (copied, !has_ended),
        (Ok(spooled), _) => (spooled, !has_ended && is_from_an_earlier_boot(&spool)),
        (Err(_), copied) => (copied?, !has_ended),
    })
}

fn is_from_an_earlier_boot(path: &std::path::Path) -> bool {
    let age = path.metadata().and_then(|it| it.modified()).ok().and_then(|modified| modified.elapsed().ok());
    age.is_some_and(|age| callsheet_os::uptime().is_none_or(|uptime| age.as_secs() > uptime.as_secs()))
}

fn past(beginning: Beginning) -> Past {
    let Beginning { id, host, visit, task, action, digest } = beginning;
    let last_word = task.rsplit([' ', '.']).next().unwrap_or_default();
    let record = Record {
        id,
        host,
        is_shared: visit.is_none(),
        is_named: action.rsplit('.').next() != Some(last_word),
        task,
        visit: visit.map_or(id + 1, u64::from).saturating_mul(VISIT_GAP),
        effect: Effect::of_action(&action, None),
        ..Record::default()
    };
    let operation = digest.as_deref().and_then(digest::parse);
    let identity = operation.map(|operation| Identity { operation, is_format_1: true, ..Identity::default() });
    Past::new(record, identity)
}

fn end(past: &mut Past, old: OldEnding, cipher: &Cipher) {
    let result: serde_json::Value = serde_json::from_str(&old.result).unwrap_or_default();
    let is_set = |key: &str| result[key] == true;
    let verdict = Verdict { changed: is_set("changed"), failed: is_set("failed") || is_set("unreachable") };
    past.progress = Progress::Ended(Ending {
        reported: verdict,
        judged: Some(verdict),
        skipped: is_set("skipped"),
        is_lost: old.lost,
        aborted: old.aborted,
        shown: old.shown,
        needs_result: old.withheld,
        is_assumed: false,
    });
    past.sealed_result = if old.withheld { Vec::new() } else { cipher.seal(old.result.into_bytes()) };
}

/// Format 1 has no blocks. What a host did after it failed was a `rescue` or an `always`, of a block that may
/// have started anywhere before, so all of that host's record counts as one block.
fn guess_blocks(history: &mut History) {
    let mut failed_at = BTreeMap::<String, u64>::new();
    for Past { record, .. } in history.records.values().filter(|it| it.has_failed_host && !it.record.is_shared) {
        failed_at.entry(record.host.clone()).and_modify(|it| *it = record.visit.min(*it)).or_insert(record.visit);
    }
    for Past { record, .. } in history.records.values_mut().filter(|it| !it.record.is_shared) {
        if let Some(visit) = failed_at.get(&record.host) {
            record.blocks = vec![BlockRef { id: 0, is_cleanup: record.visit > *visit }];
        }
    }
    history.reopened_blocks.extend(failed_at.into_keys().map(|host| (host, 0)));
}

/// Without `keys`, the records can be listed but not matched.
pub(crate) fn history(dir: &Dir, run: &Run, keys: Option<&KeySources>) -> Result<History, Diagnostic> {
    let (lines, is_cut) = lines(dir, run)?;
    let mut history = History::new(Cipher::generate()?);
    history.is_cut = is_cut;
    let (mut salt, mut check) = (None, None);
    for line in lines.split_inclusive(|byte| *byte == b'\n') {
        let Ok(entry) = serde_json::from_slice(line) else {
            history.is_cut = true;
            break;
        };
        let records = &mut history.records;
        match entry {
            Entry::Run { salt: stored } => salt = Some(stored),
            Entry::Key(stored) => check = Some(stored),
            Entry::Begin(beginning) => _ = records.insert(beginning.id, past(beginning)),
            Entry::End(id, ending) => _ = records.entry(id).and_modify(|past| end(past, ending, &history.cipher)),
            Entry::Redo(ids) => {
                ids.iter().for_each(|id| _ = records.entry(*id).and_modify(|it| it.has_failed_host = true))
            }
            Entry::Forget(ids) => ids.iter().for_each(|id| _ = records.remove(id)),
        }
    }
    let salt = salt.ok_or_else(|| damaged(&dir.spool(&run.id), "it is damaged"))?;
    history.format_1_key = keys.map(|keys| DigestKey::find(salt, check.as_deref(), keys)).transpose()?;
    guess_blocks(&mut history);
    Ok(history)
}
