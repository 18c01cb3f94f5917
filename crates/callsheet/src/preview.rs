//! `callsheet preview`: what differs for each host between two revisions or two inventories, with no connection.

use std::path::Path;
use std::sync::Arc;

use callsheet_analysis::preview::{Checkout, Comparison, Kind, Listener, Rendering, compare};
use callsheet_config::{Config, Environment, keys};
use callsheet_engine::Options;
use callsheet_output::{Secrets, Tone, node_set};
use callsheet_playbook::Playbook;
use callsheet_search::absolute;
use callsheet_source::{Diagnostic, reason};
use callsheet_value::dict;
use clap::Args;
use serde_json::json;
use tempfile::TempDir;

use crate::failure::{Exit, Failure};
use crate::flags::{Running, Tags};
use crate::setup::Setup;
use crate::{playbook, run};

#[derive(Args)]
pub struct Flags {
    #[arg(required = true)]
    playbook: Vec<String>,
    /// The git revision before; HEAD unless --from-inventory is given
    #[arg(long, value_name = "REVISION")]
    from: Option<String>,
    /// The git revision after; by default the files as they are
    #[arg(long, value_name = "REVISION")]
    to: Option<String>,
    /// The inventory before, where -i is the one after
    #[arg(long, value_name = "INVENTORY")]
    from_inventory: Vec<String>,
    #[command(flatten)]
    tags: Tags,
    /// Log in and gather facts first, in place of the cached ones
    #[arg(long)]
    gather_facts: bool,
    /// Let lookups run commands, use the network and write files
    #[arg(long)]
    run_lookups: bool,
    /// Answer in JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: Running,
}

pub fn run(flags: &Flags) -> Exit {
    flags.running.within_setup(|setup| {
        let gathered = flags.gather_facts.then(|| gather_facts(setup, &flags.running)).transpose()?;
        let with_facts = gathered.as_ref().map_or(setup, |(setup, _)| setup);
        let secrets = Arc::new(Secrets::new(setup.loader.keyring().clone()));
        let from = flags.from.as_deref().or((flags.from_inventory.is_empty()).then_some("HEAD"));
        let inventory = &flags.running.hosts.inventory;
        let earlier = if flags.from_inventory.is_empty() { inventory } else { &flags.from_inventory };
        let before = side(with_facts, flags, from, earlier, &secrets)?;
        let after = side(with_facts, flags, flags.to.as_deref(), inventory, &secrets)?;
        let comparison = compare(&before, &after, &secrets);
        if flags.json {
            setup.notices.screen.line(Tone::Plain, &format!("{:#}", fields(&comparison)));
        } else {
            show(setup, &comparison);
        }
        Ok(0)
    })
}

/// Gives settings whose fact cache is a temporary one, with the facts in it. The project's own is left alone.
fn gather_facts(here: &Setup, running: &Running) -> Result<(Setup, TempDir), Failure> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let cache = tempfile::Builder::new().prefix("callsheet-facts-").permissions(private).tempdir();
    let cache = cache.map_err(|error| Diagnostic::new(format!("cannot keep the facts: {}", reason(&error))))?;
    let mut config = run::config(running)?;
    config.set(keys::CACHE_PLUGIN, "jsonfile");
    config.set(keys::jsonfile::URI, callsheet_bytes::from_os(cache.path()));
    let setup = here.with_config(config)?;
    let engine = run::engine(&setup, running, Options::default(), vec![Box::new(here.notices.clone())], true)?;
    let play = engine.loading().lone_play(&dict! { "hosts" => "all", "gather_facts" => true }, &absolute("."))?;
    let ran = engine.run(&Playbook { path: "preview".into(), plays: vec![play] });
    engine.link.close();
    ran?;
    Ok((setup, cache))
}

fn enter(dir: &Path) -> Result<(), Diagnostic> {
    std::env::set_current_dir(dir)
        .map_err(|error| Diagnostic::new(format!("cannot enter {}: {}", dir.display(), reason(&error))))
}

