//! A result as Ansible hands it to callbacks, with the `_ansible_*` keys that ansible-runner stores and AWX shows.

use callsheet_events::{Delegate, Outcome, Status};
use callsheet_value::{Dialect, Dict, Value, dict};

/// `item_labels` are those of the items that the outcome sums up.
pub(crate) fn of(outcome: &Outcome, item_labels: &[Value], dialect: Dialect) -> Dict {
    let mut result = outcome.result.clone();
    let is_failed = outcome.status == Status::Failed;
    if result.contains("censored") {
        result.retain(|key, _| dialect == Dialect::Classic || key.as_str() != Some("changed"));
    } else if let Some(items) = result.get("results").and_then(Value::as_list).filter(|_| outcome.looped) {
        let item = |(item, label): (&Value, &Value)| {
            let mut item = item.as_dict().cloned().unwrap_or_default();
            let is_failed = item.get("failed").is_some_and(Value::is_truthy);
            complete(&mut item, outcome, Some(label), is_failed, dialect);
            item.retain(|key, _| dialect == Dialect::Classic || !is_verdict(key));
            item
        };
        let items = Value::list(items.iter().zip(item_labels).map(item));
        result.insert("results", items);
    } else {
        complete(&mut result, outcome, outcome.label.as_ref(), is_failed, dialect);
    }
    result.retain(|key, _| !is_verdict(key));
    if let Some(Value::Dict(facts)) = result.get_mut("ansible_facts") {
        facts.remove("ansible_env");
    }
    result
}

fn is_verdict(key: &Value) -> bool {
    matches!(key.as_str(), Some("failed" | "skipped"))
}

fn complete(result: &mut Dict, outcome: &Outcome, label: Option<&Value>, is_failed: bool, dialect: Dialect) {
    result.extend(label.map(|label| ("_ansible_item_label", label)));
    result.extend(outcome.shown.then_some(("_ansible_verbose_always", true)));
    result.extend(outcome.delegate.as_ref().map(|it| ("_ansible_delegated_vars", delegated_vars(it, dialect))));
    if dialect == Dialect::Classic {
        result.insert("_ansible_no_log", false);
    } else if is_failed && !result.contains("exception") {
        result.insert("exception", "(traceback unavailable)");
    }
}

fn delegated_vars(delegate: &Delegate, dialect: Dialect) -> Dict {
    let address = delegate.address.as_deref().unwrap_or(&delegate.name);
    let connection = delegate.connection.as_deref();
    match dialect {
        Dialect::Classic => dict! {
            "ansible_host" => address, "ansible_port" => delegate.port.map(i64::from),
            "ansible_user" => delegate.user.as_deref(), "ansible_connection" => connection,
        },
        Dialect::Modern => dict! { "ansible_delegated_host" => &delegate.name, "ansible_connection" => connection },
    }
}
