//! Files, folders and their content.

pub(crate) mod blockinfile;
pub(crate) mod copy;
pub(crate) mod file;
pub(crate) mod lineinfile;
pub(crate) mod stat;
