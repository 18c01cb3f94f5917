//! The precedence ladder, as a task sees it.

use std::path::PathBuf;
use std::sync::Arc;

use callsheet_playbook::{Context, PlayHead, Renderer, Role, RoleDefinition, Task, combine};
use callsheet_source::{Diagnostic, Span};
use callsheet_templar::{Scope, Variables, WriteMark};
use callsheet_value::{Dict, Str, Value, dict};

use super::play_files::{PlayFiles, TaskFiles};
use super::{HostVars, KeepSearching, Search, VariableStore, implied, names_in};
use crate::Engine;

/// What a play adds for all its tasks. It changes when a public role is included.
#[derive(Clone)]
pub(crate) struct PlayVars {
    pub head: Arc<PlayHead>,
    /// `vars`, with the answers to `vars_prompt`.
    pub vars: Dict,
    pub magic: Dict,
    pub roles: Vec<Arc<Role>>,
    role_defaults: Dict,
    role_vars: Dict,
    files: Arc<PlayFiles>,
}

impl PlayVars {
    pub fn new(head: Arc<PlayHead>, prompted: &Dict, roles: &[Arc<Role>], merge: bool) -> Self {
        let name = head.name.clone().unwrap_or_else(|| match head.hosts.as_list() {
            Some(patterns) => patterns.iter().map(Value::to_text).collect::<Vec<_>>().join(",").into(),
            None => head.hosts.clone(),
        });
        let mut play = Self {
            vars: combine(&head.vars, prompted, false),
            magic: dict! { "ansible_play_name" => name },
            roles: Vec::new(),
            role_defaults: Dict::new(),
            role_vars: Dict::new(),
            files: Arc::default(),
            head,
        };
        play.add_roles(roles, merge);
        play
    }

    pub fn add_roles(&mut self, roles: &[Arc<Role>], merge: bool) {
        for role in roles {
            if role.definition.public {
                self.role_defaults = combine(&self.role_defaults, &role.definition.shown_defaults, merge);
                self.role_vars = combine(&self.role_vars, &role.definition.shown_vars, merge);
            }
            self.roles.push(role.clone());
        }
        let listed: Vec<&str> = self.roles.iter().map(|role| role.definition.full_name.as_str()).collect();
        let mut pending: Vec<&Arc<RoleDefinition>> =
            self.roles.iter().flat_map(|role| &role.definition.dependencies).collect();
        let mut needed = std::collections::BTreeSet::new();
        while let Some(role) = pending.pop() {
            if needed.insert(role.full_name.as_str()) {
                pending.extend(&role.dependencies);
            }
        }
        self.magic.extend([
            ("ansible_play_role_names", Value::list(listed.iter().copied())),
            ("role_names", Value::list(listed.iter().copied())),
            ("ansible_dependent_role_names", Value::list(needed.iter().copied())),
        ]);
        needed.extend(listed);
        self.magic.insert("ansible_role_names", Value::list(needed));
    }
}

/// The layers that are the same for every host of a task. Each list holds the strongest first.
pub(crate) struct Layers {
    pub store: Arc<VariableStore>,
    /// The variable store as the task's own host sees it, where `playbook_vars_root` gives it other directories.
    own_store: Option<Arc<VariableStore>>,
    /// When `store` was taken. Without lockstep, other hosts may change the inventory before a scope is made.
    taken: WriteMark,
    pub play: Arc<PlayVars>,
    /// Magic and extra variables, and the parameters of includes and roles.
    above_set: Vec<Dict>,
    /// Task, block and role variables.
    above_files: Vec<Dict>,
    /// Role defaults.
    below_inventory: Vec<Dict>,
    /// What the connection keywords and settings imply.
    pub(super) implied: Dict,
    /// From `--ask-pass` or a password file.
    pub(super) typed_password: Option<Value>,
    search_path: Arc<[PathBuf]>,
    files: TaskFiles,
    /// The task's action as written, if there is a task.
    action: Option<Str>,
}

impl Layers {
    pub fn new(engine: &Engine, play: Arc<PlayVars>, context: &Context, search_path: Arc<[PathBuf]>) -> Arc<Self> {
        Self::with_action(engine, play, context, search_path, None)
    }

    pub fn of_task(engine: &Engine, play: Arc<PlayVars>, task: &Task) -> Arc<Self> {
        Self::with_action(engine, play, &task.context, task.search_path.clone(), Some(task.action.clone()))
    }

    fn with_action(
        engine: &Engine,
        play: Arc<PlayVars>,
        context: &Context,
        search_path: Arc<[PathBuf]>,
        action: Option<Str>,
    ) -> Arc<Self> {
        let taken = engine.templar.now();
        let store = engine.store();
        let role = context.role.as_deref();
        let kept =
            |layers: &mut dyn Iterator<Item = &Dict>| layers.filter(|layer| !layer.is_empty()).cloned().collect();
        let magic = task_variables(role, &search_path);
        let fixed = [&magic, &play.magic, &store.magic, &store.extra];
        let above_set =
            kept(&mut fixed.into_iter().chain(context.params.iter().rev()).chain(role.map(|role| &role.params)));
        let above_files =
            kept(&mut context.vars.iter().rev().chain(role.map(|role| &role.vars)).chain([&play.role_vars]));
        let below_inventory = kept(&mut role.map(|role| &role.defaults).into_iter().chain([&play.role_defaults]));
        let own_store = store.seen_from(&search_path);
        let files = TaskFiles::default();
        Arc::new(Self {
            above_set,
            above_files,
            below_inventory,
            implied: implied::from_keywords(engine, context),
            typed_password: engine.options.password.as_deref().map(Value::from),
            store,
            own_store,
            taken,
            play,
            search_path,
            files,
            action,
        })
    }

