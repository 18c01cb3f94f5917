//! Where Ansible looks for files, collections and plugins. Nothing here runs what it finds.
//!
//! The [`Catalog`] knows the [`Places`] to look in, and turns a task's action into a [`Resolved`]: native, or a
//! [`Plugin`] for Python. A [`FileSearch`] finds a task's `src` along its search path.

mod catalog;
mod collections;
mod files;
mod groups;
mod successors;

pub use catalog::{Catalog, Found, Places, Plugin, Resolved};
pub use files::{FileSearch, absolute, expand_home, looks_like_role};
