//! Where Ansible looks for files, collections and plugins. Nothing here runs what it finds.

mod catalog;
mod collections;
mod files;
mod groups;
mod successors;

pub use catalog::{Catalog, Found, Places, Plugin, Resolved};
pub use files::{FileSearch, absolute, expand_home, looks_like_role};
