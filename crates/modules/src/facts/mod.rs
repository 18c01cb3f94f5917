//! `setup`: facts about the host, read from `/proc`, `/sys` and netlink wherever those answer.

mod devices;
pub(crate) mod distribution;
mod hardware;
mod local;
pub(crate) mod managers;
pub(crate) mod mounts;
mod netlink;
mod network;
mod platform;
mod security;
mod storage_names;
mod sysfs;
mod virtualization;

use std::time::Duration;

use callsheet_regex::fnmatch;
pub(crate) use virtualization::is_chroot;

use crate::prelude::*;

/// Gathers facts about the host.
#[derive(Args)]
pub(crate) struct Setup {
    /// Which groups of facts to gather; `!` before a name leaves it out.
    #[arg(default = "all")]
    gather_subset: Vec<String>,
    /// Shell patterns for the names to return.
    filter: Vec<String>,
    /// The directory of `*.fact` files for `ansible_local`.
    #[arg(default = "/etc/ansible/facts.d")]
    fact_path: HostPath,
    /// Seconds to wait for a mount or a program that does not answer.
    #[arg(default = "10")]
    gather_timeout: u32,
    /// The interpreter that `ansible_python` describes.
    #[arg(name = "_python")]
    python: Option<String>,
}

/// What a collector works with.
struct Probe<'a> {
    host: &'a Host<'a>,
    args: &'a Setup,
    /// These two may send the task to Python, so they are found before any collector runs a program.
    distribution: Option<Json>,
    package_manager: Option<&'static str>,
}

impl Probe<'_> {
    fn timeout(&self) -> Duration {
        Duration::from_secs(self.args.gather_timeout.into())
    }

    /// The output of a program, if the host has it and it succeeds in time.
    fn output(&self, program: &str, arguments: &[&str]) -> Option<String> {
        Some(self.host.tool(program).ok()?.args(arguments).limit(self.timeout()).succeed().ok()?.stdout)
    }
}

struct Collector {
    name: &'static str,
    minimal: bool,
    /// Other subset names that select it.
    aliases: &'static str,
    needs: &'static str,
    /// Gives an object whose keys lack the `ansible_` prefix.
    collect: fn(&Probe) -> Json,
}

const fn minimal(
    name: &'static str,
    aliases: &'static str,
    needs: &'static str,
    collect: fn(&Probe) -> Json,
) -> Collector {
    Collector { name, minimal: true, aliases, needs, collect }
}

const fn further(
    name: &'static str,
    aliases: &'static str,
    needs: &'static str,
    collect: fn(&Probe) -> Json,
) -> Collector {
    Collector { name, minimal: false, aliases, needs, collect }
}

const COLLECTORS: &[Collector] = &[
    minimal(
        "platform",
        "system kernel kernel_version machine python_version architecture machine_id",
        "",
        platform::platform,
    ),
    minimal(
        "distribution",
        "distribution_version distribution_release distribution_major_version os_family",
        "",
        |probe| json!(probe.distribution),
    ),
    minimal("lsb", "", "", distribution::lsb),
    minimal("selinux", "", "", security::selinux),
    minimal("apparmor", "", "", security::apparmor),
    minimal("fips", "", "", security::fips),
    minimal("caps", "system_capabilities system_capabilities_enforced", "", security::capabilities),
    minimal("pkg_mgr", "", "distribution", |probe| json!({"pkg_mgr": probe.package_manager})),
    minimal("service_mgr", "", "platform distribution", |probe| json!({"service_mgr": managers::services(probe.host)})),
    minimal("cmdline", "", "", platform::kernel_arguments),
    minimal("date_time", "", "", platform::date_time),
    minimal("env", "", "", |probe| json!({"env": probe.host.environment()})),
    minimal("dns", "", "", network::resolver),
    minimal("python", "", "", platform::python),
    minimal("local", "", "", local::facts),
    minimal(
        "ssh_pub_keys",
        "ssh_host_pub_keys ssh_host_key_dsa_public ssh_host_key_rsa_public ssh_host_key_ecdsa_public \
         ssh_host_key_ed25519_public",
        "",
        security::host_keys,
    ),
    minimal(
        "user",
        "user_id user_uid user_gid user_gecos user_dir user_shell real_user_id effective_user_id effective_group_ids",
        "",
        platform::user,
    ),
    further("chroot", "is_chroot", "", |probe| json!({"is_chroot": is_chroot(probe.host)})),
    further("loadavg", "", "", hardware::load),
    further("systemd", "", "", managers::systemd),
    further("hardware", "processor processor_cores processor_count mounts devices", "platform", hardware::facts),
    further(
        "network",
        "interfaces default_ipv4 default_ipv6 all_ipv4_addresses all_ipv6_addresses",
        "platform distribution",
        network::facts,
    ),
    further(
        "virtual",
        "virtualization_type virtualization_role virtualization_tech_guest virtualization_tech_host",
        "",
        virtualization::facts,
    ),
    further("fibre_channel_wwn", "", "", storage_names::fibre_channel),
    further("iscsi", "", "", storage_names::iscsi),
    further("nvme", "", "", storage_names::nvme),
    further("facter", "", "", local::facter),
    further("ohai", "", "", |probe| local::from_program(probe, "ohai", &[])),
];

