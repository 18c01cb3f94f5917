//! The differences between two renderings, with the hosts that share each.

use std::collections::{BTreeMap, BTreeSet};

use callsheet_output::{Secrets, Tone, diff_hunks};
use callsheet_value::{Str, Value, json};
use foldhash::HashMap;

use super::rendering::{Rendering, Share};

/// A longer value is spread over lines, so that only those which differ are shown.
const WIDEST: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Variable,
    File,
    Task,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    pub kind: Kind,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Changed,
    Added,
    Removed,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["variable", "file", "task"][self as usize]
    }
}

impl Change {
    pub fn name(self) -> &'static str {
        ["changed", "added", "removed"][self as usize]
    }
}

#[derive(Default)]
pub struct Comparison<'a> {
    pub hosts: usize,
    pub differing: usize,
    pub added: Vec<&'a str>,
    pub removed: Vec<&'a str>,
    /// With the lines that differ.
    pub differences: BTreeMap<(Subject, Change, String), Vec<&'a str>>,
    /// With the side on which it could not be known.
    pub unknown: BTreeMap<(String, &'static str), Vec<&'a str>>,
}

struct Comparer<'a> {
    sides: [&'a Rendering; 2],
    secrets: &'a Secrets,
    /// By the two sides' fingerprints, so that what all hosts share is compared once.
    diffs: HashMap<(Kind, u128), Option<String>>,
}

impl Rendering {
    /// Without the temporary directory's name, which would make a difference of every path.
    fn placed(&self, text: &str) -> String {
        self.root.as_ref().map_or_else(|| text.to_owned(), |root| text.replace(root, ""))
    }

    fn subjects<'a>(&self, share: &'a Share) -> BTreeMap<Subject, &'a Subject> {
        share
            .things
            .keys()
            .map(|subject| (Subject { kind: subject.kind, name: self.placed(&subject.name) }, subject))
            .collect()
    }
}

fn text(kind: Kind, value: &Value) -> String {
    let spread = |value: &Value| match value.repr() {
        short if short.len() <= WIDEST => short,
        _ if value.as_str().is_some() => value.to_text(),
        long => json::try_dump(value, &json::Options { indent: Some(2), ensure_ascii: false, ..Default::default() })
            .unwrap_or(long),
    };
    match (kind, value.as_dict()) {
        (Kind::File, _) => value.to_text(),
        (Kind::Task, Some(args)) if !args.is_empty() => {
            let name = |name: &Value| name.to_text().replace("_raw_params", "(free form)");
            let lines: BTreeSet<_> =
                args.iter().map(|(key, value)| format!("{}: {}\n", name(key), spread(value))).collect();
            lines.into_iter().collect()
        }
        _ => spread(value) + "\n",
    }
}

