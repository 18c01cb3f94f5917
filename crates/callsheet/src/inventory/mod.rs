//! `callsheet inventory`

mod export;

use std::path::PathBuf;

use callsheet_config::keys;
use callsheet_inventory::Inventory;
use callsheet_search::absolute;
use callsheet_source::{Diagnostic, reason};
use callsheet_value::{Dialect, Dict, Value, json};
use callsheet_yaml::DumpOptions;
use clap::Args;

use crate::failure::{Exit, Failure};
use crate::setup::{self, Setup};
use crate::{flags, pager};
use export::Export;

#[derive(Args)]
pub struct Flags {
    /// With --graph, the group to start from
    #[arg(default_value = "all")]
    group: String,
    /// Print every host and group, as an inventory script does
    #[arg(long)]
    list: bool,
    /// Print one host's variables, whatever the limit
    #[arg(long)]
    host: Option<String>,
    /// Draw the groups as a tree, whatever the limit
    #[arg(long)]
    graph: bool,
    /// Print YAML instead of JSON
    #[arg(short, long)]
    yaml: bool,
    /// Print TOML instead of JSON
    #[arg(long)]
    toml: bool,
    /// With --graph, show variables too
    #[arg(long)]
    vars: bool,
    /// Leave a group's variables on the group
    #[arg(long)]
    export: bool,
    /// Write to this file
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The directory that stands in for a playbook's, for group_vars and host_vars
    #[arg(long, value_name = "DIRECTORY")]
    playbook_dir: Option<PathBuf>,
    #[command(flatten)]
    hosts: flags::Hosts,
    #[command(flatten)]
    vault: flags::Vault,
    #[command(flatten)]
    general: flags::General,
}

/// How the dialects' output differs.
struct Rules {
    profile: Option<&'static str>,
}

impl Rules {
    fn of(dialect: Dialect) -> Self {
        Self { profile: (dialect == Dialect::Modern).then_some("inventory_legacy") }
    }
}

pub fn run(flags: &Flags) -> Exit {
    if [flags.list, flags.host.is_some(), flags.graph].into_iter().filter(|chosen| *chosen).count() != 1 {
        return Err(Failure::options("give exactly one of --list, --host and --graph"));
    }
    let setup = Setup::new(setup::config(&flags.general)?, &flags.general, &flags.vault)?;
    setup.conclude(run_with(&setup, flags))
}

fn run_with(setup: &Setup, flags: &Flags) -> Exit {
    let dir = absolute(flags.playbook_dir.clone().or(setup.config.path(keys::PLAYBOOK_DIR)).unwrap_or_default());
    setup.catalog.add_playbook_dir(&dir);
    let extra_vars = setup.extra_vars(&flags.hosts)?;
    let mut inventory = setup.inventory(&flags.hosts, &extra_vars)?;
    inventory.set_playbook_dir(&dir);
    let text = describe(setup, flags, &inventory, &extra_vars);
    setup.loader.take_warnings().iter().for_each(|warning| setup.notices.warning(warning));
    let text = text?;
    match &flags.output {
        Some(path) => std::fs::write(path, text)
            .map_err(|error| Diagnostic::new(format!("cannot write {}: {}", path.display(), reason(&error))))?,
        None => pager::print(&text),
    }
    Ok(0)
}

fn describe(setup: &Setup, flags: &Flags, inventory: &Inventory, extra_vars: &Dict) -> Result<String, Failure> {
    let limit = flags.hosts.limit.as_deref().filter(|limit| flags.list && !limit.is_empty());
    let allowed = inventory.limit(limit.unwrap_or("all"))?;
    for term in allowed.unmatched {
        setup.notices.warning(&Diagnostic::new(format!("Could not match supplied host pattern, ignoring: {term}")));
    }
    let keeps_group_variables = flags.export || setup.config.flag(keys::INVENTORY_EXPORT);
    // Where facts are not variables, Ansible still defines this one.
    let mut extra_vars = extra_vars.clone();
    if !setup.config.flag(keys::INJECT_FACTS_AS_VARS) && !extra_vars.contains("ansible_local") {
        extra_vars.insert("ansible_local", Dict::new());
    }
    let export = Export {
        inventory,
        extra_vars: &extra_vars,
        allowed: allowed.hosts.into_iter().collect(),
        keeps_group_variables,
    };
    // Variable files are read only now.
    let unreadable = |error| Failure::new(crate::failure::INVALID, error);
    if flags.graph {
        if inventory.group(&flags.group).is_none() {
            return Err(Failure::options(format!("there is no group `{}`", flags.group)));
        }
        let mut text = String::new();
        return export.graph(&flags.group, flags.vars, 0, &mut text).map(|()| text).map_err(unreadable);
    }
    let content = match &flags.host {
        Some(pattern) => match inventory.select(pattern)?.hosts[..] {
            [host] => export.host_variables(host),
            ref hosts => {
                return Err(Failure::options(format!("--host needs one host, and `{pattern}` names {}", hosts.len())));
            }
        },
        None if flags.yaml => export.tree(),
        None if flags.toml => export.tables(),
        None => export.script(Rules::of(setup.dialect).profile),
    };
    Ok(format(&content.map_err(unreadable)?.into(), flags)?)
}

fn format(content: &Value, flags: &Flags) -> Result<String, Diagnostic> {
    if flags.yaml {
        return callsheet_yaml::dump(
            content,
            &DumpOptions { flow_style: Some(false), tag_unsafe: true, ..DumpOptions::default() },
        );
    }
    let marks =
        json::Options { mark_unsafe: !flags.toml, mark_vaulted: true, ensure_ascii: false, ..Default::default() };
    if flags.toml {
        let content: serde_json::Value = serde_json::from_str(&json::dump(content, &marks)).unwrap_or_default();
        let impossible =
            |error| Diagnostic::new(format!("this inventory can't be written as TOML, which has no null: {error}"));
        return toml::to_string(&content).map_err(impossible);
    }
    Ok(json::dump(content, &json::Options { indent: Some(4), sort_keys: true, ..marks }) + "\n")
}
