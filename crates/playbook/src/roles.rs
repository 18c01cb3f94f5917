//! Roles: finding them, their variables and dependencies, and what makes two uses the same.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callsheet_search::{Catalog, absolute, expand_home};
use callsheet_source::Diagnostic;
use callsheet_value::{Dict, Str, Value, dict};

use crate::context::{given, listed, vars_of};
use crate::load::Loaded;
use crate::model::{HandlerGroup, handler_groups};
use crate::tasks::included_context;
use crate::{Context, LoadError, LoadFailure, Loading, Node, RoleBody, Task, combine, keywords};

const ENDINGS: [&str; 3] = ["yml", "yaml", "json"];

/// A role's files, read for one entry that names it.
#[derive(Debug)]
pub struct RoleDefinition {
    pub name: String,
    /// With its collection's name in front.
    pub full_name: String,
    pub path: PathBuf,
    pub collection: Option<String>,
    /// Uses with equal keys count as one when repeats are left out.
    pub key: Str,
    pub allow_duplicates: bool,
    /// Whether the rest of the play sees its variables.
    pub public: bool,
    pub dependencies: Vec<Arc<RoleDefinition>>,
    /// Defaults and `vars/` with those of its dependencies beneath: what it shows the play.
    pub shown_defaults: Dict,
    pub shown_vars: Dict,
    own_defaults: Dict,
    own_vars: Dict,
    entry: Entry,
    meta: Dict,
}

/// A role as its tasks see it, within the roles that depend on it or include it.
#[derive(Debug)]
pub struct Role {
    pub definition: Arc<RoleDefinition>,
    /// The outermost first.
    parents: Vec<Arc<RoleDefinition>>,
    /// The roles that import or include it, the nearest first.
    pub includers: Vec<Arc<RoleDefinition>>,
    pub defaults: Dict,
    pub vars: Dict,
    pub params: Dict,
}

/// How a play, a dependency list or an include names a role.
#[derive(Debug, Default)]
struct Entry {
    name: Value,
    keywords: Dict,
    vars: Dict,
    params: Dict,
    /// The arguments of `import_role` or `include_role`.
    options: Option<Dict>,
}

impl Role {
    /// Itself, then its parents from the nearest.
    pub fn lineage(&self) -> impl Iterator<Item = &Arc<RoleDefinition>> {
        [&self.definition].into_iter().chain(self.parents.iter().rev())
    }
}

impl Entry {
    fn listed(value: &Value) -> Result<Self, Diagnostic> {
        if value.as_str().is_some_and(|name| name.contains(',') && !name.contains("{{")) {
            return Err(Diagnostic::new(format!("Invalid old style role requirement: {value}")).at(value.span()));
        }
        let Some(fields) = value.as_dict() else { return Ok(Self { name: value.clone(), ..Self::default() }) };
        // Dependencies may be written as Galaxy requirements.
        let name = ["role", "name", "src"].iter().find_map(|key| given(fields, key));
        let name = name.ok_or_else(|| Diagnostic::new("role definitions must contain a role name").at(value.span()))?;
        let is_keyword = |key: &Value| key.as_str().is_some_and(|key| keywords::ROLE.takes(key));
        let part = |keywords| fields.iter().filter(|(key, _)| is_keyword(key) == keywords).collect();
        Ok(Self {
            name: name.clone(),
            keywords: part(true),
            vars: vars_of(fields)?,
            params: part(false),
            options: None,
        })
    }

    fn option(&self, name: &str) -> Option<&Value> {
        given(self.options.as_ref()?, name)
    }

    fn flag(&self, name: &str) -> Option<bool> {
        self.option(name)?.as_bool_like()
    }

    fn key(&self, path: &Path) -> Str {
        let sorted = |dict: &Dict| {
            let mut pairs: Vec<_> = dict.iter().map(|(key, value)| (key.repr(), value.repr())).collect();
            pairs.sort();
            pairs
        };
        let conditions = ["when", "tags"].map(|key| Value::from(listed(self.keywords.get(key))).repr());
        let files = ["tasks_from", "vars_from", "defaults_from", "handlers_from"]
            .map(|key| self.option(key).map(Value::to_text));
        format!("{:?}", (path, sorted(&self.params), sorted(&self.vars), conditions, files, self.options.is_some()))
            .into()
    }
}