impl Comparer<'_> {
    /// Only the lines that differ, with no numbers, so that hosts whose files differ elsewhere still fold.
    fn work_out(&self, kind: Kind, values: [&[Value]; 2]) -> Option<String> {
        let texts = |change: &dyn Fn(&Value) -> Value| {
            [0, 1].map(|side| {
                self.sides[side].placed(&values[side].iter().map(|it| text(kind, &change(it))).collect::<String>())
            })
        };
        let [plain_before, plain_after] = texts(&Value::clone);
        if plain_before == plain_after {
            return None;
        }
        let [before, after] = texts(&|value| self.secrets.masked_value(value));
        let changes = diff_hunks(&before, &after, 0).into_iter().filter(|(tone, _)| *tone != Tone::DiffLines);
        let lines: String = changes.map(|(_, line)| line).collect();
        Some(if lines.is_empty() { "(a secret differs)\n".into() } else { self.secrets.masked(&lines) })
    }

    fn diff(&mut self, kind: Kind, values: [&[Value]; 2]) -> Option<String> {
        let [before, after] = values.map(|values| Value::list(values.iter().cloned()));
        match Value::list([before.clone(), after.clone()]).fingerprint() {
            Some(_) if before.fingerprint() == after.fingerprint() => None,
            Some(both) if self.diffs.contains_key(&(kind, both)) => self.diffs[&(kind, both)].clone(),
            both => {
                let diff = self.work_out(kind, values);
                self.diffs.extend(both.map(|both| ((kind, both), diff.clone())));
                diff
            }
        }
    }

    fn differences(&mut self, shares: [&Share; 2]) -> Vec<(Subject, Change, String)> {
        let subjects = [0, 1].map(|side| self.sides[side].subjects(shares[side]));
        let mut found = Vec::new();
        for subject in subjects.iter().flat_map(BTreeMap::keys).collect::<BTreeSet<_>>() {
            let own = [0, 1].map(|side| subjects[side].get(subject).copied());
            // What one side failed to work out is not known to be absent.
            let tasks = [0, 1].map(|side| own[side].and_then(|own| shares[side].tasks.get(own)));
            if [0, 1].iter().any(|side| {
                own[*side].is_none() && tasks[1 - side].is_some_and(|it| shares[*side].failed_tasks.contains(it))
            }) {
                continue;
            }
            let change = match own {
                [None, _] => Change::Added,
                [_, None] => Change::Removed,
                _ => Change::Changed,
            };
            let values = [0, 1].map(|side| own[side].map_or(&[][..], |own| &shares[side].things[own]));
            let Some(diff) = self.diff(subject.kind, values).or((change != Change::Changed).then(String::new)) else {
                continue;
            };
            let is_hidden = [0, 1].iter().any(|side| own[*side].is_some_and(|own| shares[*side].hidden.contains(own)));
            let subject = Subject { kind: subject.kind, name: self.secrets.masked(&subject.name) };
            found.push((subject, change, if is_hidden { "(hidden)\n".into() } else { diff }));
        }
        found
    }

    fn unknown(&self, lists: [Option<&BTreeSet<String>>; 2]) -> Vec<(String, &'static str)> {
        let [before, after] = [0, 1].map(|side| {
            lists[side]
                .into_iter()
                .flatten()
                .map(|it| self.secrets.masked(&self.sides[side].placed(it)))
                .collect::<BTreeSet<_>>()
        });
        let side = |what: &String| match (before.contains(what) || lists[0].is_none(), after.contains(what)) {
            (true, true) => "both",
            (true, _) => "before",
            _ => "after",
        };
        before.union(&after).map(|what| (what.clone(), side(what))).collect()
    }
}

pub fn compare<'a>(before: &'a Rendering, after: &'a Rendering, secrets: &'a Secrets) -> Comparison<'a> {
    let mut comparer = Comparer { sides: [before, after], secrets, diffs: HashMap::default() };
    let hosts: BTreeSet<&Str> = before.hosts.keys().chain(after.hosts.keys()).collect();
    let mut comparison = Comparison { hosts: hosts.len(), ..Comparison::default() };
    comparison
        .unknown
        .extend(comparer.unknown([Some(&before.remarks), Some(&after.remarks)]).into_iter().map(|it| (it, Vec::new())));
    for host in hosts {
        let shares = [before, after].map(|side| side.hosts.get(host));
        match shares {
            [Some(before), Some(after)] => {
                let differences = comparer.differences([before, after]);
                comparison.differing += usize::from(!differences.is_empty());
                differences.into_iter().for_each(|it| comparison.differences.entry(it).or_default().push(host));
            }
            [None, _] => comparison.added.push(host),
            [_, None] => {
                comparison.removed.push(host);
                continue;
            }
        }
        for unknown in comparer.unknown(shares.map(|share| Some(&share?.unknown))) {
            comparison.unknown.entry(unknown).or_default().push(host);
        }
    }
    comparison.differing += comparison.added.len() + comparison.removed.len();
    comparison
}
