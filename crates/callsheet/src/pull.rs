//! `callsheet pull`, or `ansible-pull`: checks a repository out, and runs its playbook on this machine.
//!
//! Each stage is this program run again, since the checkout may bring an ansible.cfg of its own.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use callsheet_config::keys;
use callsheet_search::{absolute, expand_home};
use callsheet_source::{Diagnostic, reason};
use clap::Args;
use serde_json::{Value as Json, json};

use crate::failure::{self, Exit, Failure};
use crate::{flags, output, setup};

#[derive(Args)]
pub struct Flags {
    /// Within the checkout; by default FQDN.yml, HOSTNAME.yml or local.yml
    playbook: Vec<String>,
    /// The repository
    #[arg(short = 'U', long)]
    url: String,
    /// Where to check it out; by default ~/.ansible/pull/FQDN
    #[arg(short, long)]
    directory: Option<String>,
    /// A branch, tag or commit
    #[arg(short = 'C', long)]
    checkout: Option<String>,
    /// The module that checks it out
    #[arg(short, long, default_value = "git", value_parser = ["git", "subversion", "hg", "bzr"])]
    module_name: String,
    /// Clone all of its history
    #[arg(long)]
    full: bool,
    /// Discard what was changed in the checkout
    #[arg(long)]
    clean: bool,
    /// Take the submodules' latest commits
    #[arg(long)]
    track_subs: bool,
    /// Stop unless the commit has a good GPG signature
    #[arg(long)]
    verify_commit: bool,
    /// Accept the repository's host key if it is new
    #[arg(long)]
    accept_host_key: bool,
    /// The SSH key for the repository
    #[arg(long, alias = "key-file", value_name = "FILE")]
    private_key: Option<String>,
    /// Run the playbook only if the checkout changed
    #[arg(short, long)]
    only_if_changed: bool,
    /// Run the playbook even if the checkout failed
    #[arg(short, long)]
    force: bool,
    /// First wait for a random time of less than this
    #[arg(short, long, value_name = "SECONDS")]
    sleep: Option<u64>,
    /// Remove the checkout afterwards
    #[arg(long)]
    purge: bool,
    /// Change nothing but the checkout; predict what would change
    #[arg(long)]
    check: bool,
    /// Show how files change
    #[arg(long)]
    diff: bool,
    #[command(flatten)]
    tags: flags::Tags,
    /// More directories of modules, separated by colons
    #[arg(short = 'M', long, value_name = "PATH")]
    module_path: Vec<String>,
    /// Ask for the become password
    #[arg(short = 'K', long)]
    ask_become_pass: bool,
    /// A file or script that gives the become password
    #[arg(long, alias = "become-pass-file", value_name = "FILE")]
    become_password_file: Option<String>,
    /// A file or script that gives the login password
    #[arg(long, alias = "conn-pass-file", value_name = "FILE")]
    connection_password_file: Option<String>,
    /// The connection type, which is always local
    #[arg(short, long, value_parser = ["local"])]
    connection: Option<String>,
    #[command(flatten)]
    general: flags::General,
    #[command(flatten)]
    hosts: flags::Hosts,
    #[command(flatten)]
    vault: flags::Vault,
}

fn failed(what: &str, error: &std::io::Error) -> Failure {
    Diagnostic::new(format!("could not {what}: {}", reason(error))).into()
}

/// `--name=value` for each value, which keeps one that starts with a dash from being read as a flag.
fn each<'a>(name: &'a str, values: impl IntoIterator<Item = &'a String> + 'a) -> impl Iterator<Item = String> + 'a {
    values.into_iter().map(move |value| format!("--{name}={value}"))
}

fn exit_code(command: &mut Command) -> Exit {
    let status = command.status().map_err(|error| failed("run callsheet again", &error))?;
    Ok(status.code().map_or(failure::INTERRUPTED, |code| code as u8))
}

/// Runs an `adhoc` command, and gives each host's result too.
fn results(command: &mut Command) -> Result<(u8, Vec<Json>), Failure> {
    let tree = tempfile::tempdir().map_err(|error| failed("make a temporary directory", &error))?;
    let code = exit_code(command.arg("--tree").arg(tree.path()))?;
    let files = tree.path().read_dir().into_iter().flatten().flatten();
    Ok((code, files.filter_map(|file| serde_json::from_slice(&std::fs::read(file.path()).ok()?).ok()).collect()))
}

impl Flags {
    fn stage(&self, subcommand: &str) -> Result<Command, Failure> {
        let mut command = Command::new(std::env::current_exe().map_err(|error| failed("find this program", &error))?);
        command.arg0("callsheet").args([subcommand, "--connection=local"]).args(each("dialect", &self.general.dialect));
        command.args((0..self.general.verbose).map(|_| "-v")).args(each("module-path", &self.module_path));
        Ok(command)
    }

    /// An inventory that is not there may be in the checkout, or only outside it.
    fn inventories(&self, directory: &Path) -> Vec<String> {
        let present = self.hosts.inventory.iter().filter(|it| it.contains(',') || directory.join(it).exists());
        present.map(|source| format!("--inventory={source}")).collect()
    }

    fn vault_flags(&self) -> impl Iterator<Item = String> {
        each("vault-id", &self.vault.vault_id).chain(each("vault-password-file", &self.vault.vault_password_file))
    }

