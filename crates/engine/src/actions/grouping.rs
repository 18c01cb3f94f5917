//! `add_host` and `group_by`. The inventory changes when the task has ended on every host.

use callsheet_inventory::{HostId, Inventory, parse_address};
use callsheet_templar::Error;
use callsheet_value::{Value, dict};

use super::Args;
use crate::task::{Call, Effect, Plan, Reply};

fn is_in(inventory: &Inventory, host: HostId, group: &str) -> bool {
    group == "all" || inventory.group_names(host).iter().any(|name| name.as_str() == Some(group))
}

fn listed(names: &[String]) -> Value {
    Value::list(names.iter().map(String::as_str))
}

pub(super) fn add_host(call: &Call<'_>, mut args: Args) -> Result<Plan, Error> {
    let address = match ["name", "hostname", "host"].iter().find_map(|key| args.get(key)) {
        None => return Err(Error::new("name, host or hostname needs to be provided")),
        Some(many @ (Value::List(_) | Value::Dict(_))) => {
            return Err(Error::new(format!("add_host takes one host's name, not {many}")).at(many.span()));
        }
        Some(one) => one.to_text(),
    };
    let (name, port) = parse_address(&address).unwrap_or((&address, None));
    if name.is_empty() {
        return Err(Error::new("Invalid empty host name provided"));
    }
    let key = ["groupname", "groups", "group"].into_iter().find(|key| args.get(key).is_some()).unwrap_or("groups");
    if args.get(key).is_some_and(|groups| groups.as_str().is_none() && groups.as_list().is_none()) {
        return Err(Error::new("Groups must be specified as a list."));
    }
    let groups = args.texts(key);
    for special in ["name", "hostname", "groupname", "groups"] {
        args.take(special);
    }
    let mut vars = args.0.without_tuples();
    vars.extend(port.map(|port| ("ansible_ssh_port", port)));

    let inventory = &call.step.layers.store.inventory;
    let is_unchanged = |host: HostId| {
        let has = |(key, value): (&Value, &Value)| {
            inventory.definitions(host, &key.to_text()).is_ok_and(|all| all.iter().any(|known| known.value == *value))
        };
        groups.iter().all(|group| is_in(inventory, host, group)) && vars.iter().all(has)
    };
    let changed = !inventory.host(name).is_some_and(is_unchanged);
    let added = dict! { "host_name" => name, "groups" => listed(&groups), "host_vars" => vars.clone() };
    Ok(Reply::from(dict! { "changed" => changed, "add_host" => added })
        .with(Effect::AddHost { name: name.into(), groups, vars })
        .into())
}

pub(super) fn group_by(call: &Call<'_>, args: Args) -> Result<Plan, Error> {
    let Some(key) = args.text("key") else {
        return Ok(call.failed_result(Error::new("the 'key' param is required when using group_by")).into());
    };
    let dashed = |name: String| if call.engine().rules.group_names_lose_spaces { name.replace(' ', "-") } else { name };
    let group = dashed(key);
    let parents: Vec<_> = match args.get("parents") {
        None => vec!["all".to_owned()],
        Some(Value::List(parents)) => parents.iter().map(Value::to_text).map(dashed).collect(),
        Some(parent) => vec![dashed(parent.to_text())],
    };
    let inventory = &call.step.layers.store.inventory;
    let changed = !parents.iter().chain([&group]).all(|group| is_in(inventory, call.host, group));
    let result = dict! { "changed" => changed, "add_group" => group.as_str(), "parent_groups" => listed(&parents) };
    Ok(Reply::from(result).with(Effect::Join { group, parents }).into())
}
