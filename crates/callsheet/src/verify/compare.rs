//! Holds Ansible's trace against callsheet's.
//!
//! callsheet runs before Ansible and again after it. Whatever differs between its own runs, such as a clock, would
//! differ between any two, and is no difference. The text around it is still compared.

use std::collections::{BTreeMap, BTreeSet};

use callsheet_output::Secrets;
use foldhash::HashMap;

use super::trace::{Aspect, Fields, Step, Trace};

/// Of a longer line, only the part around the difference is shown.
const SHOWN_CHARS: usize = 160;

/// A task, and the hosts of which one thing is said.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Subject {
    pub place: String,
    pub task: String,
    /// Which part of it.
    pub what: String,
}

#[derive(Default)]
pub(super) struct Comparison {
    /// With Ansible's value and callsheet's.
    pub differences: BTreeMap<(Subject, String, String), BTreeSet<String>>,
    /// With the reason.
    pub not_compared: BTreeMap<(Subject, &'static str), BTreeSet<String>>,
    /// How many passes through a task agreed in all that was compared, and how many values and files.
    pub agreed_tasks: usize,
    pub agreed_values: usize,
    pub agreed_files: usize,
}

/// What may be shown of a value.
pub(super) struct Discretion<'a> {
    pub secrets: &'a Secrets,
    /// A filter may have changed a vault's value past recognition.
    pub hides_content: bool,
}

/// A task's place, and how many times the host has passed it before.
type Key<'a> = (&'a str, usize);

fn keyed<'a>(trace: &'a Trace, host: &str) -> Vec<(Key<'a>, &'a Step)> {
    let mut passes = HashMap::<&str, usize>::default();
    let key = |step: &'a Step| {
        ((step.place.as_str(), *passes.entry(&step.place).and_modify(|it| *it += 1).or_default()), step)
    };
    trace.hosts.get(host).into_iter().flatten().map(key).collect()
}

/// `ours` has at least two runs. Only the first has really run the tasks outside check mode.
pub(super) fn compare(ansible: &Trace, ours: &[Trace], discretion: &Discretion<'_>) -> Comparison {
    let mut comparison = Comparison::default();
    let hosts: BTreeSet<_> = ours.iter().chain([ansible]).flat_map(|trace| trace.hosts.keys()).collect();
    for host in hosts {
        HostComparison { host, comparison: &mut comparison, discretion, has_differed: false }.run(ansible, ours);
    }
    comparison
}

struct HostComparison<'a> {
    host: &'a str,
    comparison: &'a mut Comparison,
    discretion: &'a Discretion<'a>,
    /// In the present step.
    has_differed: bool,
}

fn subject(step: &Step, what: impl Into<String>) -> Subject {
    Subject {
        place: step.place.clone(),
        task: step.name.clone().unwrap_or_else(|| step.action.clone()),
        what: what.into(),
    }
}

