//! `callsheet explain`: a variable's value, where it was defined, and what it was computed from.

use std::collections::BTreeMap;

use callsheet_engine::{Engine, Explanation, Options, Standpoint};
use callsheet_playbook::Playbook;
use callsheet_report::{Secrets, Tone, node_set};
use callsheet_search::absolute;
use callsheet_source::{Diagnostic, Span};
use callsheet_value::{Dict, Value, dict, json};
use clap::Args;

use crate::failure::{Exit, Failure};
use crate::flags::Running;
use crate::setup::Setup;
use crate::{playbook, run};

/// Longer values are cut in the tree; `--json` has them whole.
const WIDEST: usize = 100;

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
    let (standpoint, hosts) = standpoint(&engine, &playbook, flags, host)?;
    let answer: Value = match host {
        Some(host) => fields(&engine.explain(&standpoint, host, name, true)?).into(),
        None => {
            let mut by_value: BTreeMap<String, (Dict, Vec<&str>)> = BTreeMap::new();
            for host in hosts.iter().filter(|host| {
                flags.playbook.is_some() || hosts.len() == 1 || *host != "localhost" || is_listed(&engine)
            }) {
                let outcome = outcome(&engine.explain(&standpoint, host, name, false)?);
                by_value.entry(Value::from(outcome.clone()).repr()).or_insert((outcome, Vec::new())).1.push(host);
            }
            let mut groups: Vec<_> = by_value.into_values().collect();
            groups.sort_by_key(|(_, hosts)| std::cmp::Reverse(hosts.len()));
            Value::list(groups.iter().map(|(outcome, hosts)| {
                dict! { "hosts" => node_set(hosts), "count" => hosts.len() }.merged(outcome, false)
            }))
        }
    };
    let answer = setup.masked(&without_short_secrets(&answer, &Secrets::new(setup.loader.keyring().clone())));
    let text = if flags.json {
        json::dump(&answer, &json::Options { indent: Some(2), ..Default::default() })
    } else {
        shown(&answer)
    };
    setup.notices.screen.line(Tone::Plain, &text);
    Ok(0)
}

/// A short secret is looked for in values alone: in a name or a path it is more likely an ordinary word.
fn without_short_secrets(answer: &Value, secrets: &Secrets) -> Value {
    let field = |(key, member): (&Value, &Value)| match key.as_str() {
        Some("value" | "written" | "error" | "dead_ends") => (key.clone(), secrets.masked_value(member)),
        _ => (key.clone(), without_short_secrets(member, secrets)),
    };
    match answer {
        Value::Dict(fields) => fields.iter().map(field).collect::<Dict>().into(),
        Value::List(items) => Value::list(items.iter().map(|item| without_short_secrets(item, secrets))),
        other => other.clone(),
    }
}

fn is_listed(engine: &Engine) -> bool {
    engine.inventory().host_names().iter().any(|name| name.as_str() == Some("localhost"))
}

fn standpoint(
    engine: &Engine,
    playbook: &Playbook,
    flags: &Flags,
    host: Option<&String>,
) -> Result<(Standpoint, Vec<String>), Failure> {
    for (index, play) in playbook.plays.iter().enumerate() {
        let hosts: Vec<_> = engine.play_hosts(play)?.1.iter().map(ToString::to_string).collect();
        let is_meant = match &flags.play {
            Some(wanted) => *wanted == (index + 1).to_string() || engine.play_name(play)?.as_ref() == Some(wanted),
            None => host.is_none_or(|host| hosts.contains(host)),
        };
        if let (true, Some(standpoint)) = (is_meant, engine.standpoint(play, flags.role.as_deref())?) {
            return Ok((standpoint, hosts));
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

fn outcome(explanation: &Explanation) -> Dict {
    match &explanation.value {
        Ok(value) => dict! { "value" => value, "type" => value.type_name() },
        Err(error) => dict! { "error" => error.as_str() },
    }
}

fn fields(explanation: &Explanation) -> Dict {
    let definition = |(span, value): &(Option<Span>, Value)| dict! { "place" => span.map(|span| span.to_string()), "written" => value };
    let mut fields = dict! { "name" => explanation.name.as_str() }.merged(&outcome(explanation), false);
    fields.insert("definitions", Value::list(explanation.definitions.iter().map(definition)));
    fields.insert("dead_ends", Value::list(explanation.dead_ends.iter().map(String::as_str)));
    fields.insert("reads", Value::list(explanation.reads.iter().map(self::fields)));
    fields
}

fn brief(value: &Value) -> String {
    let text = value.repr();
    text.char_indices().nth(WIDEST).map_or(text.clone(), |(cut, _)| format!("{} ...", &text[..cut]))
}

fn member<'a>(fields: &'a Value, key: &str) -> &'a Value {
    fields.as_dict().and_then(|fields| fields.get(key)).unwrap_or(&Value::None)
}

fn verdict(fields: &Value) -> String {
    match member(fields, "error") {
        Value::None => format!("= {}  ({})", brief(member(fields, "value")), member(fields, "type")),
        error => format!("fails: {error}"),
    }
}

fn shown(answer: &Value) -> String {
    let Some(groups) = answer.as_list() else { return tree(answer, "", true) };
    groups
        .iter()
        .map(|group| format!("{} ({}) {}\n", member(group, "hosts"), member(group, "count"), verdict(group)))
        .collect()
}

fn tree(fields: &Value, indent: &str, is_root: bool) -> String {
    let list = |key| member(fields, key).as_list().unwrap_or_default();
    let mut text = format!("{} {}\n", member(fields, "name"), verdict(fields));
    for (rank, definition) in list("definitions").iter().enumerate().take(if is_root { usize::MAX } else { 1 }) {
        let (place, written) = (member(definition, "place"), member(definition, "written"));
        let place = if place.is_none() { "the run itself".into() } else { place.to_text() };
        let as_written = if rank == 0 && written == member(fields, "value") {
            String::new()
        } else {
            format!(": {}", brief(written))
        };
        text += &format!("{indent}  {} {place}{as_written}\n", if rank == 0 { "from" } else { "over" });
    }
    text.extend(list("dead_ends").iter().map(|dead_end| format!("{indent}  ! {dead_end}\n")));
    text.extend(
        list("reads").iter().map(|read| format!("{indent}  - {}", tree(read, &format!("{indent}    "), false))),
    );
    text
}
