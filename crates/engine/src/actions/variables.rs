//! `set_fact` and `set_stats`.

use callsheet_templar::Error;
use callsheet_value::{Dict, Value, dict};

use super::Args;
use crate::task::{Call, Effect, Plan, Reply};
use crate::vars::Facts;

fn check_names(values: &Dict) -> Result<(), Error> {
    let is_valid = |name: &str| {
        callsheet_playbook::is_identifier(name)
            && !matches!(name, "true" | "false" | "none" | "True" | "False" | "None" | "not")
    };
    match values.keys().find(|name| !name.as_str().is_some_and(is_valid)) {
        None => Ok(()),
        Some(name) => Err(Error::new(format!(
            "The variable name '{name}' is not valid. Variables must start with a letter or underscore character, and \
             contain only letters, numbers and underscores."
        ))
        .at(name.span())),
    }
}

pub(super) fn set_fact(call: &Call<'_>, mut args: Args) -> Result<Plan, Error> {
    let cacheable = args.flag("cacheable", false)?;
    args.take("cacheable");
    let mut values = args.0.without_tuples();
    if values.is_empty() {
        return Err(Error::new("No key/value pairs provided, at least one is required for this action to succeed"));
    }
    check_names(&values)?;
    if call.engine().rules.facts_read_booleans {
        let spelled = |value: &Value| {
            ["yes", "no", "true", "false"]
                .iter()
                .any(|word| value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(word)))
        };
        values = values.try_map(|value| Ok::<_, Error>(spelled(value).then(|| value.as_bool_like().into())))?;
    }
    // A secret that was written in place stays sealed until it is used.
    values.extend(call.task().args.iter().filter(|(_, written)| matches!(written, Value::Vaulted(_))));
    let mut reply = Reply::from(dict! { "ansible_facts" => values.clone() });
    if cacheable {
        reply = reply.with(Effect::Facts {
            host: call.facts_for,
            facts: Facts::of(values.clone(), call.step.layers.store.inject),
        });
    }
    Ok(reply.with(Effect::Set { host: call.facts_for, values }).into())
}

pub(super) fn set_stats(call: &Call<'_>, args: Args) -> Result<Plan, Error> {
    let data = args.0.get("data").map_or(Some(Dict::new()), |data| data.as_dict().cloned());
    let Some(data) = data else {
        return Ok(call.failed_result(Error::new("The 'data' option needs to be a dictionary/hash")).into());
    };
    check_names(&data)?;
    let is_on = |name, default| args.get(name).map_or(default, |value| value.as_bool_like() == Some(true));
    let (per_host, aggregate) = (is_on("per_host", false), is_on("aggregate", true));
    let stats = dict! { "data" => data.clone(), "per_host" => per_host, "aggregate" => aggregate };
    Ok(Reply::from(dict! { "changed" => false, "ansible_stats" => stats })
        .with(Effect::Stats { data, per_host, aggregate })
        .into())
}
