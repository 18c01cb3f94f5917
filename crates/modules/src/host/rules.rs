//! Where the two dialects' modules differ.

#[derive(Clone, Copy)]
pub(crate) struct Rules {
    /// Null for a text option that has a default counts as empty text, instead of failing.
    pub null_is_empty_text: bool,
    /// The patterns of `lineinfile` and `blockinfile` see bytes, so `\w` and `.` know nothing of UTF-8.
    pub patterns_match_bytes: bool,
    /// `lineinfile` and `replace` read any line end as `\n`, and write it so.
    pub normalizes_line_ends: bool,
    /// A tree that is copied within a host gets `directory_mode` at its top, and is cloned whole into a new `dest`.
    pub clones_remote_trees: bool,
    /// Results hide the user and password in a URL.
    pub masks_urls: bool,
    /// An exception gives a plain failure, rather than a report of the module's output.
    pub exceptions_are_results: bool,
    /// In check mode, `git` fails for a version that the remote can't give.
    pub checks_unknown_revisions: bool,
    /// `getent` refuses an empty `split`, rather than taking it as unset.
    pub getent_needs_separator: bool,
    /// `apt` marks what a package file depends on as automatically installed.
    pub marks_deb_dependencies: bool,
    /// `stat` reports `disk_usage_bytes`.
    pub reports_disk_usage: bool,
    /// `file` reports a `diff` even when none was asked for.
    pub file_always_diffs: bool,
    /// `assemble` predicts in check mode, instead of being skipped.
    pub assembles_in_check_mode: bool,
    /// `failed_when` and `until` have no say when `unarchive` finds no `dest`.
    pub missing_dest_aborts: bool,
    /// `user` fails for `append` without `groups`, instead of warning.
    pub append_needs_groups: bool,
    /// `user` reports the groups that the account is in, not those that the task named.
    pub reports_memberships: bool,
    /// Copying a tree leaves the attributes of an existing directory alone if files go into or below it.
    pub spares_filled_directories: bool,
    /// `setup` lists each volume group's logical volumes.
    pub groups_logical_volumes: bool,
    /// `setup` knows the firmware of CloudStack and Linode.
    pub knows_more_clouds: bool,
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
            null_is_empty_text: modern,
            patterns_match_bytes: !modern,
            normalizes_line_ends: modern,
            clones_remote_trees: modern,
            masks_urls: modern,
            exceptions_are_results: modern,
            checks_unknown_revisions: modern,
            getent_needs_separator: modern,
            marks_deb_dependencies: modern,
            reports_disk_usage: modern,
            file_always_diffs: !modern,
            spares_filled_directories: modern,
            groups_logical_volumes: modern,
            knows_more_clouds: modern,
            capitalizes_errors: modern,
            cannot_execute: modern.then_some("Error executing command."),
            append_needs_groups: modern,
            reports_memberships: modern,
            assembles_in_check_mode: modern,
            missing_dest_aborts: modern,
            command_failed: if modern {
                "The command exited with a non-zero return code."
            } else {
                "non-zero return code"
            },
        }
    }
}
