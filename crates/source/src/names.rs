//! The several spellings of one plugin's name.

/// A plugin's name without `ansible.builtin.` or `ansible.legacy.`.
pub fn short_name(plugin: &str) -> &str {
    plugin.trim_start_matches("ansible.builtin.").trim_start_matches("ansible.legacy.")
}
