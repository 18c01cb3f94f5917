//! What an undo will do or has done, folded by node set.

use callsheet_output::{Tone, node_set, text_diff};
use callsheet_protocol::undo::Verdict;
use callsheet_undo::{Finding, Log, Outcome};
use indexmap::IndexMap;
use serde_json::json;

use crate::failure;
use crate::setup::Setup;

const INCOMPLETE: u8 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Section {
    Pending,
    Restored,
    ChangedSince,
    Believed,
    Impossible,
    Unreachable,
}

const SECTIONS: [(Section, &str, &str, Tone); 6] = [
    (Section::Pending, "pending", "To do:", Tone::Changed),
    (Section::Restored, "restored", "Done:", Tone::Ok),
    (
        Section::ChangedSince,
        "changed_since",
        "Changed since the run, and left alone unless you add --force:",
        Tone::Warn,
    ),
    (Section::Believed, "believed", "Reported no change, so whatever they did stays:", Tone::Warn),
    (Section::Impossible, "cannot_undo", "Can't undo:", Tone::Error),
    (Section::Unreachable, "unreachable", "Unreachable:", Tone::Unreachable),
];

type Rows = IndexMap<(Section, String, Option<(String, String)>), Vec<String>>;

pub struct Summary<'a> {
    setup: &'a Setup,
    id: String,
    playbooks: Vec<String>,
    /// What the log alone says can't be undone.
    known: Rows,
    /// The hosts that `--limit` leaves out.
    left_out: Vec<String>,
    force: bool,
}

fn add(rows: &mut Rows, key: (Section, String, Option<(String, String)>), host: &str) {
    rows.entry(key).or_default().extend(Some(host.to_owned()).filter(|host| !host.is_empty()));
}

impl<'a> Summary<'a> {
    pub fn of_run(setup: &'a Setup, log: &Log, is_chosen: impl Fn(&str) -> bool, force: bool) -> Self {
        let mut known = Rows::new();
        let believed = log.believed().map(|task| (Section::Believed, task));
        let tasks = log.irreversible().map(|task| (Section::Impossible, task)).chain(believed);
        for (section, task) in tasks.filter(|(_, task)| is_chosen(&task.host)) {
            let text = match task.place.as_str() {
                "" => format!("{}: {}", task.task, task.kind),
                place => format!("\"{}\" ({}): {}", task.task, crate::output::relative(place), task.kind),
            };
            add(&mut known, (section, text, None), &task.host);
        }
        if log.may_lack_entries() {
            let text = "the controller went down during the run, so its last changes may be missing here";
            add(&mut known, (Section::Impossible, text.into(), None), "");
        }
        let left_out = log.hosts().into_iter().filter(|host| !is_chosen(host)).map(str::to_owned).collect();
        Self { setup, id: log.id.clone(), playbooks: log.header.playbooks.clone(), known, left_out, force }
    }

    fn rows(&self, findings: &[Finding], has_run: bool) -> Rows {
        let mut rows = Rows::new();
        for Finding { host, outcome } in findings {
            let key = match outcome {
                Outcome::Unreachable(why) => (Section::Unreachable, why.clone(), None),
                Outcome::Failed(why) => (Section::Impossible, why.clone(), None),
                Outcome::Item(item) => {
                    let (step, diff) = (format!("{} {}", item.verb, item.name), item.diff.clone());
                    match &item.verdict {
                        Verdict::Unchanged => continue,
                        Verdict::Pending => (Section::Pending, step, diff),
                        Verdict::Restored => (Section::Restored, step, None),
                        Verdict::ChangedSince if self.force && !has_run => {
                            (Section::Pending, format!("{step}, which has changed since the run"), diff)
                        }
                        Verdict::ChangedSince => (Section::ChangedSince, item.name.clone(), diff),
                        Verdict::Failed(why) => (Section::Impossible, format!("{}: {why}", item.name), None),
                    }
                }
            };
            add(&mut rows, key, host);
        }
        rows.extend(self.known.clone());
        rows.values_mut().for_each(|hosts| {
            hosts.sort();
            hosts.dedup();
        });
        rows
    }

    pub fn has_work(&self, findings: &[Finding]) -> bool {
        self.rows(findings, false).keys().any(|(section, ..)| *section == Section::Pending)
    }

    fn line(&self, tone: Tone, text: &str) {
        self.setup.notices.screen.line(tone, &self.setup.masked(&text.into()).to_text());
    }

    fn show(&self, rows: &Rows, skipped: Option<Section>) {
        for (section, _, title, tone) in SECTIONS.into_iter().filter(|(section, ..)| Some(*section) != skipped) {
            let own: Vec<_> = rows.iter().filter(|((of, ..), _)| *of == section).collect();
            own.first().inspect(|_| self.line(Tone::Plain, title));
            for ((_, text, diff), hosts) in own {
                self.line(
                    tone,
                    &format!("  {}  {text}", if hosts.is_empty() { "all hosts".into() } else { node_set(hosts) }),
                );
                for (tone, line) in
                    diff.iter().flat_map(|(now, before)| text_diff(("now", now), ("before the run", before)))
                {
                    line.lines()
                        .filter(|line| !line.is_empty())
                        .for_each(|line| self.line(tone, &format!("      {line}")));
                }
            }
        }
    }

    pub fn show_plan(&self, findings: &[Finding]) {
        let playbooks: Vec<_> = self.playbooks.iter().map(|path| crate::output::relative(path)).collect();
        self.line(Tone::Plain, &format!("Run {} of {}", self.id, playbooks.join(" ")));
        self.show(&self.rows(findings, false), None);
    }

    /// Gives the exit code.
    pub fn conclude(&self, findings: &[Finding], has_run: bool, as_json: bool) -> u8 {
        let rows = self.rows(findings, has_run);
        let count =
            |wanted| rows.iter().filter(|((of, ..), _)| *of == wanted).map(|(_, it)| it.len().max(1)).sum::<usize>();
        let is_whole = count(Section::ChangedSince) + count(Section::Impossible) + count(Section::Unreachable) == 0;
        if as_json {
            let mut document =
                json!({"run": self.id, "check": !has_run, "complete": is_whole, "left_out": self.left_out});
            for (section, key, ..) in SECTIONS {
                let own = rows.iter().filter(|((of, ..), _)| *of == section);
                document[key] = own.map(|((_, text, _), hosts)| json!({"hosts": hosts, "what": text})).collect();
            }
            self.line(Tone::Plain, &format!("{document:#}"));
        } else {
            if has_run {
                self.show(&rows, Some(Section::Restored))
            } else {
                self.show_plan(findings)
            }
            let steps = count(if has_run { Section::Restored } else { Section::Pending });
            let scope = if self.left_out.is_empty() {
                String::new()
            } else {
                format!(", except on {}", node_set(&self.left_out))
            };
            let (tone, verdict) = match (is_whole, has_run) {
                (true, _) if steps == 0 => (Tone::Ok, format!("has left nothing to undo{scope}")),
                (true, true) => (Tone::Ok, format!("is undone{scope}")),
                (true, false) => (Tone::Ok, format!("can be undone{scope}")),
                (false, true) => (Tone::Error, "is NOT wholly undone".into()),
                (false, false) => (Tone::Error, "can NOT be wholly undone".into()),
            };
            self.line(
                tone,
                &format!("Run {} {verdict}. Steps {}: {steps}", self.id, if has_run { "taken" } else { "to take" }),
            );
        }
        match is_whole {
            true => 0,
            false if count(Section::Unreachable) > 0 => failure::UNREACHABLE,
            false => INCOMPLETE,
        }
    }
}
