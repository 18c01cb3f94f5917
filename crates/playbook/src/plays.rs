//! Playbook files and their plays.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callsheet_search::{Catalog, absolute, expand_home};
use callsheet_source::{Diagnostic, Result};
use callsheet_value::{Dialect, Dict, Value, dict};

use crate::arguments::short_name;
use crate::context::{given, listed, vars_of};
use crate::load::Loaded;
use crate::model::handler_groups;
use crate::{
    Context, Keyword, LoadError, LoadFailure, Loading, Node, Play, PlayHead, Playbook, Prompt, Task, keywords,
};

/// What the `import_playbook` entries that led to a file add to its plays.
#[derive(Clone, Default)]
struct Imported {
    vars: Dict,
    context: Context,
}

impl Loading<'_> {
    /// A playbook by its path, or by its name in a collection.
    pub fn playbook(&mut self, name: &str) -> Loaded<Playbook> {
        let path = self.find_playbook(name, Path::new("."))?;
        let mut plays = Vec::new();
        self.add_plays(&path, &Imported::default(), &mut plays)?;
        Ok(Playbook { path, plays })
    }

    /// A play that stands in no file.
    pub fn lone_play(&mut self, entry: &Dict, dir: &Path) -> Loaded<Arc<Play>> {
        self.play(entry, &absolute(dir).join("adhoc"), &Imported::default())
    }

    fn find_playbook(&self, name: &str, dir: &Path) -> Loaded<PathBuf> {
        let in_collection = Catalog::split(name).and_then(|(collection, short)| {
            let top = self.project.catalog.collection_dir(collection)?.join("playbooks");
            let stem = short.trim_end_matches(".yml").trim_end_matches(".yaml").replace('.', "/");
            ["yml", "yaml"].iter().map(|end| top.join(format!("{stem}.{end}"))).find(|path| path.is_file())
        });
        let path = in_collection.unwrap_or_else(|| absolute(dir.join(expand_home(name))));
        match (path.exists(), path.is_dir()) {
            (true, false) => Ok(path),
            (true, true) => {
                Err(LoadError::missing(Diagnostic::new(format!("the playbook: {name} does not appear to be a file"))))
            }
            (false, _) => Err(LoadError::missing(Diagnostic::new(format!("the playbook: {name} could not be found")))),
        }
    }

    fn add_plays(&mut self, path: &Path, imported: &Imported, plays: &mut Vec<Arc<Play>>) -> Loaded<()> {
        let dir = path.parent().unwrap_or(path);
        self.project.catalog.add_playbook_dir(dir);
        let entries = self.list_file(path, "plays")?;
        if entries.is_empty() {
            return Err(Diagnostic::new(format!(
                "A playbook must contain at least one play, and {} has none",
                path.display()
            ))
            .into());
        }
        for entry in &entries {
            let Some(fields) = entry.as_dict() else {
                let message = "playbook entries must be either valid plays or 'import_playbook' statements";
                return Err(Diagnostic::new(message).at(entry.span()).into());
            };
            match fields.iter().find(|(key, _)| key.as_str().map(short_name) == Some("import_playbook")) {
                Some((_, target)) => self.import_playbook(fields, target, dir, imported, plays),
                None => self.play(fields, path, imported).map(|play| plays.push(play)),
            }
            .map_err(|error| error.at(entry.span()))?;
        }
        Ok(())
    }

    fn import_playbook(
        &mut self,
        entry: &Dict,
        target: &Value,
        dir: &Path,
        outer: &Imported,
        plays: &mut Vec<Arc<Play>>,
    ) -> Loaded<()> {
        keywords::PLAYBOOK_IMPORT.check(entry)?;
        if target.as_str().is_none_or(|name| name.trim().is_empty()) {
            return Err(Diagnostic::new("playbook import parameter must be a string indicating a file path").into());
        }
        // Ansible accepts the other keywords here, and hands none of them on.
        let handed_on = entry.iter().filter(|(key, _)| matches!(key.as_str(), Some("when" | "tags"))).collect();
        let own_vars = vars_of(entry)?;
        let mut imported =
            Imported { vars: own_vars.merged(&outer.vars, false), context: outer.context.under(&handed_on)? };
        self.descend(&mut imported.context)?;
        let head = PlayHead { dir: dir.to_owned(), vars: imported.vars.clone(), ..PlayHead::default() };
        self.roles.clear();
        let fault =
            if self.project.loader.dialect() == Dialect::Classic { LoadFailure::Missing } else { LoadFailure::Invalid };
        let name =
            self.render(target, &Context::of(Arc::new(head))).map_err(|error| LoadError { fault, ..error })?.to_text();
        self.add_plays(&self.find_playbook(name.trim(), dir)?, &imported, plays)
    }

    fn play(&mut self, entry: &Dict, file: &Path, imported: &Imported) -> Loaded<Arc<Play>> {
        keywords::PLAY.check(entry)?;
        let field = |key| given(entry, key).cloned();
        let head = Arc::new(PlayHead {
            name: field("name"),
            hosts: hosts(entry)?,
            dir: file.parent().unwrap_or(file).to_owned(),
            vars: vars_of(entry)?.merged(&imported.vars, false),
            vars_files: listed(entry.get("vars_files")),
            span: entry.keys().find_map(Value::span),
        });
        let mut context = Context::of(head.clone()).under(entry)?;
        context.tags.extend(imported.context.tags.iter().cloned());
        context.collections.splice(0..0, Catalog::collection_of(file));
        if let Some(user) = field("user") {
            if entry.contains("remote_user") {
                return Err(Diagnostic::new("both 'user' and 'remote_user' are set for this play.")
                    .hint("remove 'user'")
                    .into());
            }
            context.set(Keyword::RemoteUser, user);
        }
        let mut of_handlers = context.clone();
        of_handlers.handlers = true;
        context.when.clone_from(&imported.context.when);
        let context = Arc::new(context);

        self.roles.clear();
        if let Some((key, _)) = entry.entry("roles").filter(|(_, roles)| !roles.is_none() && roles.as_list().is_none())
        {
            let error = Diagnostic::new("A malformed role declaration was encountered.").at(key.span());
            return Err(error.hint("`roles` takes a list").into());
        }
        let (mut main, mut handlers) = self.listed_roles(&listed(entry.get("roles")), &context)?;
        handlers.extend(handler_groups(&self.section(entry, "handlers", &Arc::new(of_handlers))?));
        // Ansible loads the sections in this order, which decides between the variables and handlers of imported roles.
        let mut before = Vec::from_iter(self.play_validation(entry, file, &context)?);
        before.extend(self.section(entry, "pre_tasks", &context)?);
        let after = self.section(entry, "post_tasks", &context)?;
        main.extend(self.section(entry, "tasks", &context)?);
        handlers.append(&mut self.handlers);
        Ok(Arc::new(Play {
            prompts: listed(entry.get("vars_prompt")).iter().map(prompt).collect::<Result<_>>()?,
            serial: field("serial"),
            strategy: field("strategy"),
            order: field("order"),
            max_fail_percentage: field("max_fail_percentage"),
            force_handlers: field("force_handlers"),
            gather_facts: field("gather_facts"),
            gathering: self.gathering(entry, &context)?,
            sections: [before, main, after],
            handlers,
            roles: std::mem::take(&mut self.roles),
            head,
            context,
        }))
    }

    fn gathering(&mut self, play: &Dict, context: &Arc<Context>) -> Loaded<Arc<Task>> {
        let options = ["gather_subset", "gather_timeout", "fact_path"];
        let args: Dict = options.iter().filter_map(|key| Some((*key, given(play, key)?))).collect();
        let mut entry = dict! { "name" => "Gathering Facts", "gather_facts" => args, "run_once" => false };
        if context.tags.is_empty() {
            entry.insert("tags", "always");
        }
        self.made_task(&entry, context)
    }

    /// The task that checks a play's variables against the specification in `<playbook>.meta.yml`.
    fn play_validation(&mut self, play: &Dict, file: &Path, context: &Arc<Context>) -> Loaded<Option<Node>> {
        let Some(wanted) = given(play, "validate_argspec") else { return Ok(None) };
        let wanted = self.render(wanted, context)?;
        let name = match wanted.as_bool_like() {
            Some(false) => return Ok(None),
            None if matches!(wanted, Value::Omit) => return Ok(None),
            Some(true) => self.render(play.get("name").unwrap_or(&Value::None), context)?.to_text(),
            None => wanted.to_text(),
        };
        let meta = ["meta.yml", "meta.yaml"].iter().map(|end| file.with_extension(end)).find(|meta| meta.is_file());
        let specs = meta.map(|meta| self.dict_file(&meta)).transpose()?.unwrap_or_default();
        let Some(spec) = specs.get("argument_specs").and_then(|specs| specs.as_dict()?.get(&name)?.as_dict()) else {
            let message = format!("no argument spec named '{name}' in {}", file.with_extension("meta.yml").display());
            return Err(Diagnostic::new(message).into());
        };
        let about = dict! { "type" => "play", "name" => name.as_str(), "argument_spec_name" => name.as_str() };
        let mut entry = dict! {
            "name" => format!("Validating arguments against arg spec {name}"),
            "ansible.builtin.validate_argument_spec" => dict! {
                "argument_spec" => given(spec, "options").cloned().unwrap_or(Dict::new().into()),
                "validate_args_context" => about,
            },
        };
        // In a play that has tags, it has those.
        entry.extend(given(play, "tags").is_none().then_some(("tags", "always")));
        Ok(Some(Node::Task(self.made_task(&entry, context)?)))
    }
}