    /// The variables of a host, or with `None` those that need no host.
    pub fn variables(self: &Arc<Self>, engine: &Engine, host: Option<HostVars>) -> Result<TaskVars, Diagnostic> {
        let host = match &self.own_store {
            Some(store) => host.map(|host| HostVars { store: store.clone(), ..host }),
            None => host,
        };
        host.iter().try_for_each(|host| host.store.inventory.layers(host.id).map(drop))?;
        let mut variables = TaskVars { layers: self.clone(), host, of_all: None, files: None, loading_files: false };
        if !self.play.head.vars_files.is_empty() {
            variables.files = Some(self.files.load(engine, &variables, &self.play.files)?);
        }
        Ok(variables)
    }

    pub fn scope(&self, engine: &Engine, variables: Arc<dyn Variables>) -> Scope {
        Scope::new(engine.templar.clone(), variables, Some(self.store.hostvars()), self.search_path.clone())
            .as_of(self.taken)
            .for_action(self.action.clone())
    }

    pub fn hostless_scope(self: &Arc<Self>, engine: &Engine) -> Result<Scope, Diagnostic> {
        Ok(self.scope(engine, Arc::new(self.variables(engine, None)?)))
    }
}

fn task_variables(role: Option<&Role>, search_path: &[PathBuf]) -> Dict {
    let text = |path: &PathBuf| callsheet_bytes::from_os(path);
    let mut magic = dict! { "ansible_search_path" => Value::list(search_path.iter().map(text)) };
    let Some(Role { definition, includers, .. }) = role else { return magic };
    magic.extend([
        ("role_name", Value::from(definition.name.as_str())),
        ("role_path", text(&definition.path).into()),
        ("role_uuid", format!("{:016x}", definition.key.text_hash()).into()),
        ("ansible_role_name", definition.full_name.as_str().into()),
        ("ansible_collection_name", definition.collection.as_deref().into()),
    ]);
    if !includers.is_empty() {
        magic.insert("ansible_parent_role_names", Value::list(includers.iter().map(|role| role.full_name.as_str())));
        magic.insert("ansible_parent_role_paths", Value::list(includers.iter().map(|role| text(&role.path))));
    }
    magic
}

#[derive(Clone)]
pub(crate) struct TaskVars {
    pub layers: Arc<Layers>,
    pub host: Option<HostVars>,
    /// The variables of `all`, for a delegate that is in no inventory.
    pub of_all: Option<Dict>,
    /// From `vars_files`.
    pub(super) files: Option<Dict>,
    /// The name of a variables file sees extra variables, and nothing else that is stronger than the files.
    pub(super) loading_files: bool,
}

impl TaskVars {
    /// The layers that are stronger than a host's facts and inventory.
    fn search_written(&self, search: &mut Search<'_>) -> KeepSearching {
        let layers = &*self.layers;
        if self.loading_files {
            search.layers([&layers.play.magic, &layers.store.magic, &layers.store.extra])?;
        } else {
            search.layers(&layers.above_set)?;
            self.host.iter().try_for_each(|host| host.search_set(search))?;
            search.layers(&layers.above_files)?;
        }
        search.layers(self.files.iter().chain([&layers.play.vars]).chain(&self.of_all))
    }

    fn search(&self, search: &mut Search<'_>) -> KeepSearching {
        self.search_written(search)?;
        self.host.iter().try_for_each(|host| host.search_known(search))?;
        search.layers(&self.layers.below_inventory)
    }

    /// A variable that someone defined, rather than one that a keyword or setting implies.
    pub fn defined(&self, name: &Str) -> Option<Value> {
        let mut search = Search { name, merge: self.layers.store.merge, found: None };
        self.search(&mut search);
        search.found
    }

    /// The weakest first.
    pub fn stack(&self) -> impl DoubleEndedIterator<Item = &Dict> {
        let layers = &*self.layers;
        std::iter::once(&layers.implied)
            .chain(layers.below_inventory.iter().rev())
            .chain(self.host.iter().flat_map(HostVars::known))
            .chain([&layers.play.vars])
            .chain(&self.files)
            .chain(layers.above_files.iter().rev())
            .chain(self.host.iter().flat_map(|host| [&host.runtime_vars.included, &host.runtime_vars.set]))
            .chain(layers.above_set.iter().rev())
    }
}

impl Variables for TaskVars {
    fn get(&self, name: &Str) -> Option<Value> {
        let Some(host) = &self.host else {
            return if name.as_str() == "groups" {
                Some(self.layers.store.inventory.groups().into())
            } else {
                self.defined(name)
            };
        };
        let identity = host.identity_under(name, |search| self.search_written(search));
        identity.or_else(|| self.defined(name)).or_else(|| self.implied(name))
    }

    fn names(&self) -> Vec<Str> {
        names_in(self.stack(), if self.host.is_some() { &HostVars::COMPUTED } else { &["groups"] })
    }

    fn origin(&self, name: &str) -> Option<Span> {
        self.stack().rev().find_map(|layer| layer.entry(name))?.0.span()
    }
}

impl Renderer for Engine {
    fn render(&self, value: &Value, context: &Context, roles: &[Arc<Role>]) -> Result<Value, Diagnostic> {
        let mut play = PlayVars::new(context.play.clone(), &Dict::new(), roles, self.project.settings.merge);
        play.magic.insert("playbook_dir", callsheet_bytes::from_os(&context.play.dir));
        let layers = Layers::new(self, Arc::new(play), context, [context.play.dir.clone()].into());
        Ok(layers.hostless_scope(self)?.render(value)?)
    }
}
