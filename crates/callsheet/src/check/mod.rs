//! `callsheet check`: what can be established about a playbook with no connection.

mod conditions;
mod sources;
mod survey;
mod tasks;
mod variables;

use std::collections::BTreeSet;

use callsheet_engine::Options;
use callsheet_report::{Tone, explain};
use callsheet_source::Diagnostic;
use callsheet_value::{Value, dict, json};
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
    #[command(flatten)]
    running: Running,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    /// It fails whenever it is reached.
    Error,
    /// It fails unless something that we cannot see provides for it.
    Warning,
    /// It works here, and would break or change type in the other dialect.
    Dialect,
    Python,
}

impl Level {
    fn name(self) -> &'static str {
        ["error", "warning", "dialect", "python"][self as usize]
    }
}

type Findings = Vec<(Level, Diagnostic)>;

pub fn run(flags: &Flags) -> Exit {
    flags.running.within_setup(|setup| run_with(setup, flags))
}

fn run_with(setup: &Setup, flags: &Flags) -> Exit {
    let options = Options::offline(flags.run_lookups);
    let engine = run::engine(setup, &flags.running, options, Vec::new(), false)?;
    let mut findings = Findings::new();
    for name in &flags.playbook {
        match engine.loading().playbook(name) {
            Ok(playbook) => {
                let survey = survey::Survey::of(&engine, &playbook, &mut findings);
                tasks::check(&engine, &survey, &mut findings);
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
    // A role that is used twice is met twice.
    let mut seen = BTreeSet::new();
    findings
        .retain(|(level, found)| seen.insert((found.message.clone(), found.span.filter(|_| *level != Level::Python))));
    findings.sort_by_key(|(level, _)| *level);
    let count = |wanted| findings.iter().filter(|(level, _)| *level == wanted).count();
    let text = if flags.json {
        let fields = |(level, found): &(Level, Diagnostic)| {
            dict! { "level" => level.name(), "message" => found.message.as_str(), "place" => found.span.map(|span| span.to_string()), "hint" => found.hint.as_deref() }
        };
        json::dump(&Value::list(findings.iter().map(fields)), &json::Options { indent: Some(2), ..Default::default() })
    } else {
        let all: String = findings.iter().map(|(level, found)| explain(level.name(), found) + "\n").collect();
        let counts = [Level::Error, Level::Warning, Level::Dialect, Level::Python]
            .map(|level| format!("{} {}", level.name(), count(level)));
        all + &counts.join(", ")
    };
    setup.notices.screen.line(Tone::Plain, &setup.masked(&text.into()).to_text());
    Ok(if count(Level::Error) > 0 { failure::INVALID } else { 0 })
}
