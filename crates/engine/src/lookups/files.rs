//! Lookups that find and read the controller's files.

use std::path::{Path, PathBuf};

use callsheet_search::expand_home;
use callsheet_templar::{Error, Scope};
use callsheet_value::{Dict, Form, Str, Trust, Value, literal};

use super::Query;
use crate::Engine;
use crate::actions::{Args, template_options, template_variables};

impl Query<'_> {
    pub(super) fn find(&self, kind: &str, name: &str) -> Result<PathBuf, Error> {
        let missing = || {
            Error::lookup(format!(
                "Unable to access the file '{name}': file not found, use -vvvvv to see paths searched"
            ))
        };
        self.engine.lookup_search(self.scope, kind).find(name).ok_or_else(missing)
    }

    /// A file as text, with every byte kept.
    fn read(&self, name: &str) -> Result<Str, Error> {
        self.read_with(name, |bytes| Ok(callsheet_bytes::decode(bytes).into_owned()))
    }

    /// A file of entries. A spreadsheet's byte order mark is no part of the first, and says what the encoding is.
    pub(super) fn read_table(&self, name: &str, encoding: Option<String>) -> Result<Str, Error> {
        self.read_with(name, |bytes| match (bytes, encoding) {
            ([0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..], _) => Ok(callsheet_source::decode(bytes)),
            (_, encoding) => self.scope.decode(bytes, encoding.as_deref().unwrap_or("utf-8"), "surrogateescape"),
        })
    }

    fn read_with(&self, name: &str, decode: impl FnOnce(&[u8]) -> Result<String, Error>) -> Result<Str, Error> {
        let (bytes, secret) = self.engine.project.loader.open(&self.find("files", name)?)?;
        let text = Str::new(decode(&bytes)?, Trust::Unsafe, None);
        Ok(if secret { text.as_secret() } else { text })
    }
}

pub(super) fn file(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let (left, right) = (query.options.flag("lstrip", false)?, query.options.flag("rstrip", true)?);
    let read = |name: String| {
        let whole = query.read(&name)?;
        let text = if left { whole.trim_start() } else { &whole };
        Ok(whole.derive(if right { text.trim_end() } else { text }).into())
    };
    query.texts().map(read).collect()
}

pub(super) fn unvault(query: Query<'_>) -> Result<Vec<Value>, Error> {
    query.texts().map(|name| Ok(query.read(&name)?.into())).collect()
}

pub(super) fn template(mut query: Query<'_>) -> Result<Vec<Value>, Error> {
    let (engine, rules) = (query.engine, &query.engine.rules);
    let own = query.options.take("template_vars").and_then(|own| own.as_dict().cloned()).unwrap_or_default();
    let converts = query.options.flag("convert_data", true)? || !rules.template_lookup_converts;
    // Under the `jinja2_native` setting, the lookup gives text unless it is asked for types too.
    let declines_native = rules.template_lookup_converts
        && engine.templar.settings().jinja2_native
        && !query.options.flag("jinja2_native", false)?;
    // The module's other settings mean nothing to the lookup.
    query.options.0.retain(|name, _| {
        name.as_str().is_some_and(|name| {
            name.starts_with("variable_")
                || name.starts_with("comment_")
                || name == "trim_blocks" && rules.template_lookup_may_not_trim
        })
    });
    let render = |name: String| {
        let path = engine.lookup_search(query.scope, "templates").find(&name);
        let path =
            path.ok_or_else(|| Error::lookup(format!("the template file {name} could not be found for the lookup")))?;
        let (template, metadata) = engine.files.template(&path, &engine.project.loader)?;
        let mut options = template_options(&mut Args(query.options.0.clone()), &path, query.scope)?;
        options.typed = converts && !declines_native;
        let variables = template_variables(engine, query.scope, (&name, &path, &metadata), None);
        Ok(match query.scope.with(variables.merged(&own, false)).render_template(&template, &options)? {
            Value::Str(text) if !options.typed => verbatim(&text, converts),
            typed => typed,
        })
    };
    query.texts().map(render).collect()
}