fn side(
    here: &Setup,
    flags: &Flags,
    revision: Option<&str>,
    inventory: &[String],
    secrets: &Arc<Secrets>,
) -> Result<Rendering, Failure> {
    let checkout = revision.map(Checkout::of).transpose()?;
    let moved = |given: &String| checkout.as_ref().map_or(given.clone(), |checkout| checkout.inward(given));
    let mut environment: Environment = here.config.environment().clone();
    let home = environment.directory.clone();
    if let Some(checkout) = &checkout {
        environment.directory.clone_from(&checkout.directory);
        environment
            .variables
            .iter_mut()
            .filter(|(name, _)| name.starts_with("ANSIBLE_"))
            .for_each(|(_, value)| *value = moved(value));
    }
    let mut running = Running::default();
    running.hosts.inventory = inventory.iter().map(moved).collect();
    running.hosts.extra_vars = flags.running.hosts.extra_vars.iter().map(moved).collect();
    running.hosts.limit.clone_from(&flags.running.hosts.limit);
    // Names on the command line are relative to the current directory.
    enter(&environment.directory)?;
    let render = || {
        let mut config = Config::read(environment)?;
        // Both sides see the facts of today, and behave as one version of Ansible.
        config.set(keys::CALLSHEET_DIALECT, here.dialect.name());
        for name in [
            keys::CACHE_PLUGIN.untyped(),
            keys::jsonfile::URI.untyped(),
            keys::jsonfile::PREFIX.untyped(),
            keys::jsonfile::TIMEOUT.untyped(),
        ] {
            config.set(name, here.config.value(name));
        }
        let playbooks: Vec<_> = flags.playbook.iter().map(moved).collect();
        let setup = here.with_config(config)?;
        let options = Options {
            tags: flags.tags.wanted(&setup.config),
            skip_tags: flags.tags.skipped(&setup.config),
            ..Options::offline(flags.run_lookups)
        };
        for path in playbooks.iter().map(absolute) {
            path.parent().inspect(|directory| setup.catalog.add_playbook_dir(directory));
        }
        let listener = Listener::new(secrets.clone());
        let engine = run::engine(&setup, &running, options, vec![Box::new(listener.clone())], false)?;
        let playbooks = playbooks.iter().map(|name| playbook::load(&engine, name)).collect::<Result<Vec<_>, _>>()?;
        Ok(Rendering::of(&engine, &playbooks, &listener)?)
    };
    let rendering = render();
    enter(&home)?;
    let mut rendering = rendering.map_err(|Failure { code, diagnostic }| {
        Failure::new(
            code,
            revision.into_iter().fold(diagnostic, |it, revision| it.note(format!("in the revision {revision}"))),
        )
    })?;
    if let Some(checkout) = &checkout {
        rendering.root = Some(checkout.root());
        rendering
            .remarks
            .extend(checkout.submodules.iter().map(|path| format!("the submodule {path} is taken as it is now")));
    }
    Ok(rendering)
}

fn fields(comparison: &Comparison) -> serde_json::Value {
    let differences = comparison.differences.iter().map(|((subject, change, diff), hosts)| {
        json!({
            "kind": subject.kind.name(), "name": subject.name, "change": change.name(), "hosts": node_set(hosts),
            "count": hosts.len(), "diff": diff,
        })
    });
    let unknown = comparison.unknown.iter().map(|((what, side), hosts)| {
        json!({ "message": what, "side": side, "hosts": node_set(hosts), "count": hosts.len() })
    });
    json!({
        "hosts": comparison.hosts, "differing_hosts": comparison.differing, "added_hosts": node_set(&comparison.added),
        "removed_hosts": node_set(&comparison.removed), "differences": differences.collect::<Vec<_>>(),
        "unknown": unknown.collect::<Vec<_>>(),
    })
}

fn show(setup: &Setup, comparison: &Comparison) {
    let screen = &setup.notices.screen;
    for (hosts, change, tone) in
        [(&comparison.added, "added", Tone::DiffAdd), (&comparison.removed, "removed", Tone::DiffRemove)]
    {
        if !hosts.is_empty() {
            screen.line(tone, &format!("hosts {change}: {} ({})", node_set(hosts), hosts.len()));
        }
    }
    let mut last = None;
    for ((subject, change, diff), hosts) in &comparison.differences {
        if last.replace(subject) != Some(subject) {
            let name = if subject.kind == Kind::Task { format!("\"{}\"", subject.name) } else { subject.name.clone() };
            screen.line(Tone::Plain, &format!("{} {name}", subject.kind.name()));
        }
        screen.line(Tone::Changed, &format!("  {} {} ({})", node_set(hosts), change.name(), hosts.len()));
        for line in diff.lines() {
            let tone =
                [('+', Tone::DiffAdd), ('-', Tone::DiffRemove)].into_iter().find(|(sign, _)| line.starts_with(*sign));
            screen.line(tone.map_or(Tone::Plain, |(_, tone)| tone), &format!("      {line}"));
        }
    }
    if !comparison.unknown.is_empty() {
        screen.line(Tone::Warn, "\nCould not know:");
    }
    for ((what, side), hosts) in &comparison.unknown {
        let whose = if hosts.is_empty() { String::new() } else { format!("{}: ", node_set(hosts)) };
        let side = if *side == "both" { String::new() } else { format!("({side}) ") };
        screen.line(Tone::Plain, &format!("  {side}{whose}{}", what.replace('\n', "\n      ")));
    }
    screen.line(Tone::Plain, &format!("\n{} of {} hosts differ", comparison.differing, comparison.hosts));
}