impl HostComparison<'_> {
    fn differs(&mut self, subject: Subject, theirs: impl Into<String>, ours: impl Into<String>) {
        self.has_differed = true;
        self.comparison.differences.entry((subject, theirs.into(), ours.into())).or_default().insert(self.host.into());
    }

    fn skip(&mut self, subject: Subject, reason: &'static str) {
        self.comparison.not_compared.entry((subject, reason)).or_default().insert(self.host.into());
    }

    fn run(&mut self, ansible: &Trace, ours: &[Trace]) {
        let theirs = keyed(ansible, self.host);
        let lists: Vec<_> = ours.iter().map(|trace| keyed(trace, self.host)).collect();
        let runs: Vec<HashMap<_, _>> = lists.iter().map(|list| list.iter().copied().collect()).collect();
        let (by_key, last): (HashMap<_, _>, _) = (theirs.iter().copied().collect(), &lists[lists.len() - 1]);
        for (key, step) in &theirs {
            let steps: Vec<&Step> = runs.iter().filter_map(|run| run.get(key).copied()).collect();
            if !steps.is_empty() {
                self.compare_step(step, &steps);
            }
        }
        self.report_missing(&theirs, |key| runs.iter().all(|run| !run.contains_key(key)), ["runs", "does not run"]);
        let is_only_ours = |key: &Key<'_>| !by_key.contains_key(key) && runs.iter().all(|run| run.contains_key(key));
        self.report_missing(last, is_only_ours, ["does not run", "runs"]);
        let their_order = theirs.iter().filter(|(key, _)| runs[runs.len() - 1].contains_key(key));
        let our_order = last.iter().filter(|(key, _)| by_key.contains_key(key));
        if let Some((_, (_, step))) = their_order.zip(our_order).find(|(theirs, ours)| theirs.0 != ours.0) {
            self.differs(subject(step, "order"), "runs later", "runs here");
        }
        if let Some(((_, theirs), (_, ours))) = theirs.last().zip(last.last())
            && theirs.status() == ours.status()
            && matches!(ours.status(), "failed" | "unreachable")
        {
            let reason = match ours.status() {
                "failed" => "it fails under both programs in check mode",
                _ => "neither program reaches the host",
            };
            self.skip(subject(ours, "whatever follows it"), reason);
        }
    }

    /// Only the first of each stretch, since one failure leaves out all that follows.
    fn report_missing(
        &mut self,
        steps: &[(Key<'_>, &Step)],
        is_missing: impl Fn(&Key<'_>) -> bool,
        [theirs, ours]: [&str; 2],
    ) {
        for stretch in
            steps.chunk_by(|one, next| is_missing(&one.0) == is_missing(&next.0)).filter(|it| is_missing(&it[0].0))
        {
            let what = match stretch.len() {
                1 => "whether it runs".to_owned(),
                count => format!("whether it and the next {} run", count - 1),
            };
            self.differs(subject(stretch[0].1, what), theirs, ours);
        }
    }

    fn compare_step(&mut self, theirs: &Step, ours: &[&Step]) {
        let first = ours[0];
        self.has_differed = false;
        if theirs.status() == "unreachable" && first.status() == "unreachable" {
            return;
        }
        if first.is_real && first.status() == "changed" && theirs.status() != "changed" {
            self.skip(subject(first, "status"), "it really ran, and so Ansible found the host changed");
        } else {
            // Later runs were given Ansible's result for a task outside check mode.
            let fields: Vec<_> =
                ours.iter().take(if first.is_real { 1 } else { ours.len() }).map(|it| &it.fields).collect();
            self.compare_fields(first, theirs, "", &theirs.fields, &fields);
        }
        let alike: Vec<_> = ours.iter().filter(|step| step.calls.len() == theirs.calls.len()).collect();
        if alike.is_empty() && !self.has_differed && theirs.status() != "failed" {
            self.skip(subject(first, "arguments"), "one program ends it before it has any");
        }
        for (index, call) in theirs.calls.iter().enumerate().filter(|_| !alike.is_empty()) {
            let prefix = match theirs.item_count {
                0 => String::new(),
                count if count == theirs.calls.len() => format!("item {}, ", index + 1),
                _ => format!("item {} of those that ran, ", index + 1),
            };
            self.compare_fields(first, theirs, &prefix, call, &Vec::from_iter(alike.iter().map(|it| &it.calls[index])));
        }
        if theirs.status() == "skipped" && !theirs.calls.is_empty() {
            self.skip(subject(first, "result"), "check mode skips it, so only what it would be sent was compared");
        }
        self.comparison.agreed_tasks += usize::from(!self.has_differed);
    }

    fn compare_fields(&mut self, step: &Step, their_step: &Step, prefix: &str, theirs: &Fields, ours: &[&Fields]) {
        let aspects: BTreeSet<&Aspect> = ours.iter().chain([&theirs]).flat_map(|fields| fields.keys()).collect();
        let has_files = |fields: &Fields| fields.keys().any(|aspect| matches!(aspect, Aspect::File(_)));
        let have_both_files = has_files(theirs) && ours.iter().any(|fields| has_files(fields));
        for aspect in aspects {
            let their_value = theirs.get(aspect).map(|text| &**text);
            let values: Vec<_> = ours.iter().map(|fields| fields.get(aspect).map(|text| &**text)).collect();
            let subject = || subject(step, format!("{prefix}{}", aspect.name()));
            let is_one_sided = their_value.is_none() || values.iter().all(Option::is_none);
            if values.contains(&their_value) {
                self.comparison.agreed_values +=
                    usize::from(their_value.is_some_and(|it| !it.is_empty()) && !aspect.is_file());
                self.comparison.agreed_files += usize::from(their_value.is_some() && aspect.is_file());
            } else if aspect.is_file() && is_one_sided && !have_both_files {
                if !self.has_differed {
                    self.skip(subject(), "only one program works it out in check mode");
                }
            } else {
                let values: Vec<_> = values.iter().map(|value| value.unwrap_or(ABSENT)).collect();
                match mismatch(their_value.unwrap_or(ABSENT), &values) {
                    None => self.skip(subject(), "a part of it differs between any two runs, and the rest agrees"),
                    Some(Mismatch { line, theirs, ours }) => {
                        let mut subject = subject();
                        subject.what.extend(aspect.is_file().then(|| format!(", line {line}")));
                        let [theirs, ours] =
                            self.discretion.shown(aspect, step.is_hidden || their_step.is_hidden, theirs, ours);
                        self.differs(subject, theirs, ours);
                    }
                }
            }
        }
    }
}

const ABSENT: &str = "(none)";

#[derive(Debug, PartialEq)]
struct Mismatch<'a> {
    line: usize,
    theirs: &'a str,
    ours: &'a str,
}

/// The first line of `theirs` that no run of ours could have given.
fn mismatch<'a>(theirs: &'a str, ours: &[&'a str]) -> Option<Mismatch<'a>> {
    let lines = |text: &'a str| text.split_inclusive('\n').collect::<Vec<_>>();
    let (theirs, ours): (_, Vec<_>) = (lines(theirs), ours.iter().map(|text| lines(text)).collect());
    let count = ours.iter().map(Vec::len).chain([theirs.len()]).max()?;
    (0..count).find_map(|index| {
        let line = |lines: &Vec<&'a str>| lines.get(index).copied().unwrap_or_default();
        let (theirs, ours): (_, Vec<_>) = (line(&theirs), ours.iter().map(line).collect());
        (!fits(theirs, &ours)).then(|| Mismatch { line: index + 1, theirs, ours: ours[ours.len() - 1] })
    })
}

/// Whether a line has the words on which our runs agree. Two readings of a clock may share digits by chance, so
/// only whole words count.
fn fits(theirs: &str, ours: &[&str]) -> bool {
    fn words(line: &str) -> Vec<&str> {
        line.split_inclusive([' ', '\t', '"', '\'', '=', ',']).collect()
    }
    if ours.iter().all(|line| *line == ours[0]) {
        return theirs == ours[0];
    }
    let (theirs, ours): (_, Vec<_>) = (words(theirs), ours.iter().map(|line| words(line)).collect());
    let first = &ours[0];
    if ours.iter().chain([&theirs]).all(|words| words.len() == first.len()) {
        return (0..first.len()).all(|at| theirs[at] == first[at] || ours.iter().any(|words| words[at] != first[at]));
    }
    let shared = |is_shared: &dyn Fn(&[&str], usize) -> bool| {
        (1..=first.len()).take_while(|count| ours.iter().all(|it| is_shared(it, *count))).count()
    };
    let head = shared(&|words, count| words.starts_with(&first[..count]));
    let tail = shared(&|words, count| words.ends_with(&first[first.len() - count..]));
    theirs.starts_with(&first[..head]) && theirs.ends_with(&first[first.len() - tail..])
}

pub(super) fn names_a_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["pass", "secret", "token", "private", "credential"].iter().any(|word| name.contains(word)) || name.ends_with("key")
}

impl Discretion<'_> {
    /// If one side holds a secret, the other may hold it garbled, so neither is shown.
    fn shown(&self, aspect: &Aspect, is_hidden: bool, theirs: &str, ours: &str) -> [String; 2] {
        let is_named =
            matches!(aspect, Aspect::Argument(it) | Aspect::Environment(it) | Aspect::Result(it) if names_a_secret(it));
        let holds_secret = |text: &str| self.secrets.are_in(&text.trim_matches(['"', '\n']).into());
        let is_secret = aspect.is_content() && (is_hidden || self.hides_content || is_named);
        if is_secret || holds_secret(theirs) || holds_secret(ours) {
            return [theirs, ours].map(|text| if text == ABSENT { ABSENT } else { "(hidden)" }.to_owned());
        }
        let same = theirs.chars().zip(ours.chars()).take_while(|(one, other)| one == other).count();
        [theirs, ours].map(|text| {
            let start =
                if theirs.len().max(ours.len()) > SHOWN_CHARS { same.saturating_sub(SHOWN_CHARS / 4) } else { 0 };
            let part: String = text.chars().skip(start).take(SHOWN_CHARS).collect();
            let dots = |is_cut| if is_cut { "..." } else { "" };
            let part = callsheet_bytes::display(&part).replace('\n', "\\n").replace('\r', "\\r");
            format!("{}{part}{}", dots(start > 0), dots(text.chars().nth(start + SHOWN_CHARS).is_some()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_varies_between_our_own_runs_is_excused() {
        for (theirs, ours, line) in [
            ("at 10:44:30\nport 22\n", ["at 10:44:03\nport 22\n", "at 10:45:03\nport 22\n"], None),
            ("at 10:44:30\nport 23\n", ["at 10:44:03\nport 22\n", "at 10:45:03\nport 22\n"], Some(2)),
            ("1 port=23 2", ["3 port=22 4", "5 port=22 6"], Some(1)),
            ("salt a b end", ["salt c end", "salt d end"], None),
            ("salt a b fin", ["salt c end", "salt d end"], Some(1)),
            ("a\n", ["a", "a"], Some(1)),
            ("a\n", ["a\nb\n", "a\nb\n"], Some(2)),
        ] {
            assert_eq!(mismatch(theirs, &ours).map(|it| it.line), line, "{theirs}");
        }
    }
}
