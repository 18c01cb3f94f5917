//! Every native module, one line each.

use std::sync::LazyLock;

use crate::{Spec, commands, facts, files, system};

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
