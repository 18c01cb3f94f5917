//! Flags that several commands share, under Ansible's names.

use std::collections::BTreeSet;
use std::path::PathBuf;

use callsheet_config::{Config, keys};
use clap::{ArgAction, Args};

#[derive(Args, Default)]
pub struct General {
    /// Say more; up to six times
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
    /// Behave as ansible-core 2.18 (classic), as 2.19 and later (modern), or as the installed one (auto)
    #[arg(long, value_parser = ["classic", "modern", "auto"])]
    pub dialect: Option<String>,
}

#[derive(Args, Default)]
pub struct Vault {
    /// A vault password's source, as [ID@]FILE, [ID@]SCRIPT or [ID@]prompt
    #[arg(long, value_name = "VAULT_ID")]
    pub vault_id: Vec<String>,
    /// Ask for the vault password
    #[arg(short = 'J', long, alias = "ask-vault-pass", conflicts_with = "vault_password_file")]
    pub ask_vault_password: bool,
    /// A file or script that gives a vault password
    #[arg(long, alias = "vault-pass-file", value_name = "FILE")]
    pub vault_password_file: Vec<String>,
}

#[derive(Args, Default)]
pub struct Hosts {
    /// An inventory file or directory, or hosts separated by commas
    #[arg(short, long, alias = "inventory-file")]
    pub inventory: Vec<String>,
    /// Only hosts that match this pattern too
    #[arg(short, long, value_name = "SUBSET")]
    pub limit: Option<String>,
    /// Forget every host's cached facts first
    #[arg(long)]
    pub flush_cache: bool,
    /// Variables as key=value, YAML, JSON or @FILE
    #[arg(short, long, allow_hyphen_values = true)]
    pub extra_vars: Vec<String>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// Log in with this key
    #[arg(long, alias = "key-file", value_name = "FILE")]
    pub private_key: Option<PathBuf>,
    /// Log in as this user
    #[arg(short, long, value_name = "REMOTE_USER")]
    pub user: Option<String>,
    /// The connection type: ssh, local, or a plugin's name
    #[arg(short, long)]
    pub connection: Option<String>,
    /// Seconds to wait for a connection
    #[arg(short = 'T', long)]
    pub timeout: Option<u32>,
    /// The SSH client: the system's, or one in this process that costs far less; `auto` takes that one where it can
    #[arg(long, value_name = "CLIENT", value_parser = ["auto", "openssh", "builtin"])]
    pub ssh_client: Option<String>,
    /// More arguments for ssh, such as a ProxyCommand
    // Ansible has no `--ssh-client`, so there `--ssh-c` is short for this.
    #[arg(long, alias = "ssh-c", allow_hyphen_values = true, value_name = "ARGS")]
    pub ssh_common_args: Option<String>,
    /// More arguments for ssh
    #[arg(long, allow_hyphen_values = true, value_name = "ARGS")]
    pub ssh_extra_args: Option<String>,
    /// Accepted and unused: files travel over the session
    #[arg(long, allow_hyphen_values = true, value_name = "ARGS")]
    pub sftp_extra_args: Option<String>,
    /// Accepted and unused: files travel over the session
    #[arg(long, allow_hyphen_values = true, value_name = "ARGS")]
    pub scp_extra_args: Option<String>,
    /// Ask for the login password
    #[arg(short = 'k', long, conflicts_with = "connection_password_file")]
    pub ask_pass: bool,
    /// A file or script that gives the login password
    #[arg(long, alias = "conn-pass-file", value_name = "FILE")]
    pub connection_password_file: Option<PathBuf>,
    /// Run tasks as another user
    #[arg(short, long = "become")]
    pub becomes: bool,
    /// How: sudo, su, or a plugin's name
    #[arg(long, value_name = "METHOD")]
    pub become_method: Option<String>,
    /// As whom; root by default
    #[arg(long, value_name = "USER")]
    pub become_user: Option<String>,
    /// Ask for the become password
    #[arg(short = 'K', long, conflicts_with = "become_password_file")]
    pub ask_become_pass: bool,
    /// A file or script that gives the become password
    #[arg(long, alias = "become-pass-file", value_name = "FILE")]
    pub become_password_file: Option<PathBuf>,
}

/// What `playbook` and `adhoc` have in common.
#[derive(Args, Default)]
pub struct Running {
    #[command(flatten)]
    pub general: General,
    #[command(flatten)]
    pub hosts: Hosts,
    #[command(flatten)]
    pub vault: Vault,
    /// List the hosts that match, and run nothing
    #[arg(long)]
    pub list_hosts: bool,
    /// Change nothing; predict what would change
    #[arg(short = 'C', long)]
    pub check: bool,
    /// Show how files change
    #[arg(short = 'D', long)]
    pub diff: bool,
    /// How many hosts may work at once; by default five for what can disturb a service, and 256 for the rest
    #[arg(short, long, value_parser = clap::value_parser!(u32).range(1..))]
    pub forks: Option<u32>,
    /// More directories of modules, separated by colons
    #[arg(short = 'M', long, value_name = "PATH")]
    pub module_path: Vec<String>,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
pub struct Tags {
    /// Only tasks with these tags
    #[arg(short, long)]
    pub tags: Vec<String>,
    /// No tasks with these tags
    #[arg(long, value_name = "TAGS")]
    pub skip_tags: Vec<String>,
}

impl Tags {
    pub fn wanted(&self, config: &Config) -> Vec<String> {
        each_tag(&config.list(keys::TAGS_RUN), &self.tags)
    }

    pub fn skipped(&self, config: &Config) -> Vec<String> {
        each_tag(&config.list(keys::TAGS_SKIP), &self.skip_tags)
    }
}

/// Those of the settings and of the command line, sorted.
fn each_tag(configured: &[String], given: &[String]) -> Vec<String> {
    let tags: BTreeSet<_> = configured.iter().chain(given).flat_map(|tags| tags.split(',')).map(str::trim).collect();
    tags.into_iter().map(str::to_owned).collect()
}
