//! `callsheet check`: what can be established about a playbook with no connection.

use callsheet_analysis::check::{Finding, Level, check};
use callsheet_engine::Options;
use callsheet_output::{Tone, explain};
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

pub fn run(flags: &Flags) -> Exit {
    flags.running.within_setup(|setup| run_with(setup, flags))
}

fn run_with(setup: &Setup, flags: &Flags) -> Exit {
    let options = Options::offline(flags.run_lookups);
    let engine = run::engine(setup, &flags.running, options, Vec::new(), false)?;
    let findings = check(&engine, &flags.playbook);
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