    /// This machine's fully qualified name, and the one that it calls itself.
    fn own_names(&self) -> Result<[String; 2], Failure> {
        let mut command = self.stage("adhoc")?;
        command.args(["localhost", "-i", "localhost,", "-m", "setup", "-a", "gather_subset=!all,!min,platform"]);
        // They are too few to stand for the host's facts in a cache.
        let (_, results) = results(command.env("ANSIBLE_CACHE_PLUGIN", "memory").stdout(Stdio::null()))?;
        let fact = |name: &str| Some(results.first()?["ansible_facts"][name].as_str()?.to_owned());
        let names = fact("ansible_fqdn").zip(fact("ansible_nodename"));
        Ok(names.ok_or_else(|| Diagnostic::new("could not learn this machine's name"))?.into())
    }

    fn checkout_arguments(&self, directory: &Path) -> Json {
        let (module, is_shallow) = (self.module_name.as_str(), !self.full);
        let (url, revision) = if matches!(module, "git" | "bzr") { ("name", "version") } else { ("repo", "revision") };
        let on = |wanted: bool| json!(wanted.then_some(true));
        let mut all = vec![
            (url, json!(self.url)),
            ("dest", json!(directory.to_string_lossy())),
            (revision, json!(self.checkout)),
            ("force", on(self.clean)),
            ("export", on(module == "subversion" && is_shallow)),
        ];
        if module == "git" {
            all.extend([
                ("depth", json!(is_shallow.then_some(1))),
                ("key_file", json!(self.private_key)),
                ("accept_hostkey", on(self.accept_host_key)),
                ("verify_commit", on(self.verify_commit)),
                ("track_submodules", on(self.track_subs)),
            ]);
        }
        all.into_iter().filter(|(_, value)| !value.is_null()).collect()
    }

    fn playbooks(&self, directory: &Path, fqdn: &str) -> Result<Vec<PathBuf>, Failure> {
        let usual = [fqdn, short(fqdn), "local"].map(|name| directory.join(format!("{name}.yml")));
        let named: Vec<_> = self.playbook.iter().map(|name| directory.join(name)).collect();
        let missing: Vec<_> = match usual.iter().find(|path| path.is_file()) {
            _ if !named.is_empty() => named.iter().filter(|path| !path.is_file()).collect(),
            Some(path) => return Ok(vec![path.clone()]),
            None => usual.iter().collect(),
        };
        if missing.is_empty() {
            return Ok(named);
        }
        let error = Diagnostic::new("Could not find a playbook to run.");
        let error = missing.iter().fold(error, |error, path| error.note(format!("there is no {}", path.display())));
        Err(Failure::new(failure::BAD_OPTIONS, error))
    }
}

fn short(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

pub fn run(flags: &Flags) -> Exit {
    let config = setup::config(&flags.general)?;
    let [fqdn, node] = flags.own_names()?;
    let usual = || config.path(keys::ANSIBLE_HOME).unwrap_or_default().join("pull").join(&fqdn);
    let directory = absolute(flags.directory.as_deref().map_or_else(usual, expand_home));
    if directory.exists() && !directory.is_dir() {
        return Err(Failure::options(format!("{} is not a valid or accessible directory.", directory.display())));
    }
    if let Some(seconds) = flags.sleep.map(|most| fastrand::u64(..most.max(1))).filter(|seconds| *seconds > 0) {
        output::print(&format!("Sleeping for {seconds} seconds..."));
        std::thread::sleep(Duration::from_secs(seconds));
    }
    let mut names = vec!["localhost", &fqdn, short(&fqdn), &node, short(&node), "127.0.0.1"];
    names.sort_unstable();
    names.dedup();
    let this_machine = names.join(",");

    let mut checkout = flags.stage("adhoc")?;
    let inventories = flags.inventories(".".as_ref());
    checkout.args(if inventories.is_empty() { vec!["--inventory=localhost,".to_owned()] } else { inventories });
    checkout.args(["all", "--limit", &this_machine, "-m", &flags.module_name]);
    checkout.args(["-a", &flags.checkout_arguments(&directory).to_string()]);
    let (code, results) = results(checkout.args(each("extra-vars", &flags.hosts.extra_vars)))?;
    if code != 0 && !flags.force {
        return Ok(code);
    } else if code != 0 {
        let warning = "Unable to update repository. Continuing with (forced) run of playbook.";
        output::notices(&config, 0).warning(&Diagnostic::new(warning));
    } else if flags.only_if_changed && !results.iter().any(|result| result["changed"] == true) {
        output::print("Repository has not changed, quitting.");
        return Ok(0);
    }

    let mut playbook = flags.stage("playbook")?;
    playbook.current_dir(&directory).args(flags.playbooks(&directory, &fqdn)?).args(flags.inventories(&directory));
    playbook.arg(format!("--limit={}", flags.hosts.limit.as_ref().unwrap_or(&this_machine)));
    playbook.args(each("extra-vars", &flags.hosts.extra_vars)).args(flags.vault_flags());
    playbook.args(each("tags", &flags.tags.tags)).args(each("skip-tags", &flags.tags.skip_tags));
    playbook.args(each("become-password-file", &flags.become_password_file));
    playbook.args(each("connection-password-file", &flags.connection_password_file));
    let switches = [
        ("--check", flags.check),
        ("--diff", flags.diff),
        ("--ask-become-pass", flags.ask_become_pass),
        ("--ask-vault-password", flags.vault.ask_vault_password),
        ("--flush-cache", flags.hosts.flush_cache),
    ];
    let code = exit_code(playbook.args(switches.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| name)))?;
    if flags.purge
        && let Err(error) = std::fs::remove_dir_all(&directory)
    {
        failed(&format!("remove {}", directory.display()), &error).report();
    }
    Ok(code)
}
