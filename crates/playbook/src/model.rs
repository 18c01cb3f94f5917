//! The loaded tree.

use std::path::PathBuf;
use std::sync::Arc;

use callsheet_search::{Found, Resolved};
use callsheet_source::Span;
use callsheet_value::{Dict, Str, Value};

use crate::{Context, Role};

pub struct Playbook {
    pub path: PathBuf,
    pub plays: Vec<Arc<Play>>,
}

/// The part of a play that its tasks need while they load.
#[derive(Debug, Default)]
pub struct PlayHead {
    pub name: Option<Value>,
    pub hosts: Value,
    /// The directory of the file that holds the play.
    pub dir: PathBuf,
    pub vars: Dict,
    pub vars_files: Vec<Value>,
    pub span: Option<Span>,
}

impl PlayHead {
    /// Its name, or else its `hosts`, before templates are rendered.
    pub fn written_title(&self) -> String {
        match &self.name {
            Some(name) => name.to_text(),
            None => self.hosts.one_or_many().iter().map(Value::to_text).collect::<Vec<_>>().join(","),
        }
    }
}

pub struct Play {
    pub head: Arc<PlayHead>,
    /// What every task and handler of the play inherits.
    pub context: Arc<Context>,
    pub prompts: Vec<Prompt>,
    pub serial: Option<Value>,
    pub strategy: Option<Value>,
    pub order: Option<Value>,
    pub max_fail_percentage: Option<Value>,
    pub force_handlers: Option<Value>,
    pub gather_facts: Option<Value>,
    pub gathering: Arc<Task>,
    /// `pre_tasks`, the roles with `tasks`, and `post_tasks`. Handlers are flushed after each.
    pub sections: [Vec<Node>; 3],
    pub handlers: Vec<HandlerGroup>,
    /// The roles that are listed or imported.
    pub roles: Vec<Arc<Role>>,
}

/// Handlers written one after another. Of two with one name the later group's is meant, and within a group the first.
pub type HandlerGroup = Vec<Arc<Task>>;

pub(crate) fn handler_groups(nodes: &[Node]) -> Vec<HandlerGroup> {
    let group = |nodes| {
        let mut handlers = Vec::new();
        walk_tasks(nodes, false, &mut |handler| handlers.push(handler.clone()));
        handlers
    };
    nodes.chunks(1).map(group).collect()
}

pub struct Prompt {
    pub name: String,
    /// `prompt`, `default`, `private`, `confirm`, `encrypt`, `salt_size`, `salt` and `unsafe`.
    pub options: Dict,
}

#[derive(Clone)]
pub enum Node {
    Task(Arc<Task>),
    Block(Arc<Block>),
    Role(Arc<RoleBody>),
}

impl Node {
    pub(crate) fn plain_block(tasks: Vec<Self>) -> Self {
        Self::Block(Arc::new(Block { tasks, rescue: Vec::new(), always: Vec::new() }))
    }
}

pub struct Block {
    pub tasks: Vec<Node>,
    pub rescue: Vec<Node>,
    pub always: Vec<Node>,
}

pub struct RoleBody {
    pub role: Arc<Role>,
    pub dependencies: Vec<Node>,
    pub tasks: Vec<Node>,
}

#[derive(Clone, Debug)]
pub struct Task {
    /// Differs between any two tasks loaded by one process.
    pub id: u64,
    pub name: Option<Str>,
    pub span: Option<Span>,
    /// The module or action, as written.
    pub action: Str,
    /// `None` while the action is still a template.
    pub resolved: Option<Arc<Resolved>>,
    pub args: Dict,
    /// Templates that give whole dictionaries of arguments, the weakest first. `args` beats them.
    pub arg_templates: Vec<Value>,
    /// Inherited keywords, with the task's own on top.
    pub context: Arc<Context>,
    /// For a dynamic include, what the tasks that it brings inherit.
    pub outer: Arc<Context>,
    pub own_vars: Dict,
    pub looping: Option<Loop>,
    pub register: Option<Value>,
    pub changed_when: Vec<Value>,
    pub failed_when: Vec<Value>,
    pub until: Vec<Value>,
    pub retries: Option<Value>,
    pub delay: Option<Value>,
    pub async_limit: Option<Value>,
    pub poll: Option<Value>,
    pub listen: Vec<Value>,
    /// The file's directories, roles first, for `src` and lookups.
    pub search_path: Arc<[PathBuf]>,
}

#[derive(Clone, Debug, Default)]
pub struct Loop {
    pub items: Value,
    /// The `x` of `with_x`.
    pub lookup: Option<String>,
    pub loop_var: Option<Value>,
    pub index_var: Option<Value>,
    pub label: Option<Value>,
    pub pause: Option<Value>,
    pub extended: Option<Value>,
    pub extended_allitems: Option<Value>,
    pub break_when: Vec<Value>,
}

impl Task {
    /// The short name of the native action that it runs.
    pub fn native(&self) -> Option<&'static str> {
        if let Found::Native(name) = self.resolved.as_ref()?.found { Some(name) } else { None }
    }

    /// Its name, or what stands for one, without the role's.
    pub fn own_title(&self) -> String {
        match (&self.name, self.native()) {
            (Some(name), _) => name.to_string(),
            (None, Some("include_role")) => {
                let role = self.args.get("name").or(self.args.get("role"));
                format!("{} : {}", self.action, role.map(Value::to_text).unwrap_or_default())
            }
            (None, _) => self.action.to_string(),
        }
    }

    /// `title` as a header shows it, behind the role's name.
    pub fn titled(&self, title: String) -> String {
        match &self.context.role {
            Some(role) if self.native() != Some("include_role") => format!("{} : {title}", role.definition.full_name),
            _ => title,
        }
    }

    /// Its header before templates are rendered, which is the same in every run.
    pub fn written_title(&self) -> String {
        self.titled(self.own_title())
    }

    /// As [`Self::written_title`], but a handler without a name is known by the topics that it listens to.
    pub fn handler_title(&self) -> String {
        let topics: Vec<_> = self.listen.iter().filter(|_| self.name.is_none()).map(Value::to_text).collect();
        if topics.is_empty() {
            self.written_title()
        } else {
            format!("{} ({})", self.written_title(), topics.join(", "))
        }
    }
}

/// Visits each task in written order. `recovery` adds those in `rescue` and `always`.
pub fn walk_tasks<'a>(nodes: &'a [Node], recovery: bool, visit: &mut impl FnMut(&'a Arc<Task>)) {
    for node in nodes {
        match node {
            Node::Task(task) => visit(task),
            Node::Block(block) => {
                walk_tasks(&block.tasks, recovery, visit);
                if recovery {
                    walk_tasks(&block.rescue, recovery, visit);
                    walk_tasks(&block.always, recovery, visit);
                }
            }
            Node::Role(body) => {
                walk_tasks(&body.dependencies, recovery, visit);
                walk_tasks(&body.tasks, recovery, visit);
            }
        }
    }
}
