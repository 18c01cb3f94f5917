//! What loading needs, and how it fails.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callsheet_search::Catalog;
use callsheet_source::{Diagnostic, Span};
use callsheet_value::{Dict, Value};
use callsheet_yaml::Loader;

use crate::arguments::has_braces;
use crate::{Context, HandlerGroup, Role};

/// Renders what must be known before any host is: the names of imported files and roles.
pub trait Renderer: Send + Sync {
    fn render(&self, value: &Value, context: &Context, roles: &[Arc<Role>]) -> Result<Value, Diagnostic>;
}

pub struct Settings {
    pub roles_path: Vec<PathBuf>,
    /// `hash_behaviour = merge`.
    pub merge: bool,
    pub private_role_vars: bool,
    /// Whether `include_role` shows the play its variables unless told otherwise.
    pub public_includes: bool,
    /// Whether a keyword that an include does not take is an error, rather than a warning.
    pub strict_includes: bool,
    /// How deep includes, imports and roles may nest.
    pub max_depth: usize,
}

pub struct Project {
    pub loader: Arc<Loader>,
    pub catalog: Arc<Catalog>,
    pub settings: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadFailure {
    /// A file or role is not there, or cannot be opened.
    Missing,
    /// A role lacks the file that `tasks_from` or one of its relatives names.
    MissingRoleFile,
    /// It is there, and wrong.
    Invalid,
}

#[derive(Debug)]
pub struct LoadError {
    pub fault: LoadFailure,
    pub diagnostic: Diagnostic,
}

pub(crate) type Loaded<T> = Result<T, LoadError>;

impl LoadError {
    pub(crate) fn missing(diagnostic: Diagnostic) -> Self {
        Self { fault: LoadFailure::Missing, diagnostic }
    }

    pub(crate) fn at(self, span: Option<Span>) -> Self {
        Self { diagnostic: self.diagnostic.at(span), ..self }
    }
}

impl From<Diagnostic> for LoadError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { fault: LoadFailure::Invalid, diagnostic }
    }
}

/// One act of loading: a playbook, or what a dynamic include names.
pub struct Loading<'a> {
    pub(crate) project: &'a Project,
    renderer: &'a dyn Renderer,
    /// The play's roles, with those met so far.
    pub roles: Vec<Arc<Role>>,
    /// The handlers of the roles met so far.
    pub handlers: Vec<HandlerGroup>,
    pub warnings: Vec<Diagnostic>,
    /// If this is set, a task whose module is unknown is loaded without one, and its error is kept here.
    pub unknown_modules: Option<Vec<Diagnostic>>,
}

impl<'a> Loading<'a> {
    pub fn new(project: &'a Project, renderer: &'a dyn Renderer, roles: Vec<Arc<Role>>) -> Self {
        Self { project, renderer, roles, handlers: Vec::new(), warnings: Vec::new(), unknown_modules: None }
    }

    pub(crate) fn render(&self, value: &Value, context: &Context) -> Loaded<Value> {
        if value.as_str().is_some_and(|text| !has_braces(text)) {
            return Ok(value.clone());
        }
        self.renderer.render(value, context, &self.roles).map_err(|mut error| {
            error
                .notes
                .push("an import is read before any host is known, so it sees no inventory variables or facts".into());
            LoadError::missing(error.at(value.span()))
        })
    }

    /// A vault that does not open is as good as missing: it fails an include's hosts, and not the whole run.
    fn file(&self, path: &Path) -> Loaded<Value> {
        let loader = &self.project.loader;
        loader
            .load_once(path)
            .map_err(|error| if loader.open(path).is_ok() { error.into() } else { LoadError::missing(error) })
    }

    /// A file that must hold a dictionary, or nothing.
    pub(crate) fn dict_file(&self, path: &Path) -> Loaded<Dict> {
        match self.file(path)? {
            Value::None => Ok(Dict::new()),
            Value::Dict(dict) => Ok(dict),
            other => {
                let message = format!("{} must contain a dictionary, not a {}", path.display(), other.type_name());
                Err(Diagnostic::new(message).at(other.span()).into())
            }
        }
    }

    /// A file that must hold a list, or nothing.
    pub(crate) fn list_file(&self, path: &Path, of: &str) -> Loaded<Vec<Value>> {
        match self.file(path)? {
            Value::None => Ok(Vec::new()),
            Value::List(items) => Ok(items.to_vec()),
            other => {
                let message = format!("{} must contain a list of {of}, not a {}", path.display(), other.type_name());
                Err(Diagnostic::new(message).at(other.span()).hint("start each entry with `- `").into())
            }
        }
    }

    /// One level deeper, within the limit.
    pub(crate) fn descend(&self, context: &mut Context) -> Loaded<()> {
        context.depth += 1;
        let most = self.project.settings.max_depth;
        if context.depth > most {
            let error = Diagnostic::new(format!("includes and roles nest more than {most} deep"));
            return Err(error.hint("if this is no endless loop, raise CALLSHEET_MAX_INCLUDE_DEPTH").into());
        }
        Ok(())
    }
}
