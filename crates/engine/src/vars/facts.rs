//! A host's facts, in both of the styles that playbooks read them in.

use callsheet_value::{Dict, Value};
use parking_lot::Mutex;

/// From this many on, facts have been gathered, and are much like those of the last host.
const GATHERED: usize = 32;

/// Sharing with these what is equal in them saves most of a host's memory.
static LAST_GATHERED: Mutex<Option<Facts>> = Mutex::new(None);

#[derive(Clone, Default)]
pub(crate) struct Facts {
    /// As modules returned them, and as the cache keeps them.
    pub raw: Dict,
    /// `ansible_facts`.
    pub namespaced: Dict,
    /// The `ansible_x` style.
    pub injected: Dict,
}

impl Facts {
    pub fn of(raw: Dict, inject: bool) -> Self {
        if raw.len() < GATHERED {
            return Self::named_like(raw, inject, &Dict::new());
        }
        let last = LAST_GATHERED.lock().clone().unwrap_or_default();
        let facts = Self::named_like(shared_dict(&raw, &last.raw), inject, &last.namespaced);
        *LAST_GATHERED.lock() = Some(facts.clone());
        facts
    }

    fn named_like(raw: Dict, inject: bool, model: &Dict) -> Self {
        let short = |name: &Value| match name.as_str().and_then(|name| name.strip_prefix("ansible_")) {
            Some(short) if short != "local" => shared(&short.into(), model.entry(short).map(|(name, _)| name)),
            _ => name.clone(),
        };
        let namespaced = raw.iter().map(|(name, value)| (short(name), value)).collect();
        let mut injected = raw.clone();
        let keeps = |name: &str| if inject { !affects_connection(name) } else { name == "ansible_local" };
        if !raw.keys().all(|name| name.as_str().is_some_and(keeps)) {
            injected.retain(|name, _| name.as_str().is_some_and(keeps));
        }
        Self { raw, namespaced, injected }
    }
}

/// A value that nothing can tell from `value`, made of the model's parts wherever they are the same.
fn shared(value: &Value, model: Option<&Value>) -> Value {
    match (value, model) {
        (_, Some(model)) if is_alike(value, model) => model.clone(),
        (Value::Dict(dict), Some(Value::Dict(model))) => shared_dict(dict, model).into(),
        (Value::List(list), Some(Value::List(model))) => {
            Value::list(list.iter().enumerate().map(|(place, item)| shared(item, model.get(place).or(model.first()))))
        }
        _ => value.clone(),
    }
}

fn shared_dict(dict: &Dict, model: &Dict) -> Dict {
    let share = |(key, value): (&Value, &Value)| {
        let (model_key, model_value) = key.as_str().and_then(|key| model.entry(key)).unzip();
        (shared(key, model_key), shared(value, model_value))
    };
    dict.iter().map(share).collect()
}

/// Stricter than equality: types, order and the marks on text all count.
fn is_alike(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::None, Value::None) => true,
        (Value::Bool(one), Value::Bool(other)) => one == other,
        (Value::Int(one), Value::Int(other)) => one == other,
        (Value::Float(one), Value::Float(other)) => one.to_bits() == other.to_bits(),
        (Value::Str(one), Value::Str(other)) => {
            let marks = |text: &callsheet_value::Str| (text.trust(), text.is_secret(), text.form(), text.span());
            one == other && marks(one) == marks(other)
        }
        (Value::List(one), Value::List(other)) => {
            one.len() == other.len() && one.iter().zip(other.iter()).all(|(one, other)| is_alike(one, other))
        }
        (Value::Dict(one), Value::Dict(other)) => {
            one.len() == other.len()
                && one.iter().zip(other.iter()).all(|(a, b)| is_alike(a.0, b.0) && is_alike(a.1, b.1))
        }
        _ => false,
    }
}

/// Whether a variable of this name would change where, as whom or how later tasks run. No host may set one.
fn affects_connection(name: &str) -> bool {
    const NAMES: &str = "async_dir check_mode connection diff_mode executable facts host host_key_checking \
        module_compression network_os pass password pipelining playbook_python port private_key_file remote_tmp \
        rsync_path search_path system_tmpdirs timeout user";
    const FAMILIES: &str = "become connection_ doas_ docker_ httpapi_ kubectl_ paramiko_ podman_ psrp_ scp_ sftp_ shell_ \
        ssh_ su_ sudo_ winrm_ callsheet_";
    let Some(rest) = name.strip_prefix("ansible_") else { return name.starts_with("_ansible_") };
    let is_host_key = rest.starts_with("ssh_host_key_") && rest.contains("_public");
    let is_interface = ["_bridge", "_gwbridge"].iter().any(|end| rest.ends_with(end));
    rest.ends_with("_interpreter")
        || NAMES.split(' ').any(|known| known == rest)
        || !is_host_key && !is_interface && FAMILIES.split(' ').any(|family| rest.starts_with(family))
}

#[cfg(test)]
mod tests {
    use callsheet_value::dict;

    use super::*;

    #[test]
    fn hosts_share_the_facts_that_are_the_same_and_keep_those_that_are_only_equal() {
        let text = |trust| Value::from(callsheet_value::Str::new("{{ x }}", trust, None));
        let facts = |number: Value, order: Dict, trust| {
            dict! { "same" => dict! { "a" => 1 }, "number" => vec![number], "order" => order, "text" => text(trust) }
        };
        let model = facts(1.into(), dict! { "a" => 1, "b" => 2 }, callsheet_value::Trust::Trusted);
        let own = facts(true.into(), dict! { "b" => 2, "a" => 1 }, callsheet_value::Trust::Unsafe);
        let kept = shared_dict(&own, &model);
        assert!(is_alike(&kept.clone().into(), &own.into()));
        let [Some(Value::Dict(one)), Some(Value::Dict(other))] = [kept.get("same"), model.get("same")] else {
            panic!()
        };
        assert!(one.is_same(other));
        assert!(
            ["number", "order", "text"].iter().all(|name| !is_alike(kept.get(name).unwrap(), model.get(name).unwrap()))
        );
    }

    #[test]
    fn facts_that_would_steer_the_run_are_not_variables() {
        let raw = dict! {
            "ansible_host" => "x", "ansible_become_user" => "x", "ansible_python_interpreter" => "x",
            "ansible_ssh_host_key_checking" => false, "ansible_ssh_host_key_rsa_public" => "k", "ansible_user_id" => "u",
        };
        let facts = Facts::of(raw, true);
        assert_eq!(facts.injected, dict! { "ansible_ssh_host_key_rsa_public" => "k", "ansible_user_id" => "u" });
        assert_eq!(facts.namespaced.get("host"), Some(&"x".into()));
    }
}