impl Collector {
    fn names(&self) -> impl Iterator<Item = &'static str> {
        self.aliases.split_whitespace().chain([self.name])
    }
}

fn select(subsets: &[String]) -> Result<Vec<&'static Collector>> {
    let listed = |name: &str| subsets.iter().any(|subset| subset == name);
    let known =
        |name: &str| ["all", "min"].contains(&name) || COLLECTORS.iter().flat_map(Collector::names).any(|n| n == name);
    if let Some(unknown) = subsets.iter().find(|subset| !subset.starts_with('!') && !known(subset)) {
        let mut names: Vec<&str> = COLLECTORS.iter().flat_map(Collector::names).collect();
        names.sort_unstable();
        bail!("Bad subset '{unknown}' given to Ansible. gather_subset options allowed: all, {}", names.join(", "));
    }
    let wanted = |collector: &&Collector| {
        let by_group =
            if collector.minimal { !listed("!min") } else { (listed("all") || subsets.is_empty()) && !listed("!all") };
        collector.names().any(listed) || (by_group && !listed(&format!("!{}", collector.name)))
    };
    let needed: Vec<&str> = COLLECTORS.iter().filter(wanted).flat_map(|c| c.needs.split_whitespace()).collect();
    Ok(COLLECTORS.iter().filter(|collector| wanted(collector) || needed.contains(&collector.name)).collect())
}

impl Module for Setup {
    const UNDOABLE: bool = true;
    const GIVES_FACTS: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, _: &mut Plan<'a>) -> Result<()> {
        let collectors = select(&self.gather_subset)?;
        let wants = |name| collectors.iter().any(|collector| collector.name == name);
        if wants("virtual") && virtualization::is_for_python() {
            fall_back!("the facts of OpenVZ or oVirt");
        }
        let distribution =
            (wants("distribution") || wants("pkg_mgr")).then(|| distribution::facts(host)).transpose()?;
        let package_manager = distribution
            .as_ref()
            .filter(|_| wants("pkg_mgr"))
            .map(|facts| managers::packages(host, facts))
            .transpose()?;
        let probe = Probe { host, args: self, distribution, package_manager };
        let mut facts = Map::new();
        for collector in collectors {
            let prefix = if matches!(collector.name, "facter" | "ohai") { collector.name } else { "ansible" };
            let collected = object((collector.collect)(&probe)).into_iter();
            facts.extend(collected.map(|(name, value)| (format!("{prefix}_{}", name.replace('-', "_")), value)));
        }
        facts.extend(object(json!({"gather_subset": self.gather_subset, "module_setup": true})));
        let filters = self.filter.iter().filter(|filter| !filter.is_empty());
        let filters: Vec<_> = filters.flat_map(|f| [f.clone(), format!("ansible_{f}")]).collect();
        facts.retain(|name, _| filters.is_empty() || filters.iter().any(|filter| fnmatch(filter, name)));
        host.set("ansible_facts", facts);
        Ok(())
    }
}

/// The value of `name` in lines such as `name: value` or `name=value`.
fn field<'a>(text: &'a str, name: &str, separator: char) -> Option<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once(separator))
        .find(|(key, _)| key.trim() == name)
        .map(|pair| pair.1.trim())
}

/// The members of several objects as one.
fn merged(parts: impl IntoIterator<Item = Json>) -> Json {
    parts.into_iter().flat_map(object).collect::<Map>().into()
}