impl Loading<'_> {
    /// A play's `roles`, and their handlers. They come before the roles that any task imports, their own tasks too.
    pub(crate) fn listed_roles(
        &mut self,
        entries: &[Value],
        context: &Context,
    ) -> Loaded<(Vec<Node>, Vec<HandlerGroup>)> {
        let (mut nodes, mut handlers) = (Vec::new(), Vec::new());
        for entry in entries {
            let definition = self.define(Entry::listed(entry)?, context, None, &mut Vec::new());
            let body = self.body(definition.map_err(|error| error.at(entry.span()))?, context, &[], &mut handlers)?;
            self.roles.push(body.role.clone());
            nodes.push(Node::Role(body));
        }
        self.roles.sort_by_key(|role| role.definition.entry.options.is_some());
        Ok((nodes, handlers))
    }

    pub(crate) fn import_role(&mut self, entry: &Dict, args: &Dict, context: &Context) -> Loaded<Node> {
        let context = context.with_vars_under(entry)?;
        let options = self.render(&args.clone().into(), &context)?.as_dict().cloned().unwrap_or_default();
        self.called_role(options, vars_of(entry)?, &context)
    }

    /// The role that an `include_role` brings, given its rendered arguments, for one item of its loop.
    pub fn include_role(&mut self, task: &Task, args: &Dict, loop_vars: &Dict) -> Loaded<Node> {
        let mut options = args.clone();
        if given(args, "public").is_none() {
            options.insert("public", self.project.settings.public_includes);
        }
        let mut context = included_context(task, loop_vars)?;
        context.collections.clone_from(&task.context.collections);
        let is_rescuable = given(args, "rescuable").and_then(Value::as_bool_like).unwrap_or(true);
        self.called_role(options, task.own_vars.merged(loop_vars, false), &context).map_err(|error| LoadError {
            fault: if is_rescuable { error.fault } else { LoadFailure::Invalid },
            ..error.at(task.span)
        })
    }

    fn called_role(&mut self, options: Dict, vars: Dict, context: &Context) -> Loaded<Node> {
        let name = given(&options, "name").or(given(&options, "role")).cloned().unwrap_or_default();
        let entry = Entry { name, vars, options: Some(options), ..Entry::default() };
        let beside = context.role.as_ref().map(|role| role.definition.path.as_path());
        let definition = self.define(entry, context, beside, &mut Vec::new())?;
        let outer = context.role.iter().flat_map(|outer| [&outer.definition].into_iter().chain(&outer.includers));
        let mut handlers = Vec::new();
        let body = self.body(definition, context, &outer.cloned().collect::<Vec<_>>(), &mut handlers)?;
        // After the roles that it imports, so its variables beat theirs.
        self.roles.push(body.role.clone());
        self.handlers.extend(handlers);
        Ok(Node::Role(body))
    }

    fn define(
        &mut self,
        entry: Entry,
        context: &Context,
        beside: Option<&Path>,
        above: &mut Vec<PathBuf>,
    ) -> Loaded<Arc<RoleDefinition>> {
        let written = self.render(&entry.name, context)?.to_text();
        let (name, path, collection) =
            self.find_role(&written, context, beside).map_err(|error| error.at(entry.name.span()))?;
        if above.contains(&path) {
            return Err(LoadError::missing(Diagnostic::new(format!(
                "A recursion loop was detected with the role '{name}': it depends on itself"
            ))));
        }
        if collection.is_none() {
            self.project.catalog.add_home(&path);
        }
        let meta = self.role_dict(&path, "meta", None)?;
        keywords::ROLE_META.check(&meta)?;
        let mut inner = context.clone();
        inner.collections = role_collections(collection.as_ref(), &meta, context);
        above.push(path.clone());
        let mut dependencies = Vec::new();
        for dependency in listed(meta.get("dependencies")) {
            let defined = self.define(Entry::listed(&dependency)?, &inner, Some(&path), above);
            dependencies.push(defined.map_err(|error| error.at(dependency.span()))?);
        }
        above.pop();

        let own_defaults = self.role_dict(&path, "defaults", entry.option("defaults_from"))?;
        let own_vars = self.role_dict(&path, "vars", entry.option("vars_from"))?;
        let by_meta = meta.get("allow_duplicates").and_then(Value::as_bool_like).unwrap_or(false);
        Ok(Arc::new(RoleDefinition {
            full_name: collection.as_ref().map_or(name.clone(), |collection| format!("{collection}.{name}")),
            key: entry.key(&path),
            allow_duplicates: if entry.options.is_some() {
                entry.flag("allow_duplicates").unwrap_or(true)
            } else {
                by_meta
            },
            public: entry.flag("public").unwrap_or(!self.project.settings.private_role_vars),
            shown_defaults: self.stacked(dependencies.iter().map(|role| &role.shown_defaults).chain([&own_defaults])),
            shown_vars: self.stacked(dependencies.iter().map(|role| &role.shown_vars).chain([&own_vars])),
            name,
            path,
            collection,
            dependencies,
            own_defaults,
            own_vars,
            entry,
            meta,
        }))
    }

    fn stacked<'d>(&self, layers: impl Iterator<Item = &'d Dict>) -> Dict {
        layers.fold(Dict::new(), |low, high| combine(&low, high, self.project.settings.merge))
    }

    fn body(
        &mut self,
        definition: Arc<RoleDefinition>,
        outer: &Context,
        includers: &[Arc<RoleDefinition>],
        handlers: &mut Vec<HandlerGroup>,
    ) -> Loaded<Arc<RoleBody>> {
        let mut parents: Vec<_> = outer.role.iter().flat_map(|role| role.lineage()).cloned().collect();
        parents.reverse();
        let needed = definition.dependencies.iter().map(|role| &role.shown_defaults);
        let role = Arc::new(Role {
            defaults: self.stacked(needed.chain(parents.iter().chain([&definition]).map(|role| &role.own_defaults))),
            vars: self.stacked(
                parents
                    .iter()
                    .flat_map(|role| [&role.entry.vars, &role.own_vars])
                    .chain([&definition.shown_vars, &definition.entry.vars]),
            ),
            params: self.stacked(parents.iter().chain([&definition]).map(|role| &role.entry.params)),
            includers: includers.to_vec(),
            definition: definition.clone(),
            parents,
        });
        let mut context = outer.under(&definition.entry.keywords)?;
        self.descend(&mut context)?;
        context.role = Some(role.clone());
        // A role that a task brings is searched like the file of an include.
        if definition.entry.options.is_some() {
            context.include_dirs.push(definition.path.clone());
        }
        context.collections = role_collections(definition.collection.as_ref(), &definition.meta, outer);
        let context = Arc::new(context);

        let dependencies = definition
            .dependencies
            .iter()
            .map(|needed| self.body(needed.clone(), &context, includers, handlers).map(Node::Role));
        let dependencies = dependencies.collect::<Loaded<_>>()?;
        let mut tasks = Vec::from_iter(self.validation(&definition, &context)?);
        tasks.extend(self.role_tasks(&definition, "tasks", &context)?);
        let mut of_handlers = Context::clone(&context);
        of_handlers.handlers = true;
        handlers.extend(handler_groups(&self.role_tasks(&definition, "handlers", &Arc::new(of_handlers))?));
        Ok(Arc::new(RoleBody { role, dependencies, tasks }))
    }

    fn role_tasks(&mut self, role: &RoleDefinition, part: &str, context: &Arc<Context>) -> Loaded<Vec<Node>> {
        match role_file(&role.path, part, role.entry.option(&format!("{part}_from")), false)? {
            Some(file) => self.blocks(&self.list_file(&file, "tasks")?, context),
            None => Ok(Vec::new()),
        }
    }

    /// The task that checks a role's arguments, if its entry point has a specification.
    fn validation(&mut self, role: &RoleDefinition, context: &Arc<Context>) -> Loaded<Option<Node>> {
        let own_file =
            ENDINGS.iter().map(|end| role.path.join(format!("meta/argument_specs.{end}"))).find(|file| file.is_file());
        let holder = own_file.map_or(Ok(role.meta.clone()), |file| self.dict_file(&file))?;
        let point = role.entry.option("tasks_from").map_or("main".into(), Value::to_text);
        let spec = holder.get("argument_specs").and_then(|specs| specs.as_dict()?.get(&point)?.as_dict());
        let Some(spec) = spec.filter(|spec| !spec.is_empty() && role.entry.flag("rolespec_validate") != Some(false))
        else {
            return Ok(None);
        };
        let summary = spec.get("short_description").map(|text| format!(" - {text}")).unwrap_or_default();
        let about = dict! {
            "type" => "role", "name" => role.name.as_str(), "argument_spec_name" => point.as_str(),
            "path" => role.path.display().to_string(),
        };
        let entry = dict! {
            "name" => format!("Validating arguments against arg spec '{point}'{summary}"),
            "ansible.builtin.validate_argument_spec" => dict! {
                "argument_spec" => given(spec, "options").cloned().unwrap_or(Dict::new().into()),
                "provided_arguments" => role.entry.params.clone(),
                "validate_args_context" => about,
            },
            "tags" => "always",
        };
        Ok(Some(Node::plain_block(vec![Node::Task(self.made_task(&entry, context)?)])))
    }

    fn role_dict(&self, role: &Path, part: &str, chosen: Option<&Value>) -> Loaded<Dict> {
        let mut files = Vec::new();
        if let Some(path) = role_file(role, part, chosen, part != "meta")? {
            variable_files(path, &mut files);
        }
        let dicts = files.iter().map(|file| self.dict_file(file)).collect::<Loaded<Vec<_>>>()?;
        Ok(self.stacked(dicts.iter()))
    }

    /// The role's name, directory and collection.
    fn find_role(
        &self,
        name: &str,
        context: &Context,
        beside: Option<&Path>,
    ) -> Loaded<(String, PathBuf, Option<String>)> {
        let in_collections = match Catalog::split(name) {
            Some(parts) => vec![parts],
            None => context.collections.iter().map(|collection| (collection.as_str(), name)).collect(),
        };
        for (collection, short) in in_collections {
            let dir = self
                .project
                .catalog
                .collection_dir(collection)
                .map(|top| top.join("roles").join(short.replace('.', "/")));
            if let Some(dir) = dir.filter(|dir| dir.is_dir()) {
                return Ok((short.to_owned(), dir, Some(collection.to_owned())));
            }
        }
        let mut dirs = vec![context.play.dir.join("roles")];
        dirs.extend(self.project.settings.roles_path.iter().cloned());
        dirs.extend(beside.and_then(Path::parent).map(Path::to_owned));
        dirs.push(context.play.dir.clone());
        if let Some(found) = dirs.iter().map(|dir| absolute(dir.join(name))).find(|path| path.is_dir()) {
            return Ok((name.to_owned(), real(found), None));
        }
        let path = real(absolute(expand_home(name)));
        if path.is_dir() {
            return Ok((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), path, None));
        }
        let searched: Vec<_> = dirs.iter().map(|dir| dir.display().to_string()).collect();
        let entries = dirs.iter().flat_map(|dir| dir.read_dir().into_iter().flatten().flatten());
        let known: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        let error = Diagnostic::new(format!("the role '{name}' was not found in {}", searched.join(":")));
        let error = error.hint("install it with ansible-galaxy, or add its directory to roles_path");
        Err(LoadError::missing(error.suggest(name, known.iter().map(String::as_str)).highlighting(name)))
    }
}

