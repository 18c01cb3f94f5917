//! `--syntax-check` and the `--list-*` flags.

use std::collections::BTreeSet;

use callsheet_engine::Engine;
use callsheet_output::{Screen, Tone};
use callsheet_playbook::Playbook;
use callsheet_value::Value;

use crate::failure::Failure;
use crate::playbook::Flags;

pub fn show(engine: &Engine, screen: &Screen, flags: &Flags, name: &str, playbook: &Playbook) -> Result<(), Failure> {
    let say = |text: String| screen.line(Tone::Plain, &text);
    let chosen = playbook.plays.iter().map(|play| engine.play_hosts(play)).collect::<Result<Vec<_>, _>>()?;
    say(format!("\nplaybook: {name}"));
    if flags.syntax_check {
        return Ok(());
    }
    for (index, (play, (patterns, hosts))) in playbook.plays.iter().zip(chosen).enumerate() {
        let listing = engine.listing(play)?;
        let title = engine.play_name(play)?.unwrap_or_else(|| patterns.join(","));
        say(format!("\n  play #{} ({}): {title}\tTAGS: [{}]", index + 1, patterns.join(","), listing.tags.join(",")));
        if flags.running.list_hosts {
            say(format!("    pattern: {}\n    hosts ({}):", Value::list(patterns).repr(), hosts.len()));
            hosts.iter().for_each(|host| say(format!("      {host}")));
        }
        if flags.list_tasks {
            say("    tasks:".into());
            for (task, tags) in &listing.tasks {
                let title = if task.name.is_some() { task.titled(task.own_title()) } else { task.action.to_string() };
                say(format!("      {title}\tTAGS: [{}]", tags.join(", ")));
            }
        }
        if flags.list_tags {
            let all: BTreeSet<_> = listing.tasks.iter().flat_map(|(_, tags)| tags).map(String::as_str).collect();
            say(format!("      TASK TAGS: [{}]", Vec::from_iter(all).join(", ")));
        }
    }
    Ok(())
}
