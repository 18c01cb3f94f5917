//! Files, directories and their content.

mod archives;
pub(crate) mod assemble;
pub(crate) mod blockinfile;
pub(crate) mod copy;
pub(crate) mod fetch;
pub(crate) mod file;
pub(crate) mod find;
pub(crate) mod ini_file;
pub(crate) mod lineinfile;
mod remote_tree;
pub(crate) mod replace;
pub(crate) mod slurp;
pub(crate) mod source;
pub(crate) mod stat;
pub(crate) mod tempfile;
pub(crate) mod unarchive;
