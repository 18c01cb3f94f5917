//! Where the two dialects' modules differ.

#[derive(Clone, Copy)]
pub(crate) struct Rules {
    /// `apt` marks what a package file depends on as automatically installed.
    pub marks_deb_dependencies: bool,
    /// `stat` reports `disk_usage_bytes`.
    pub reports_disk_usage: bool,
    /// `file` reports a `diff` even when none was asked for.
    pub file_always_diffs: bool,
    /// `assemble` predicts in check mode, instead of being skipped.
    pub assembles_in_check_mode: bool,
    /// `user` reports the groups that the account is in, not those that the task named.
    pub reports_memberships: bool,
    /// Copying a tree leaves the attributes of an existing directory alone if files go into or below it.
    pub spares_filled_directories: bool,
    /// `slurp` starts its errors with a capital.
    pub capitalizes_errors: bool,
    /// The message when a program cannot be started, in place of the reason.
    pub cannot_execute: Option<&'static str>,
    /// How `command` words an exit code other than zero.
    pub command_failed: &'static str,
}

impl Rules {
    pub(super) fn new(modern: bool) -> Self {
        Self {
            marks_deb_dependencies: modern,
            reports_disk_usage: modern,
            file_always_diffs: !modern,
            spares_filled_directories: modern,
            capitalizes_errors: modern,
            cannot_execute: modern.then_some("Error executing command."),
            reports_memberships: modern,
            assembles_in_check_mode: modern,
            command_failed: if modern {
                "The command exited with a non-zero return code."
            } else {
                "non-zero return code"
            },
        }
    }
}
