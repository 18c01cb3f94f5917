//! Every native module, one line each.

use std::sync::LazyLock;

use crate::{Spec, commands, facts, files, net, packages, system};

static MODULES: LazyLock<Vec<Spec>> = LazyLock::new(|| {
    vec![
        Spec::of::<commands::command::Command>("ansible.builtin.command", &[]),
        Spec::of::<commands::command::Shell>("ansible.builtin.shell", &[]),
        Spec::of::<commands::ping::Ping>("ansible.builtin.ping", &[]),
        Spec::of::<facts::Setup>("ansible.builtin.setup", &[]),
        Spec::of::<files::blockinfile::BlockInFile>("ansible.builtin.blockinfile", &[]),
        Spec::of::<files::copy::Copy>("ansible.builtin.copy", &[]),
        Spec::of::<files::file::File>("ansible.builtin.file", &[]),
        Spec::of::<files::lineinfile::LineInFile>("ansible.builtin.lineinfile", &[]),
        Spec::of::<files::stat::Stat>("ansible.builtin.stat", &[]),
        Spec::of::<system::group::Group>("ansible.builtin.group", &[]),
        Spec::of::<system::user::User>("ansible.builtin.user", &[]),
        Spec::of::<files::replace::Replace>("ansible.builtin.replace", &[]),
        Spec::of::<files::slurp::Slurp>("ansible.builtin.slurp", &[]),
        Spec::of::<files::fetch::Fetch>("ansible.builtin.fetch", &[]),
        Spec::of::<files::tempfile::TempFile>("ansible.builtin.tempfile", &[]),
        Spec::of::<files::find::Find>("ansible.builtin.find", &[]),
        Spec::of::<files::assemble::Assemble>("ansible.builtin.assemble", &[]),
        Spec::of::<files::unarchive::Unarchive>("ansible.builtin.unarchive", &[]),
        Spec::of::<commands::script::Script>("ansible.builtin.script", &[]),
        Spec::of::<net::get_url::GetUrl>("ansible.builtin.get_url", &[]),
        // The `url` lookup uses it.
        Spec::of::<net::uri::Uri>("ansible.builtin.uri", &[]).also_on_controller::<net::uri::Uri>(),
        Spec::of::<net::wait_for::WaitFor>("ansible.builtin.wait_for", &[]),
        Spec::of::<files::ini_file::IniFile>("community.general.ini_file", &[]),
        Spec::of::<system::service::Service>("ansible.builtin.service", &[]),
        Spec::of::<system::service_facts::ServiceFacts>("ansible.builtin.service_facts", &[]),
        Spec::of::<system::getent::Getent>("ansible.builtin.getent", &[]),
        Spec::of::<system::cron::Cron>("ansible.builtin.cron", &[]),
        Spec::of::<system::hostname::Hostname>("ansible.builtin.hostname", &[]),
        Spec::of::<packages::apt::Apt>("ansible.builtin.apt", &[]),
        Spec::of::<packages::package::Package>("ansible.builtin.package", &[]),
        Spec::of::<packages::package_facts::PackageFacts>("ansible.builtin.package_facts", &[]),
        Spec::of::<packages::apt_repository::AptRepository>("ansible.builtin.apt_repository", &[]),
        Spec::of::<packages::yum_repository::YumRepository>("ansible.builtin.yum_repository", &[]),
        Spec::of::<packages::pip::Pip>("ansible.builtin.pip", &[]),
        Spec::of::<packages::git::Git>("ansible.builtin.git", &[]),
        Spec::of::<system::authorized_key::AuthorizedKey>("ansible.posix.authorized_key", &[]),
        Spec::of::<system::sysctl::Sysctl>("ansible.posix.sysctl", &[]),
        Spec::of::<system::mount::Mount>("ansible.posix.mount", &[]),
        Spec::of::<system::firewalld::Firewalld>("ansible.posix.firewalld", &[]),
        Spec::of::<system::modprobe::Modprobe>("community.general.modprobe", &[]),
        Spec::of::<system::pam_limits::PamLimits>("community.general.pam_limits", &[]),
        Spec::of::<system::pamd::Pamd>("community.general.pamd", &[]),
        Spec::of::<system::systemd::Systemd>("ansible.builtin.systemd", &["systemd_service"]),
        Spec::of::<packages::dnf::Dnf>("ansible.builtin.dnf", &["yum", "dnf5"]),
    ]
});

pub fn all() -> &'static [Spec] {
    &MODULES
}

/// Finds a module by a short or a fully qualified name.
pub fn find(name: &str) -> Option<&'static Spec> {
    let (collection, short) = name.rsplit_once('.').unwrap_or(("ansible.builtin", name));
    let spec = all().iter().find(|spec| spec.name == short || spec.aliases.contains(&short))?;
    // Ansible redirects the builtin names of modules that moved to collections.
    let own = spec.full_name.rsplit_once('.').map(|(own, _)| own);
    (matches!(collection, "ansible.builtin" | "ansible.legacy") || own == Some(collection)).then_some(spec)
}
