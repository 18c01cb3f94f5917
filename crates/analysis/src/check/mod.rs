//! Faults that can be established in a playbook with no connection.

mod conditions;
mod sources;
mod survey;
mod tasks;
mod unread;
mod values;
mod variables;

use std::collections::{BTreeMap, HashMap};

use callsheet_engine::Engine;
use callsheet_source::{Diagnostic, Span};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// It fails whenever it is reached.
    Error,
    /// It fails unless something that we cannot see provides for it.
    Warning,
    /// It works here, and would break or change type in the other dialect.
    Dialect,
    Python,
}

impl Level {
    pub const ALL: [Self; 4] = [Self::Error, Self::Warning, Self::Dialect, Self::Python];

    pub fn name(self) -> &'static str {
        ["error", "warning", "dialect", "python"][self as usize]
    }
}

type Findings = Vec<(Level, Diagnostic)>;

/// One message, and everywhere that it applies. The diagnostic is that of the first place.
pub struct Finding {
    pub level: Level,
    pub diagnostic: Diagnostic,
    pub places: Vec<Span>,
}

fn merged(findings: Findings) -> Vec<Finding> {
    let mut merged: BTreeMap<(Level, usize), Finding> = BTreeMap::new();
    let mut order = HashMap::new();
    for (level, diagnostic) in findings {
        let (next, span) = (order.len(), diagnostic.span);
        let position = *order.entry(diagnostic.message.clone()).or_insert(next);
        let finding = merged.entry((level, position)).or_insert(Finding { level, diagnostic, places: Vec::new() });
        // A role that is used twice is met twice.
        let is_known = |span: &Span| finding.places.iter().any(|known| known.to_string() == span.to_string());
        let new = span.filter(|span| !is_known(span));
        finding.places.extend(new);
    }
    merged.into_values().collect()
}

/// Each finding once, the gravest first.
pub fn check(engine: &Engine, playbooks: &[String]) -> Vec<Finding> {
    let mut findings = Findings::new();
    for name in playbooks {
        let mut loading = engine.loading();
        loading.unknown_modules = Some(Vec::new());
        let loaded = loading.playbook(name);
        findings.extend(loading.unknown_modules.into_iter().flatten().map(|unknown| (Level::Error, unknown)));
        match loaded {
            Ok(playbook) => {
                let survey = survey::Survey::of(engine, &playbook, &mut findings);
                let read = tasks::check(engine, &survey, &mut findings);
                unread::check(engine, &playbook, &survey, &read, &mut findings);
                survey.tasks.iter().for_each(|task| values::check(task, &mut findings));
                survey.tasks.iter().for_each(|task| sources::check(engine, task, &mut findings));
                variables::check(engine, &playbook, &survey, &mut findings);
            }
            Err(error) => findings.push((Level::Error, error.diagnostic)),
        }
    }
    findings.extend(
        [engine.project.catalog.take_warnings(), engine.project.loader.take_warnings()]
            .concat()
            .into_iter()
            .map(|warning| (Level::Warning, warning)),
    );
    merged(findings)
}
