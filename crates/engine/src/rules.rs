//! Where the dialects differ, outside templating.

use callsheet_config::Version;
use callsheet_value::Dialect;

pub(crate) struct Rules {
    /// What `ansible_version` says.
    pub version: Version,
    /// `set_fact` reads the text `yes`, `no`, `true` and `false` as booleans.
    pub facts_read_booleans: bool,
    /// Text that a template gave may be used as an expression or rendered again, unless it is marked unsafe.
    pub results_are_trusted: bool,
    /// `debug: var` shows `ansible_loop_var` and the item.
    pub debug_shows_loop_var: bool,
    /// What `debug: var` shows for an undefined name; otherwise it shows the error.
    pub undefined_placeholder: Option<&'static str>,
    /// An `ansible_managed` variable beats the setting.
    pub managed_is_a_variable: bool,
    /// `group_by` turns spaces into dashes.
    pub group_names_lose_spaces: bool,
    /// `add_host` and `group_by` learn that they changed something too late to notify, unless `changed_when` says so.
    pub inventory_changes_are_late: bool,
    /// The fact cache's files have a prefix and a wrapper.
    pub cache_wraps_facts: bool,
    /// A failure to render is reported with `changed: false`.
    pub errors_say_unchanged: bool,
    /// The text of the `template` lookup is read as a list or dictionary where it can be.
    pub template_lookup_converts: bool,
    /// The `template` lookup takes `trim_blocks`.
    pub template_lookup_may_not_trim: bool,
    /// The warning about a reserved name says where it is defined.
    pub reserved_names_are_placed: bool,
    /// The registered items of a loop hold their module's arguments.
    pub items_keep_invocation: bool,
    /// Messages name a type as `<class 'int'>`.
    pub types_show_as_classes: bool,
    /// A dictionary given to `with_*` is the terms themselves, rather than one term.
    pub loops_take_bare_dicts: bool,
    /// `nested` and `together` take a text as its letters and refuse a number, rather than take each as a list of one.
    pub lookups_iterate_single_values: bool,
    /// `debug` shows a `var` that is not text as it is, rather than fail.
    pub debug_takes_any_var: bool,
    /// A retry is reported with the number of the attempt to come, and so with one retry fewer left.
    pub retries_count_ahead: bool,
    /// A result still says `failed` where `failed_when` excuses spent retries, or a loop with a broken item.
    pub forgiven_results_say_failed: bool,
    /// An item that cannot be rendered fails the whole task, and later items do not run.
    pub errors_end_loops: bool,
    /// `failed_when` and `until` have a say in what `copy` and its relatives find wrong on the controller.
    pub transfer_errors_are_results: bool,
    /// A task's `timeout` must lie between 0 and this.
    pub max_timeout: Option<f64>,
    /// A loop under `no_log` ends with a result of its own.
    pub hidden_loops_show_their_sum: bool,
    /// The label of an item under `no_log`.
    pub hidden_label: Option<&'static str>,
    /// `ignore_errors` or `ignore_unreachable` on any item excuses the whole loop; otherwise every bad item needs it.
    pub one_item_excuses_all: bool,
    /// The recap counts a handler's failure as `failed`, even if the top-level block's `rescue` follows.
    pub rescued_handlers_count_as_failed: bool,
    /// A `tasks_from` that `include_role` can't find fails the host, and not the run. New in 2.21.
    pub role_files_are_rescuable: bool,
    /// `files/x` is looked for as `files/files/x` first.
    pub file_search_repeats_kind: bool,
    /// The `first_found` lookup searches `templates` or `vars` in a task that takes those, as `with_first_found` does.
    pub first_found_follows_action: bool,
    /// `hostvars` lists the implicit localhost.
    pub hostvars_lists_localhost: bool,
    /// `delegate_to` must have its variables even where `when` skips the task.
    pub delegate_precedes_when: bool,
    /// A registered failure has the key `exception`.
    pub failures_have_exception: bool,
    /// A result has `changed_when_result` and `break_when_result` even where those conditions could be evaluated.
    pub records_all_verdicts: bool,
    /// An empty loop's result has `skip_reason`, besides `skipped_reason`.
    pub empty_loops_have_skip_reason: bool,
    /// A loop's `label` that can't be rendered fails its item, rather than earning a warning. Until 2.21.
    pub bad_labels_fail: bool,
    /// A host goes straight past a role that it has run, rather than waiting at each of its tasks.
    pub repeated_roles_are_jumped: bool,
    /// `any_errors_fatal` and `ignore_errors` are scheduled by as written, so that any template turns them on. Mended
    /// in 2.21.
    pub fatal_is_not_rendered: bool,
    /// A registered result always has `failed`, and has `skipped` only if it was. New in 2.21.
    pub results_always_say_failed: bool,
    /// A task's conditions can read its result as `_task`. New in 2.21.
    pub tasks_read_own_results: bool,
    /// `loop_var` and `index_var` must be names that a template can use.
    pub loop_names_are_checked: bool,
}

impl Rules {
    pub fn of(dialect: Dialect, jinja2_native: bool) -> Self {
        let classic = dialect == Dialect::Classic;
        Self {
            version: if classic { Version::new(2, 18, 19) } else { Version::new(2, 21, 5) },
            facts_read_booleans: classic && !jinja2_native,
            results_are_trusted: classic,
            debug_shows_loop_var: classic,
            undefined_placeholder: classic.then_some("VARIABLE IS NOT DEFINED!"),
            managed_is_a_variable: !classic,
            group_names_lose_spaces: classic,
            inventory_changes_are_late: classic,
            cache_wraps_facts: !classic,
            errors_say_unchanged: !classic,
            template_lookup_converts: classic,
            template_lookup_may_not_trim: !classic,
            reserved_names_are_placed: !classic,
            items_keep_invocation: classic,
            types_show_as_classes: classic,
            loops_take_bare_dicts: classic,
            lookups_iterate_single_values: !classic,
            debug_takes_any_var: classic,
            retries_count_ahead: !classic,
            forgiven_results_say_failed: classic,
            errors_end_loops: classic,
            transfer_errors_are_results: classic,
            max_timeout: (!classic).then_some(1e8),
            hidden_loops_show_their_sum: classic,
            hidden_label: (!classic).then_some("(censored due to no_log)"),
            one_item_excuses_all: !classic,
            rescued_handlers_count_as_failed: classic,
            role_files_are_rescuable: !classic,
            file_search_repeats_kind: classic,
            first_found_follows_action: !classic,
            hostvars_lists_localhost: classic,
            delegate_precedes_when: !classic,
            failures_have_exception: !classic,
            records_all_verdicts: !classic,
            empty_loops_have_skip_reason: !classic,
            bad_labels_fail: classic,
            repeated_roles_are_jumped: !classic,
            fatal_is_not_rendered: classic,
            results_always_say_failed: !classic,
            tasks_read_own_results: !classic,
            loop_names_are_checked: !classic,
        }
    }

    /// Takes the installed ansible-core's version, and leaves out what is newer, if that is of the same dialect.
    pub fn for_installed(mut self, installed: Option<Version>) -> Self {
        if let Some(version) = installed.filter(|version| version.dialect() == self.version.dialect()) {
            self.version = version;
        }
        let before_2_21 = self.version.dialect() == Dialect::Modern && self.version < Version::new(2, 21, 0);
        self.results_always_say_failed &= !before_2_21;
        self.role_files_are_rescuable &= !before_2_21;
        self.tasks_read_own_results &= !before_2_21;
        self.bad_labels_fail |= before_2_21;
        self.fatal_is_not_rendered |= before_2_21;
        self
    }
}