/// A role that is reached through a link knows its real directory.
fn real(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}

/// Where a role's short names are looked for. One that is in no collection uses that of its playbook.
fn role_collections(own: Option<&String>, meta: &Dict, context: &Context) -> Vec<String> {
    let first = own.cloned().or_else(|| Catalog::collection_of(&context.play.dir));
    first.into_iter().chain(listed(meta.get("collections")).iter().map(Value::to_text)).collect()
}

/// `part/main`, or the file `chosen` instead, under any of its endings.
fn role_file(role: &Path, part: &str, chosen: Option<&Value>, dir_too: bool) -> Loaded<Option<PathBuf>> {
    let dir = role.join(part);
    let name = chosen.map_or("main".into(), Value::to_text);
    let mut paths: Vec<_> = ENDINGS.iter().map(|end| absolute(dir.join(format!("{name}.{end}")))).collect();
    paths.insert(if chosen.is_some() { 0 } else { paths.len() }, absolute(dir.join(&name)));
    match paths.into_iter().find(|path| path.is_file() || dir_too && path.is_dir()) {
        Some(path) if !path.starts_with(role) => Err(Diagnostic::new(format!(
            "Failed loading '{}' for the role, as it is not inside the expected role path",
            path.display()
        ))
        .into()),
        None if chosen.is_some() => {
            let diagnostic = Diagnostic::new(format!("Could not find specified file in role: {part}/{name}"));
            Err(LoadError { fault: LoadFailure::MissingRoleFile, diagnostic })
        }
        found => Ok(found),
    }
}

fn variable_files(path: PathBuf, files: &mut Vec<PathBuf>) {
    let Ok(entries) = path.read_dir() else { return files.push(path) };
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let known_ending = path.extension().is_none_or(|end| ENDINGS.iter().any(|known| end == *known));
        if known_ending && !name.starts_with('.') && !name.ends_with('~') {
            variable_files(path, files);
        }
    }
}
