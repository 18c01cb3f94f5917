//! Which keywords each level of a playbook takes.

use callsheet_source::{Diagnostic, Result};
use callsheet_value::{Dict, Value};

macro_rules! nearest_wins {
    ($($variant:ident $name:literal,)*) => {
        /// A keyword that is handed down until a nearer level sets it again.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Keyword { $($variant,)* }

        impl Keyword {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub(crate) fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

nearest_wins! {
    AnyErrorsFatal "any_errors_fatal",
    Become "become",
    BecomeExe "become_exe",
    BecomeFlags "become_flags",
    BecomeMethod "become_method",
    BecomeUser "become_user",
    CheckMode "check_mode",
    Connection "connection",
    Debugger "debugger",
    DelegateFacts "delegate_facts",
    DelegateTo "delegate_to",
    Diff "diff",
    IgnoreErrors "ignore_errors",
    IgnoreUnreachable "ignore_unreachable",
    NoLog "no_log",
    Notify "notify",
    Port "port",
    RemoteUser "remote_user",
    RunOnce "run_once",
    Throttle "throttle",
    Timeout "timeout",
}

const EVERYWHERE: &str = "any_errors_fatal become become_exe become_flags become_method become_user check_mode \
    collections connection debugger diff environment ignore_errors ignore_unreachable module_defaults name no_log port \
    remote_user run_once tags throttle timeout vars";

/// A level of a playbook: what errors call it, and its keywords.
#[derive(Clone, Copy)]
pub(crate) struct Level {
    title: &'static str,
    words: &'static [&'static str],
}

const OF_TASKS: &str = "action args async changed_when delay delegate_facts delegate_to failed_when local_action loop \
    loop_control notify poll register retries until when";
const OF_INCLUDES: &str = "action args collections debugger ignore_errors loop loop_control name no_log register \
    run_once tags timeout vars when";

pub(crate) const PLAY: Level = Level {
    title: "Play",
    words: &[
        EVERYWHERE,
        "fact_path force_handlers gather_facts gather_subset gather_timeout handlers hosts max_fail_percentage order \
         post_tasks pre_tasks roles serial strategy tasks user validate_argspec vars_files vars_prompt",
    ],
};
pub(crate) const PLAYBOOK_IMPORT: Level = Level {
    title: "PlaybookInclude",
    words: &[EVERYWHERE, "import_playbook ansible.builtin.import_playbook ansible.legacy.import_playbook when"],
};
pub(crate) const ROLE: Level = Level { title: "Role", words: &[EVERYWHERE, "delegate_facts delegate_to role when"] };
pub(crate) const ROLE_META: Level =
    Level { title: "RoleMetadata", words: &[EVERYWHERE, "allow_duplicates argument_specs dependencies galaxy_info"] };
pub(crate) const BLOCK: Level =
    Level { title: "Block", words: &[EVERYWHERE, "always block delegate_facts delegate_to notify rescue when"] };
pub(crate) const TASK: Level = Level { title: "Task", words: &[EVERYWHERE, OF_TASKS] };
pub(crate) const HANDLER: Level = Level { title: "Handler", words: &[EVERYWHERE, OF_TASKS, "listen"] };
pub(crate) const INCLUDE: Level = Level { title: "TaskInclude", words: &[OF_INCLUDES] };
pub(crate) const HANDLER_INCLUDE: Level = Level { title: "HandlerTaskInclude", words: &[OF_INCLUDES, "listen"] };
pub(crate) const LOOP_CONTROL: Level =
    Level { title: "LoopControl", words: &["break_when extended extended_allitems index_var label loop_var pause"] };

impl Level {
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.words.iter().flat_map(|words| words.split(' '))
    }

    pub fn takes(self, name: &str) -> bool {
        self.names().any(|known| known == name)
    }

    pub fn refusal(self, key: &Value) -> Diagnostic {
        let name = key.to_text();
        Diagnostic::new(format!("'{name}' is not a valid attribute for a {}", self.title))
            .at(key.span())
            .suggest(&name, self.names())
            .highlighting(name)
    }

    pub fn check(self, entry: &Dict) -> Result<()> {
        match entry.keys().find(|key| !key.as_str().is_some_and(|name| self.takes(name))) {
            Some(key) => Err(self.refusal(key)),
            None => Ok(()),
        }
    }
}

/// Every keyword of any level.
pub fn keyword_names() -> impl Iterator<Item = &'static str> {
    [PLAY, ROLE, BLOCK, HANDLER].into_iter().flat_map(Level::names)
}

/// Whether it belongs beside a task's module. `name` and `port` are left out: they are likelier meant as options.
pub fn is_task_keyword(name: &str) -> bool {
    (TASK.takes(name) || name.starts_with("with_")) && !matches!(name, "name" | "port")
}
