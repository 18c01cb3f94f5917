//! The command line as Python plugins read it in Ansible's `context.CLIARGS`, where settings fill in for absent flags.

use callsheet_config::{Config, keys};
use callsheet_value::{Dict, Value, dict};

use crate::flags::{Hosts, Running};

pub fn texts(texts: &[String]) -> Value {
    Value::list(texts.iter().map(String::as_str))
}

pub fn of_hosts(flags: &Hosts, config: &Config) -> Dict {
    dict! {
        "inventory" => if flags.inventory.is_empty() { config.value(keys::DEFAULT_HOST_LIST) } else { texts(&flags.inventory) },
        "subset" => flags.limit.as_deref(),
        "extra_vars" => texts(&flags.extra_vars),
        "flush_cache" => flags.flush_cache,
    }
}

/// `config` already holds what the flags override.
pub fn of_running(flags: &Running, config: &Config) -> Dict {
    let connection = &flags.connection;
    let mut options = dict! {
        "check" => flags.check,
        "diff" => config.flag(keys::DIFF_ALWAYS),
        "forks" => config.value(keys::DEFAULT_FORKS),
        "listhosts" => flags.list_hosts,
        "connection" => config.value(keys::DEFAULT_TRANSPORT),
        "remote_user" => config.value(keys::ssh::REMOTE_USER),
        "private_key_file" => config.value(keys::ssh::PRIVATE_KEY_FILE),
        "timeout" => connection.timeout,
        "ssh_common_args" => connection.ssh_common_args.as_deref(),
        "ssh_extra_args" => connection.ssh_extra_args.as_deref(),
        "sftp_extra_args" => connection.sftp_extra_args.as_deref(),
        "scp_extra_args" => connection.scp_extra_args.as_deref(),
        "ask_pass" => connection.ask_pass || config.flag(keys::DEFAULT_ASK_PASS),
        "become" => config.flag(keys::DEFAULT_BECOME),
        "become_method" => config.value(keys::DEFAULT_BECOME_METHOD),
        "become_user" => connection.become_user.as_deref(),
        "become_ask_pass" => connection.ask_become_pass || config.flag(keys::DEFAULT_BECOME_ASK_PASS),
        "ask_vault_pass" => flags.vault.ask_vault_password || config.flag(keys::DEFAULT_ASK_VAULT_PASS),
        "vault_ids" => texts(&flags.vault.vault_id),
        "vault_password_files" => texts(&flags.vault.vault_password_file),
    };
    options.extend(of_hosts(&flags.hosts, config).iter());
    options
}
