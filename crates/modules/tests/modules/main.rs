//! The modules through their public interface. `tests/hosts` compares their results with Ansible's.

mod bytes;
mod calls;
mod differences;
mod fallbacks;
mod slots;
mod support;
