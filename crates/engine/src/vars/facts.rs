//! A host's facts, in both of the styles that playbooks read them in.

use callsheet_value::{Dict, Value};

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
        let short = |name: &Value| match name.as_str().and_then(|name| name.strip_prefix("ansible_")) {
            Some(short) if short != "local" => short.into(),
            _ => name.clone(),
        };
        let namespaced = raw.iter().map(|(name, value)| (short(name), value)).collect();
        let mut injected = raw.clone();
        let keeps = |name: &str| if inject { !steers(name) } else { name == "ansible_local" };
        if !raw.keys().all(|name| name.as_str().is_some_and(keeps)) {
            injected.retain(|name, _| name.as_str().is_some_and(keeps));
        }
        Self { raw, namespaced, injected }
    }
}

/// Whether a variable of this name would change where, as whom or how later tasks run. No host may set one.
fn steers(name: &str) -> bool {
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
