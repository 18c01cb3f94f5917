//! A result as Ansible hands it to callbacks, with the `_ansible_*` keys that ansible-runner stores and AWX shows.

use callsheet_events::{Delegate, NO_TRACEBACK, Outcome, Status};
use callsheet_value::{Dialect, Dict, Value, dict};

/// `items` are the outcomes of the host's present loop, which a looped `outcome` sums up.
pub(crate) fn of(outcome: &Outcome, items: &[Outcome], dialect: Dialect) -> Dict {
    let is_classic = dialect == Dialect::Classic;
    let mut result = outcome.result.clone();
    if outcome.looped && result.contains("results") {
        result.insert("results", Value::list(items.iter().map(|item| with_private_keys(item, is_classic))));
    } else {
        result = with_private_keys(outcome, is_classic);
    }
    remove_verdicts(&mut result);
    if let Some(Value::Dict(facts)) = result.get_mut("ansible_facts") {
        facts.remove("ansible_env");
    }
    result
}

fn remove_verdicts(result: &mut Dict) {
    result.retain(|key, _| !matches!(key.as_str(), Some("failed" | "skipped")));
}

fn with_private_keys(outcome: &Outcome, is_classic: bool) -> Dict {
    let mut result = outcome.result.clone();
    if result.contains("censored") {
        result.retain(|key, _| is_classic || key.as_str() != Some("changed"));
        return result;
    }
    result.extend(outcome.label.as_ref().map(|label| ("_ansible_item_label", label)));
    result.extend(outcome.shown.then_some(("_ansible_verbose_always", true)));
    result.extend(outcome.delegate.as_ref().map(|it| ("_ansible_delegated_vars", delegated_vars(it, is_classic))));
    let is_include = outcome.task.is_builtin("include_tasks") || outcome.task.is_builtin("include_role");
    if is_classic {
        result.extend((!is_include).then_some(("_ansible_no_log", false)));
        return result;
    }
    if outcome.status == Status::Failed && !result.contains("exception") {
        result.insert("exception", NO_TRACEBACK);
    }
    result.retain(|key, _| !is_include || !matches!(key.as_str(), Some("include" | "include_args")));
    remove_verdicts(&mut result);
    result
}

fn delegated_vars(delegate: &Delegate, is_classic: bool) -> Dict {
    let connection = delegate.connection.as_deref();
    if !is_classic {
        return dict! { "ansible_delegated_host" => &delegate.name, "ansible_connection" => connection };
    }
    dict! {
        "ansible_host" => delegate.address.as_deref().unwrap_or(&delegate.name), "ansible_connection" => connection,
        "ansible_port" => delegate.port.map(i64::from), "ansible_user" => delegate.user.as_deref(),
    }
}
