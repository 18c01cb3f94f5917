//! `callsheet check`: what can be established about a playbook with no connection.

mod conditions;
mod sources;
mod survey;
mod tasks;
mod unread;
mod values;
mod variables;

use std::collections::{BTreeMap, HashMap};

use callsheet_engine::Options;
use callsheet_report::{Tone, explain};
use callsheet_source::{Diagnostic, Span};
use callsheet_value::{Dict, Value, dict, json};
use clap::Args;

use crate::failure::{self, Exit};
use crate::flags::Running;
use crate::run;
use crate::setup::Setup;

#[derive(Args)]
pub struct Flags {
    #[arg(required = true)]
    playbook: Vec<String>,
    /// Let lookups run commands and Python plugins, use the network and write files
    #[arg(long)]
    run_lookups: bool,
    /// Answer in JSON
    #[arg(long)]
    json: bool,
    /// Answer in SARIF 2.1.0, for code scanning
    #[arg(long, conflicts_with = "json")]
    sarif: bool,
    #[command(flatten)]
    running: Running,
}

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

pub fn run(flags: &Flags) -> Exit {
    flags.running.within_setup(|setup| run_with(setup, flags))
}

fn run_with(setup: &Setup, flags: &Flags) -> Exit {
    let options = Options::offline(flags.run_lookups);
    let engine = run::engine(setup, &flags.running, options, Vec::new(), false)?;
    let mut findings = Findings::new();
    for name in &flags.playbook {
        let mut loading = engine.loading();
        loading.unknown_modules = Some(Vec::new());
        let loaded = loading.playbook(name);
        findings.extend(loading.unknown_modules.into_iter().flatten().map(|unknown| (Level::Error, unknown)));
        match loaded {
            Ok(playbook) => {
                let survey = survey::Survey::of(&engine, &playbook, &mut findings);
                let read = tasks::check(&engine, &survey, &mut findings);
                unread::check(&engine, &playbook, &survey, &read, &mut findings);
                survey.tasks.iter().for_each(|task| values::check(task, &mut findings));
                survey.tasks.iter().for_each(|task| sources::check(&engine, task, &mut findings));
                variables::check(&engine, &playbook, &survey, &mut findings);
            }
            Err(error) => findings.push((Level::Error, error.diagnostic)),
        }
    }
    findings.extend(
        [setup.catalog.take_warnings(), setup.loader.take_warnings()]
            .concat()
            .into_iter()
            .map(|warning| (Level::Warning, warning)),
    );
    let findings = merged(findings);
    let count = |wanted| findings.iter().filter(|finding| finding.level == wanted).count();
    let as_json = |value: Value| json::dump(&value, &json::Options { indent: Some(2), ..Default::default() });
    let text = if flags.sarif {
        as_json(crate::sarif::log(&findings))
    } else if flags.json {
        as_json(Value::list(findings.iter().map(fields)))
    } else {
        let counts = Level::ALL.map(|level| format!("{} {}", level.name(), count(level)));
        findings.iter().map(shown).collect::<String>() + &counts.join(", ")
    };
    setup.notices.screen.line(Tone::Plain, &setup.masked(&text.into()).to_text());
    Ok(if count(Level::Error) > 0 { failure::INVALID } else { 0 })
}

fn fields(Finding { level, diagnostic, places }: &Finding) -> Dict {
    dict! {
        "level" => level.name(),
        "message" => diagnostic.message.as_str(),
        "place" => diagnostic.span.map(|span| span.to_string()),
        "hint" => diagnostic.hint.as_deref(),
        "count" => places.len().max(1),
        "places" => Value::list(places.iter().map(ToString::to_string)),
    }
}

fn shown(Finding { level, diagnostic, places }: &Finding) -> String {
    let mut diagnostic = diagnostic.clone();
    if places.len() > 1 {
        let others: Vec<_> = places[1..].iter().take(3).map(ToString::to_string).collect();
        let more = if places.len() > 4 { ", ..." } else { "" };
        diagnostic = diagnostic.note(format!("in {} places; also at {}{more}", places.len(), others.join(", ")));
    }
    explain(level.name(), &diagnostic) + "\n"
}
