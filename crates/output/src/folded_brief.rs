//! An ad hoc command's results for a terminal: each distinct output once, under the node set that gave it.

use std::collections::BTreeMap;

use callsheet_events::{Event, Outcome, Sink, Status};
use callsheet_value::Str;

use crate::{Brief, Tone, cause, diff, node_set};

/// The status, the lines of `--diff`, and what follows the host's name.
type Output = (Status, Vec<(Tone, String)>, String);

pub struct FoldedBrief {
    brief: Brief,
    /// Whether all but the most common output are shown as differences from it.
    compares: bool,
    hosts: BTreeMap<Output, Vec<Str>>,
}

impl FoldedBrief {
    pub fn new(brief: Brief, compares: bool) -> Self {
        Self { brief, compares, hosts: BTreeMap::new() }
    }

    fn add(&mut self, outcome: &Outcome) {
        let mut text = self.brief.line(&Outcome { host: "".into(), ..outcome.clone() });
        // What a command printed is left as it is, since a host's own name may be what was asked for.
        if outcome.status == Status::Unreachable {
            text = cause::for_any_host(&text, outcome);
        }
        let key = (outcome.status, diff::lines(outcome, self.brief.style.diff_context), text);
        self.hosts.entry(key).or_default().push(outcome.host.clone());
    }

    fn show(&mut self) {
        let (screen, mut groups) = (&self.brief.screen, Vec::from_iter(std::mem::take(&mut self.hosts)));
        groups
            .sort_by_cached_key(|(_, hosts)| (std::cmp::Reverse(hosts.len()), hosts.iter().min().map(Str::to_string)));
        for (index, ((status, file_diff, text), hosts)) in groups.iter().enumerate() {
            file_diff.iter().for_each(|(tone, line)| screen.line(*tone, line.trim_end_matches('\n')));
            let count = if hosts.len() > 1 { format!(" ({})", hosts.len()) } else { String::new() };
            let names = node_set(&hosts.iter().map(Str::as_str).collect::<Vec<_>>()) + &count;
            let text = if *status == Status::Unreachable { cause::for_hosts(text, hosts) } else { text.clone() };
            let (head, body) = split(&text);
            if !self.compares || index == 0 || *status == Status::Unreachable {
                screen.line((*status).into(), &format!("{names}{text}"));
                continue;
            }
            screen.line((*status).into(), &format!("{names}{head} (as it differs)"));
            let whole_lines = |text: &str| text.lines().flat_map(|line| [line, "\n"]).collect::<String>();
            let (usual, own) = (whole_lines(split(&groups[0].0.2).1), whole_lines(body));
            for (tone, line) in crate::diff_hunks(&usual, &own, self.brief.style.diff_context) {
                screen.line(tone, line.trim_end_matches('\n'));
            }
        }
    }
}

/// The line with the status, and the output.
fn split(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

impl Sink for FoldedBrief {
    fn emit(&mut self, event: &Event<'_>) {
        match *event {
            Event::Finished(outcome) => self.add(outcome),
            Event::TaskEnded(_) | Event::Recap(_) => self.show(),
            _ => self.brief.emit(event),
        }
    }
}
