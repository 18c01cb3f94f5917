//! `callsheet explain`: a variable's value, where it was defined, and what it was computed from.

use std::collections::BTreeMap;

use callsheet_engine::{Engine, Options, VariableContext};
use callsheet_output::{Tone, node_set};
use callsheet_playbook::Playbook;
use callsheet_search::absolute;
use callsheet_source::Diagnostic;
use callsheet_value::{Dict, Value, dict, json};
use clap::Args;

use crate::explanation::{fields, masked, outcome, shown};
use crate::failure::{Exit, Failure};
use crate::flags::Running;
use crate::setup::Setup;
use crate::{playbook, run};

#[derive(Args)]
pub struct Flags {
    /// A host and a variable; or a variable alone, for its distinct values on all hosts
    #[arg(required = true, num_args = 1..=2, value_name = "[HOST] VARIABLE")]
    subject: Vec<String>,
    /// As a play of this playbook sees it
    #[arg(long, value_name = "FILE")]
    playbook: Option<String>,
    /// Which play, by name or number; by default the first that has the host
    #[arg(long, requires = "playbook")]
    play: Option<String>,
    /// As this role of the play sees it
    #[arg(long, requires = "playbook")]
    role: Option<String>,
    /// Let lookups run commands and Python plugins, use the network and write files
    #[arg(long)]
    run_lookups: bool,
    /// Answer in JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: Running,
}

pub fn run(flags: &Flags) -> Exit {
    flags.running.within_setup(|setup| run_with(setup, flags))
}

fn run_with(setup: &Setup, flags: &Flags) -> Exit {
    let options = Options::offline(flags.run_lookups);
    let engine = run::engine(setup, &flags.running, options, vec![Box::new(setup.notices.clone())], false)?;
    let playbook = match &flags.playbook {
        Some(name) => playbook::load(&engine, name)?,
        None => Playbook {
            path: "explain".into(),
            plays: vec![engine.loading().lone_play(&dict! { "hosts" => "all:localhost" }, &absolute("."))?],
        },
    };
    let (host, name) =
        (flags.subject.first().filter(|_| flags.subject.len() > 1), &flags.subject[flags.subject.len() - 1]);
    let (context, hosts) = variable_context(&engine, &playbook, flags, host)?;
    let is_defined =
        host.map_or(&hosts[..], std::slice::from_ref).iter().any(|host| engine.defines(&context, host, name));
    let answer: Value = match host {
        Some(host) => fields(&engine.explain(&context, host, name, true)?).into(),
        None => {
            let mut by_value: BTreeMap<String, (Dict, Vec<&str>)> = BTreeMap::new();
            for host in hosts.iter().filter(|host| {
                flags.playbook.is_some() || hosts.len() == 1 || *host != "localhost" || is_listed(&engine)
            }) {
                let outcome = outcome(&engine.explain(&context, host, name, false)?);
                by_value.entry(Value::from(outcome.clone()).repr()).or_insert((outcome, Vec::new())).1.push(host);
            }
            let mut groups: Vec<_> = by_value.into_values().collect();
            groups.sort_by_key(|(_, hosts)| std::cmp::Reverse(hosts.len()));
            Value::list(groups.iter().map(|(outcome, hosts)| {
                dict! { "hosts" => node_set(hosts), "count" => hosts.len() }.merged(outcome, false)
            }))
        }
    };
    let answer = masked(&answer, setup.loader.keyring());
    let text = if flags.json {
        json::dump(&answer, &json::Options { indent: Some(2), ..Default::default() })
    } else {
        shown(&answer)
    };
    setup.notices.screen.line(Tone::Plain, &text);
    if flags.playbook.is_none() && !flags.json && !is_defined {
        setup
            .notices
            .screen
            .line(Tone::Plain, "hint: if a play or a role defines it, name the playbook with --playbook");
    }
    Ok(0)
}

fn is_listed(engine: &Engine) -> bool {
    engine.inventory().host_names().iter().any(|name| name.as_str() == Some("localhost"))
}

fn variable_context(
    engine: &Engine,
    playbook: &Playbook,
    flags: &Flags,
    host: Option<&String>,
) -> Result<(VariableContext, Vec<String>), Failure> {
    for (index, play) in playbook.plays.iter().enumerate() {
        let hosts: Vec<_> = engine.play_hosts(play)?.1.iter().map(ToString::to_string).collect();
        let is_meant = match &flags.play {
            Some(wanted) => *wanted == (index + 1).to_string() || engine.play_name(play)?.as_ref() == Some(wanted),
            None => host.is_none_or(|host| hosts.contains(host)),
        };
        if let (true, Some(context)) = (is_meant, engine.variable_context(play, flags.role.as_deref())?) {
            return Ok((context, hosts));
        }
    }
    let names = engine.inventory().host_names();
    let error = match (host, &flags.playbook) {
        (Some(host), None) => {
            Diagnostic::new(format!("there is no host `{host}`")).suggest(host, names.iter().filter_map(Value::as_str))
        }
        _ => Diagnostic::new("no play has that host, name and role")
            .hint("see them with `callsheet playbook --list-hosts --list-tasks`"),
    };
    Err(error.into())
}
