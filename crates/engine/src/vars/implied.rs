//! What a connection variable reads as when nobody defined it: its other name, a delegate's value, a keyword or a setting.

use callsheet_playbook::{Context, Keyword};
use callsheet_templar::{Error, Scope};
use callsheet_value::{Dict, Str, Value};

use super::TaskVars;
use crate::Engine;

/// The names of each setting that Ansible shows to tasks, the strongest first.
const SETTINGS: &[&[&str]] = &[
    &["ansible_ssh_host", "ansible_host"],
    &["ansible_ssh_user", "ansible_user"],
    &["ansible_ssh_pass", "ansible_password"],
    &["ansible_ssh_port", "ansible_port"],
    &["ansible_ssh_pipelining", "ansible_pipelining"],
    &["ansible_ssh_timeout", "ansible_timeout"],
    &["ansible_ssh_private_key_file", "ansible_private_key_file"],
    &["ansible_connection"],
    &["ansible_shell_type"],
    &["ansible_shell_executable"],
    &["ansible_network_os"],
    &["ansible_ssh_executable"],
    &["ansible_ssh_common_args"],
    &["ansible_ssh_extra_args"],
];

/// The values that keywords and settings give.
pub(super) fn from_keywords(engine: &Engine, context: &Context) -> Dict {
    let mut implied = engine.defaults.variables.clone();
    for (keyword, names) in [
        (Keyword::Connection, &["ansible_connection"][..]),
        (Keyword::RemoteUser, &["ansible_user", "ansible_ssh_user"]),
        (Keyword::Port, &["ansible_port", "ansible_ssh_port"]),
    ] {
        // A keyword such as `remote_user: "{{ ansible_user }}"` must not be defined by itself.
        let names_itself =
            |value: &Value| value.as_str().is_some_and(|text| names.iter().any(|name| text.contains(name)));
        if let Some(value) = context.values(keyword).find(|value| !names_itself(value)) {
            implied.extend(names.iter().map(|name| (*name, value)));
        }
    }
    implied.insert("environment", context.environment.clone());
    implied
}

impl TaskVars {
    /// For a name that nobody defined.
    pub(super) fn implied(&self, name: &Str) -> Option<Value> {
        if !name.starts_with("ansible_") {
            return self.layers.implied.get_text(name).cloned();
        }
        let names = SETTINGS.iter().find(|names| names.contains(&name.as_str())).copied().unwrap_or_default();
        let last_resort = || match name.as_str() {
            "ansible_host" | "ansible_ssh_host" if !self.loading_files => {
                self.host.as_ref()?.identity("inventory_hostname")
            }
            // It is in no layer, so that a dump of all variables does not show it.
            "ansible_password" | "ansible_ssh_pass" => self.layers.typed_password.clone(),
            _ => None,
        };
        self.first_defined(names).or_else(|| self.layers.implied.get_text(name).cloned()).or_else(last_resort)
    }

    fn first_defined(&self, names: &[&str]) -> Option<Value> {
        names.iter().find_map(|name| self.defined(&(*name).into()))
    }

    /// In a delegated task, the names that its own host leaves open read as the delegate's.
    pub fn implied_by_delegate(&self, name: &Str, delegate: &TaskVars, scope: &Scope) -> Result<Dict, Error> {
        let mut implied = Dict::new();
        for names in SETTINGS {
            let is_address = names.contains(&"ansible_host");
            let stored = delegate.first_defined(names).or_else(|| is_address.then(|| name.into()));
            let Some(stored) = stored.or_else(|| self.layers.implied.get(names[0]).cloned()) else { continue };
            // One that does not render fails the task only if the connection needs it.
            let value = match scope.render(&stored) {
                Err(error) if error.is_undefined() => continue,
                rendered => rendered?,
            };
            let open = names.iter().filter(|name| self.defined(&(**name).into()).is_none());
            implied.extend(open.map(|name| (*name, &value)));
        }
        Ok(implied)
    }
}
