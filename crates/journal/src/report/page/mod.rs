//! A past run, task by task: as JSON, and as one page of HTML that needs nothing else.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use callsheet_output::node_set;
use callsheet_source::Diagnostic;
use foldhash::HashMap;
use indexmap::IndexMap;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::{Cell, Rows, TaskRow};
use crate::format1;
use crate::resume::History;
use crate::storage::{Contents, Dir, KeySources, Run, State};

const FRAME: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// One past run.
pub struct Report {
    /// What is missing from it, and why.
    pub warnings: Vec<Diagnostic>,
    run: Run,
    rows: Rows,
    /// Tasks, with the hosts on which they had begun when the run stopped.
    in_flight: Vec<Value>,
}

/// Digits count as numbers, so that `n9` comes before `n10`.
fn natural(name: &str) -> Vec<(usize, &[u8])> {
    let pieces = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    pieces.map(|piece| (if piece[0].is_ascii_digit() { piece.len() } else { 0 }, piece)).collect()
}

fn in_flight(dir: &Dir, run: &Run) -> Vec<Value> {
    let history = match (run.state, run.header.version) {
        (State::Running | State::Ended(0), _) => return Vec::new(),
        (_, 1) => format1::history(dir, run, None),
        _ => Contents::read(&dir.spool(&run.id)).and_then(|contents| History::from_spool(&contents, None)),
    };
    let mut hosts = IndexMap::<&str, BTreeSet<&str>>::new();
    for past in history.iter().flat_map(|history| history.records.values()).filter(|past| past.is_in_flight()) {
        hosts.entry(&past.record.task).or_default().insert(&past.record.host);
    }
    hosts.into_iter().map(|(task, hosts)| json!({ "task": task, "hosts": node_set(&Vec::from_iter(hosts)) })).collect()
}

impl Report {
    /// Whatever is sealed under a key that `keys` lack is left out, with a warning.
    pub fn read(dir: &Dir, id: &str, keys: &KeySources) -> Result<Self, Diagnostic> {
        let run = dir.run(id)?.ok_or_else(|| Diagnostic::new(format!("run {id} never began")))?;
        let (rows, warnings) = Rows::read(dir, &run, Some(keys))?;
        Ok(Self { in_flight: in_flight(dir, &run), run, rows, warnings })
    }

    /// Batches, and hosts that walk alone, each have their own copy of a task. Here the copies are one, while a task
    /// that a host meets twice is two.
    fn tasks(&self) -> Vec<(&TaskRow, Vec<&Cell>)> {
        let mut firsts = HashMap::default();
        let kinds: Vec<usize> =
            self.rows.tasks.iter().enumerate().map(|(at, task)| *firsts.entry(task).or_insert(at)).collect();
        let (mut meetings, mut positions) = (HashMap::<_, u32>::default(), HashMap::default());
        let mut tasks: Vec<(&TaskRow, Vec<&Cell>)> = Vec::new();
        for cell in &self.rows.cells {
            let kind = kinds[cell.task as usize - 1];
            let meeting = meetings.entry((kind, cell.host)).or_default();
            *meeting += 1;
            let position = *positions.entry((kind, *meeting)).or_insert(tasks.len());
            if position == tasks.len() {
                tasks.push((&self.rows.tasks[kind], Vec::new()));
            }
            tasks[position].1.push(cell);
        }
        tasks
    }

    /// With `columns`, which give each host's place in the grid, each host's result and time are added.
    fn task(&self, task: &TaskRow, cells: &[&Cell], columns: Option<&[usize]>) -> Value {
        let mut groups: BTreeMap<_, Vec<&Cell>> = BTreeMap::new();
        cells.iter().for_each(|cell| groups.entry((cell.status, cell.detail)).or_default().push(cell));
        let results = groups.iter().map(|((status, detail), cells)| {
            let hosts = node_set(&cells.iter().map(|cell| self.rows.host(cell)).collect::<Vec<_>>());
            let detail = (*detail as usize).checked_sub(1).map(|at| &self.rows.details[at]);
            let (failure, diff) = (detail.map(|it| &it.failure), detail.map(|it| &it.diff));
            let [failure, diff] = [failure, diff]
                .map(|text| text.filter(|text| !text.is_empty()).map(|text| callsheet_bytes::display(text)));
            json!({ "status": status, "hosts": hosts, "count": cells.len(), "failure": failure, "diff": diff })
        });
        let seconds = |milliseconds: Option<u32>| f64::from(milliseconds.unwrap_or(0)) / 1000.0;
        let mut fields = json!({
            "play": task.play, "name": task.name, "action": task.action, "place": task.place,
            "began": seconds(cells.iter().map(|cell| cell.ended.saturating_sub(cell.took)).min()),
            "ended": seconds(cells.iter().map(|cell| cell.ended).max()),
            "results": results.collect::<Vec<_>>(),
        });
        if let Some(columns) = columns {
            let (mut group_of, mut took) = (vec![0; columns.len()], vec![0; columns.len()]);
            for (group, cells) in groups.values().enumerate() {
                for cell in cells {
                    let column = columns[cell.host as usize - 1];
                    (group_of[column], took[column]) = (group as u32 + 1, cell.took);
                }
            }
            (fields["cells"], fields["took"]) = (packed(&group_of).into(), packed(&took).into());
        }
        fields
    }

    fn with_columns(&self, columns: Option<&[usize]>) -> Value {
        let tasks: Vec<_> = self.tasks().iter().map(|(task, cells)| self.task(task, cells, columns)).collect();
        let mut fields = self.run.to_json();
        (fields["in_flight"], fields["tasks"]) = (self.in_flight.clone().into(), tasks.into());
        fields
    }

    /// The fields that docs/reference/formats.md lists.
    pub fn to_json(&self) -> Value {
        self.with_columns(None)
    }

    /// A page that needs no other file.
    pub fn to_html(&self) -> String {
        let hosts = &self.rows.hosts;
        let mut order: Vec<usize> = (0..hosts.len()).collect();
        order.sort_by_cached_key(|host| natural(&hosts[*host]));
        let mut columns = vec![0; hosts.len()];
        order.iter().enumerate().for_each(|(column, host)| columns[*host] = column);
        let mut fields = self.with_columns(Some(&columns));
        fields["names"] = order.iter().map(|host| hosts[*host].as_str()).collect();
        // The policy lets this one script run, should a host's text ever be taken for markup.
        let digest = base64::engine::general_purpose::STANDARD.encode(digest(&SHA256, SCRIPT.as_bytes()));
        let frame = FRAME.replace("@DIGEST@", &digest).replace("@STYLE@", STYLE).replace("@SCRIPT@", SCRIPT);
        frame.replacen("@RUN@", &fields.to_string().replace('<', "\\u003c"), 1)
    }
}

/// Numbers with commas between them, and `number*count` for a repeat.
fn packed(numbers: &[u32]) -> String {
    let repeats = numbers.chunk_by(|a, b| a == b);
    let pieces =
        repeats.map(|same| if same.len() > 1 { format!("{}*{}", same[0], same.len()) } else { same[0].to_string() });
    pieces.collect::<Vec<_>>().join(",")
}
