//! Where the two dialects' modules differ.

#[derive(Clone, Copy)]
pub(crate) struct Rules {
    /// `stat` reports `disk_usage_bytes`.
    pub reports_disk_usage: bool,
    /// How `command` words an exit code other than zero.
    pub command_failed: &'static str,
}

impl Rules {
    pub(super) fn new(modern: bool) -> Self {
        Self {
            reports_disk_usage: modern,
            command_failed: if modern {
                "The command exited with a non-zero return code."
            } else {
                "non-zero return code"
            },
        }
    }
}
