//! The `action_groups` of collections, by which `module_defaults` names many modules at once.

use callsheet_source::Diagnostic;
use callsheet_value::{Dict, Value};

use crate::Catalog;
use crate::collections::{BUILTIN, split};

impl Catalog {
    /// The full names of the actions in a group, such as `amazon.aws.aws`. With `checks`, its mistakes earn warnings.
    pub fn action_group(&self, group: &str, checks: bool) -> Vec<String> {
        if let Some(known) = self.groups.lock().get(group) {
            return known.clone();
        }
        let mut pending = vec![if split(group).is_some() { group.to_owned() } else { format!("{BUILTIN}.{group}") }];
        let (mut seen, mut actions) = (Vec::new(), Vec::new());
        while let Some(group) = pending.pop() {
            let Some((collection, short)) = split(&group).filter(|_| !seen.contains(&group)) else { continue };
            let qualified = |name: &Value| match name.to_text() {
                name if split(&name).is_some() => name,
                name => format!("{collection}.{name}"),
            };
            let runtime = self.collections.runtime(collection, &self.loader);
            let groups = runtime.get("action_groups").and_then(Value::as_dict);
            let members = groups.and_then(|groups| groups.get(short).or(groups.get(&group))?.as_list());
            let (entries, names): (Vec<_>, Vec<_>) =
                members.unwrap_or_default().iter().partition(|member| member.as_dict().is_some());
            actions.extend(names.into_iter().filter_map(|name| Some(self.resolve(&qualified(name), &[]).ok()??.name)));
            for (index, entry) in entries.into_iter().filter_map(Value::as_dict).enumerate() {
                match entry.get("metadata").and_then(|metadata| metadata.as_dict()?.get("extend_group")) {
                    Some(Value::List(groups)) => pending.extend(groups.iter().map(qualified)),
                    Some(group @ Value::Str(_)) => pending.push(qualified(group)),
                    _ => {}
                }
                if let Some(mistake) = mistake(entry, index > 0).filter(|_| checks) {
                    self.warnings.lock().push(Diagnostic::new(format!(
                        "Invalid metadata was found for action_group {group} while loading module_defaults. {mistake}"
                    )));
                }
            }
            seen.push(group);
        }
        self.groups.lock().insert(group.to_owned(), actions.clone());
        actions
    }
}

/// What is wrong with a group's `metadata` entry.
fn mistake(entry: &Dict, is_repeat: bool) -> Option<String> {
    let keys = |dict: &Dict, except: &str| {
        let mut keys: Vec<_> = dict.keys().map(Value::to_text).filter(|key| key != except).collect();
        keys.sort();
        keys.join(", ")
    };
    let Some(metadata) = entry.get("metadata").filter(|_| entry.len() == 1) else {
        return Some(format!("The only expected key is metadata, but got keys: {}", keys(entry, "")));
    };
    if is_repeat {
        return Some("The group contains multiple metadata entries.".into());
    }
    let Some(fields) = metadata.as_dict() else {
        return Some(format!("The metadata is not a dictionary. Got {metadata}"));
    };
    match (keys(fields, "extend_group"), fields.get("extend_group")) {
        (unknown, _) if !unknown.is_empty() => Some(format!("The metadata contains unexpected keys: {unknown}")),
        (_, None | Some(Value::List(_) | Value::Str(_))) => None,
        (_, Some(other)) => {
            Some(format!("The metadata contains unexpected key types: extend_group is {other} (expected type list)"))
        }
    }
}