/// Text that no later render reads as a list or dictionary. If it `converts`, one comes as Python would print it.
fn verbatim(text: &Str, converts: bool) -> Value {
    let data = (converts && text.starts_with(['[', '{'])).then(|| literal::parse_with_json_names(text, Trust::Plain));
    data.flatten().map_or_else(|| text.clone(), |data| text.derive(data.to_text())).with_form(Form::Verbatim).into()
}

pub(super) fn fileglob(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let search_path = query.scope.search_path();
    let mut found = Vec::new();
    for term in query.names()? {
        let (dirs, pattern) = match term.rsplit_once('/') {
            Some((dir, pattern)) => (
                Vec::from_iter(query.engine.lookup_search(query.scope, "files").find(if dir.is_empty() {
                    "/"
                } else {
                    dir
                })),
                pattern,
            ),
            None => (search_path.iter().flat_map(|dir| [dir.join("files"), dir.clone()]).collect(), term),
        };
        let matches = |dir: &PathBuf| {
            let is_match = |name: &String| {
                callsheet_regex::fnmatch(pattern, name) && (!name.starts_with('.') || pattern.starts_with('.'))
            };
            let names =
                dir.read_dir().into_iter().flatten().flatten().map(|entry| callsheet_bytes::from_os(entry.file_name()));
            let mut paths: Vec<_> = names
                .filter(is_match)
                .map(|name| dir.join(callsheet_bytes::to_path(&name)))
                .filter(|path| path.is_file())
                .collect();
            paths.sort();
            (!paths.is_empty()).then_some(paths)
        };
        found.extend(dirs.iter().find_map(matches).into_iter().flatten().map(|path| shown(&path)));
    }
    Ok(found)
}

fn shown(path: &Path) -> Value {
    callsheet_bytes::from_os(path).into()
}

pub(super) fn first_found(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let action = query.scope.action().filter(|_| query.engine.rules.first_found_follows_action);
    first_found_for(query.engine, action.unwrap_or_default(), query.terms, &query.options.0, query.scope)
}

/// The name of the task's `action` decides which subdirectory is searched.
pub(crate) fn first_found_for(
    engine: &Engine,
    action: &str,
    terms: &[Value],
    options: &Dict,
    scope: &Scope,
) -> Result<Vec<Value>, Error> {
    let kind = [("template", "templates"), ("var", "vars")].into_iter().find(|(word, _)| action.contains(word));
    let search = engine.lookup_search(scope, kind.map_or("files", |(_, kind)| kind));
    let (mut options, mut names) = (Args(options.clone()), Vec::new());
    let own = [Value::Dict(Dict::new())];
    add_candidates(if terms.is_empty() { &own } else { terms }, &mut options, &mut names)?;
    let found = names.iter().find_map(|name| search.find(name));
    match found {
        Some(path) => Ok(vec![shown(&path)]),
        None if options.flag("skip", false)? => Ok(Vec::new()),
        None => Err(Error::lookup("No file was found when using first_found.")),
    }
}

fn add_candidates(terms: &[Value], options: &mut Args, names: &mut Vec<String>) -> Result<(), Error> {
    fn parts(value: Option<&Value>, separators: &[char]) -> Vec<String> {
        match value {
            None => Vec::new(),
            Some(Value::List(members)) => members.iter().flat_map(|member| parts(Some(member), separators)).collect(),
            Some(text) => text.to_text().split(separators).filter(|part| !part.is_empty()).map(str::to_owned).collect(),
        }
    }
    for term in terms {
        let files = match term {
            Value::List(inner) => {
                add_candidates(inner, options, names)?;
                continue;
            }
            Value::Dict(own) => {
                options.0 = options.0.merged(own, false);
                parts(options.get("files"), &[',', ';'])
            }
            Value::Str(_) => parts(Some(term), &[',', ';']),
            other => {
                return Err(Error::lookup(format!(
                    "Invalid term supplied, can handle string, mapping or list of strings but got: {}",
                    other.type_name()
                )));
            }
        };
        match parts(options.get("paths"), &[',', ':', ';']).as_slice() {
            [] => names.extend(files),
            paths => {
                names.extend(paths.iter().flat_map(|path| {
                    files.iter().map(move |file| callsheet_bytes::from_os(expand_home(path).join(file)))
                }))
            }
        }
    }
    Ok(())
}
