//! Packages, their repositories, and source checkouts.

pub(crate) mod apt;
mod apt_get;
pub(crate) mod apt_repository;
mod deb_file;
pub(crate) mod dnf;
mod dnf_program;
mod dpkg;
pub(crate) mod git;
pub(crate) mod package;
pub(crate) mod package_facts;
pub(crate) mod pip;
pub(crate) mod yum_repository;

use crate::prelude::*;

/// A name that starts with a dash would be an option to the package manager.
fn refuse_options<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<()> {
    match names.into_iter().find(|name| name.starts_with('-')) {
        Some(name) => bail!("No package matching '{name}' is available"),
        None => Ok(()),
    }
}

/// The `umask` option: octal text, or a number.
fn umask(option: &Option<Json>) -> Result<Option<u32>> {
    let parse =
        |value: &Json| value.as_u64().map(|bits| bits as u32).or_else(|| u32::from_str_radix(value.as_str()?, 8).ok());
    option.as_ref().map(|value| parse(value).ok_or_else(|| Failure::new("umask must be an octal integer"))).transpose()
}
