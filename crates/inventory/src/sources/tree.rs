//! Inventories that are a tree of groups: YAML, JSON and TOML.

use callsheet_source::{Diagnostic, Result};
use callsheet_value::{Dict, Value};

use super::add_hosts;
use crate::Inventory;
use crate::graph::GroupId;

pub fn read(inventory: &mut Inventory, content: &Value) -> Result<()> {
    let Some(groups) = content.as_dict() else {
        let error = Diagnostic::new(format!("expected a dictionary of groups, not a {}", content.type_name()));
        return Err(error.at(content.span()));
    };
    if let Some((key, _)) = groups.entry("plugin").filter(|(_, plugin)| plugin.as_str().is_some()) {
        let error = Diagnostic::new("this configures an inventory plugin").at(key.span());
        return Err(error.hint("end its name with .yml, and keep `auto` in enable_plugins"));
    }
    groups.iter().try_for_each(|(name, content)| group(inventory, name, content).map(drop))
}

fn name_of<'a>(key: &'a Value, what: &str) -> Result<&'a str> {
    key.as_str().ok_or_else(|| Diagnostic::new(format!("{what} {key} must be a string")).hint("put it in quotes"))
}

fn group(inventory: &mut Inventory, key: &Value, content: &Value) -> Result<Option<GroupId>> {
    let name = name_of(key, "Group name")?;
    let warn = |inventory: &Inventory, message, at: &Value| {
        inventory.graph.warnings.add(Diagnostic::new(message).at(at.span()))
    };
    let parts = match content {
        Value::Dict(parts) => parts.clone(),
        Value::None => Dict::new(),
        _ => {
            warn(inventory, format!("Skipping '{name}' as this is not a valid group definition"), key);
            return Ok(None);
        }
    };
    let id = inventory.edit().add_group(name).map_err(|error| error.at(key.span()))?;
    let mut sections = Vec::new();
    for (part, entries) in parts.iter() {
        match (part.as_str(), entries) {
            (Some("vars" | "hosts" | "children"), Value::None) => {}
            (Some("vars" | "hosts" | "children"), Value::Dict(entries)) => sections.push((part, entries.clone())),
            (Some("vars" | "hosts" | "children"), Value::Str(only)) => {
                sections.push((part, Dict::from_iter([(only, Value::None)])));
            }
            (Some("vars" | "hosts" | "children"), other) => {
                let message =
                    format!("`{part}` of the group `{name}` must be a dictionary, not a {}", other.type_name());
                return Err(Diagnostic::new(message).at(part.span()).hint("write each entry as `name:`, with no dash"));
            }
            _ => warn(
                inventory,
                format!("Skipping `{part}` in the group `{name}`: only vars, children and hosts are valid"),
                part,
            ),
        }
    }
    for (part, entries) in sections {
        section(inventory, id, part, entries).map_err(|error| error.at(part.span()))?;
    }
    Ok(Some(id))
}

fn section(inventory: &mut Inventory, id: GroupId, part: &Value, entries: Dict) -> Result<()> {
    if part.as_str() == Some("vars") {
        return inventory.edit().define_for_group(id, entries);
    }
    for (key, content) in entries.iter() {
        if part.as_str() == Some("hosts") {
            hosts(inventory, id, key, content).map_err(|error| error.at(key.span()))?;
        } else if let Some(child) = group(inventory, key, content)? {
            inventory.edit().add_child(id, child).map_err(|error| error.at(key.span()))?;
        }
    }
    Ok(())
}

fn hosts(inventory: &mut Inventory, group: GroupId, entry: &Value, content: &Value) -> Result<()> {
    if content.as_dict().is_none() && content.is_truthy() {
        let message = format!("the variables of `{entry}` must be a dictionary, not a {}", content.type_name());
        return Err(Diagnostic::new(message).hint("write each variable as `name: value`, on a line of its own"));
    }
    for host in add_hosts(inventory, name_of(entry, "Host pattern")?)? {
        let graph = inventory.edit();
        graph.join(host, group);
        graph.define_for_host(host, content.as_dict().cloned().unwrap_or_default());
    }
    Ok(())
}