fn hosts(play: &Dict) -> Result<Value> {
    let Some((key, hosts)) = play.entry("hosts") else {
        return Err(Diagnostic::new("the field 'hosts' is required but was not set"));
    };
    let problem = match hosts {
        empty if !empty.is_truthy() => "Hosts list cannot be empty. Please check your playbook".to_owned(),
        Value::List(patterns) => match patterns.iter().find(|pattern| pattern.as_str().is_none()) {
            Some(Value::None) => "Hosts list cannot contain values of 'None'. Please check your playbook".to_owned(),
            Some(other) => format!("Hosts list contains an invalid host value: '{other}'"),
            None => return Ok(hosts.clone()),
        },
        Value::Str(_) => return Ok(hosts.clone()),
        _ => "Hosts list must be a sequence or string. Please check your playbook.".to_owned(),
    };
    Err(Diagnostic::new(problem).at(key.span()))
}

fn prompt(entry: &Value) -> Result<Prompt> {
    const KEYS: [&str; 9] =
        ["name", "prompt", "default", "private", "confirm", "encrypt", "salt_size", "salt", "unsafe"];
    let options = entry.as_dict().cloned().unwrap_or_default();
    let unknown = options.keys().find(|key| !key.as_str().is_some_and(|key| KEYS.contains(&key)));
    if let Some(key) = unknown.filter(|_| options.contains("name")) {
        let error = Diagnostic::new(format!("Invalid vars_prompt data structure, found unsupported key '{key}'"));
        return Err(error.at(key.span()).suggest(&key.to_text(), KEYS));
    }
    match options.get("name") {
        Some(name) => Ok(Prompt { name: name.to_text(), options }),
        None => Err(Diagnostic::new("Invalid vars_prompt data structure, missing 'name' key").at(entry.span())),
    }
}
