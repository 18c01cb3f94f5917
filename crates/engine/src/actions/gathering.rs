//! `gather_facts`: which modules find a host's facts, and how their results add up.

use callsheet_config::keys;
use callsheet_search::Found;
use callsheet_source::Diagnostic;
use callsheet_templar::Error;
use callsheet_value::{Dict, Value, dict};

use super::Args;
use crate::task::{Call, Plan, Reply};

const SETUP: &str = "ansible.legacy.setup";
/// Each has a module `<system>_facts`, under its short name and in its collection.
const NETWORK_SYSTEMS: &str = "arista.eos.eos cisco.asa.asa cisco.ios.ios cisco.iosxr.iosxr cisco.nxos.nxos \
    community.network.ironware extreme.exos.exos extreme.slxos.slxos extreme.voss.voss frr.frr.frr \
    junipernetworks.junos.junos vyos.vyos.vyos";

pub(super) fn gather_facts(call: &Call<'_>, mut args: Args) -> Result<Plan, Error> {
    let names = modules(call)?;
    let is_timed = args.get("gather_timeout").is_some() && args.flag("parallel", names.len() > 1)?;
    if is_timed && names.iter().any(|name| !name.ends_with("setup")) {
        return Ok(Plan::Python("a `gather_timeout` for other modules than `setup`".into()));
    }
    args.take("parallel");
    Ok(Plan::later(move |call| run_each(call, &names, &args)))
}

fn run_each(call: &Call<'_>, names: &[String], args: &Args) -> Result<Reply, Error> {
    let mut sum = dict! { "ansible_facts" => Dict::new() };
    for name in names {
        let module = call.engine().project.catalog.action(name, &[])?;
        let mut args = args.0.clone();
        if !module.name.ends_with("setup") {
            args.retain(|key, _| {
                !matches!(key.as_str(), Some("gather_subset" | "gather_timeout" | "fact_path" | "filter"))
            });
        }
        let args = call.step.module_defaults(&call.scope, &module)?.merged(&args, false);
        let reply = match module.found {
            Found::Native(name) => call.carry_out(call.module(name, args, Vec::new())?)?,
            Found::Python { .. } => {
                call.run_in_python(&module, args, &format!("`{}`, which is not native", module.name))?
            }
        };
        if reply.is_failed() {
            return Ok(reply);
        }
        sum = if names.len() == 1 { reply.result } else { added(&sum, &reply.result) };
    }
    if let Some(Value::Dict(facts)) = sum.get_mut("ansible_facts") {
        facts.insert("_ansible_facts_gathered", true);
    }
    Ok(sum.into())
}

/// The modules that the project names. `smart` is `setup`, or a network device's own.
fn modules(call: &Call<'_>) -> Result<Vec<String>, Error> {
    let mut names = match call.scope.variable("ansible_facts_modules")? {
        Some(names) => Args(dict! { "names" => names }).texts("names"),
        None => call.engine().config.list(keys::FACTS_MODULES),
    };
    let Some(smart) = names.iter().position(|name| name == "smart") else { return Ok(names) };
    let Some(system) = call.scope.variable("ansible_network_os")?.filter(Value::is_truthy) else {
        names[smart] = SETUP.into();
        return Ok(names);
    };
    names.remove(smart);
    let system = system.to_text();
    if names.iter().any(|name| name.rsplit('.').next() == Some("setup")) {
        call.engine().warn(Diagnostic::new(
            "Detected 'setup' module and a network OS is set: its facts will be the controller's, not the device's",
        ));
    }
    if NETWORK_SYSTEMS.split(' ').any(|known| known == system || known.rsplit('.').next() == Some(&system)) {
        names.push(format!("{system}_facts"));
    }
    if names.is_empty() {
        let error = Diagnostic::new(format!("No fact modules available for the network OS `{system}`"));
        return Err(error.hint("name one in `ansible_facts_modules`, or set `gather_facts: false`").into());
    }
    Ok(names)
}

/// Dictionaries merge, and a later list follows what it lacks of an earlier one.
fn added(earlier: &Dict, later: &Dict) -> Dict {
    let mut sum = earlier.clone();
    for (key, new) in later.iter() {
        let both = match (earlier.get_any(key), new) {
            (Some(Value::Dict(old)), Value::Dict(new)) => added(old, new).into(),
            (Some(Value::List(old)), Value::List(new)) => {
                Value::list(old.iter().filter(|item| !new.contains(item)).chain(new.iter()))
            }
            _ => new.clone(),
        };
        sum.insert(key, both);
    }
    sum
}
