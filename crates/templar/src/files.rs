//! Template files, and those that they include.

use std::cell::RefCell;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};

use callsheet_jinja::{Loaded, Syntax};
use callsheet_source::SourceId;
use callsheet_value::{Str, Trust, Value};
use parking_lot::Mutex;

use crate::compile::Header;
use crate::render::Purpose;
use crate::{Result, Scope, render_stack};

/// The options of the `template` module and lookup. A delimiter that is `None` is Jinja's own.
#[derive(Clone, Debug)]
pub struct TemplateOptions {
    pub block_start_string: Option<String>,
    pub block_end_string: Option<String>,
    pub variable_start_string: Option<String>,
    pub variable_end_string: Option<String>,
    pub comment_start_string: Option<String>,
    pub comment_end_string: Option<String>,
    pub trim_blocks: bool,
    pub lstrip_blocks: bool,
    pub newline_sequence: String,
    /// Where `include`, `import` and `extends` look. If empty, the scope's search path.
    pub dirs: Vec<PathBuf>,
    /// Whether the result is typed by the dialect, as the lookup's is, or always text.
    pub typed: bool,
}

impl Default for TemplateOptions {
    fn default() -> Self {
        Self {
            block_start_string: None,
            block_end_string: None,
            variable_start_string: None,
            variable_end_string: None,
            comment_start_string: None,
            comment_end_string: None,
            trim_blocks: true,
            lstrip_blocks: false,
            newline_sequence: "\n".into(),
            dirs: Vec::new(),
            typed: false,
        }
    }
}

impl TemplateOptions {
    pub(crate) fn syntax(&self, usual: &Syntax) -> Arc<Syntax> {
        let or = |given: &Option<String>, usual: &String| {
            given.as_ref().filter(|it| !it.is_empty()).unwrap_or(usual).clone()
        };
        Arc::new(Syntax {
            block_start: or(&self.block_start_string, &usual.block_start),
            block_end: or(&self.block_end_string, &usual.block_end),
            variable_start: or(&self.variable_start_string, &usual.variable_start),
            variable_end: or(&self.variable_end_string, &usual.variable_end),
            comment_start: or(&self.comment_start_string, &usual.comment_start),
            comment_end: or(&self.comment_end_string, &usual.comment_end),
            trim_blocks: self.trim_blocks,
            lstrip_blocks: self.lstrip_blocks,
            newline_sequence: self.newline_sequence.clone(),
            ..usual.clone()
        })
    }
}

impl Scope {
    /// Renders the text of a template file, whose span is that of its first line.
    pub fn render_template(&self, source: &Str, options: &TemplateOptions) -> Result<Value> {
        let cache = &self.templar().compiled;
        let purpose = if options.typed { Purpose::Value } else { Purpose::Text };
        let dirs = if options.dirs.is_empty() { &self.0.search_path[..] } else { &options.dirs };
        let rendered = cache.file(source, &options.syntax(&cache.plain), Header::Settings).and_then(|compiled| {
            let value = self.run(&compiled, purpose, dirs, |value| match value {
                _ if options.typed => Ok(value),
                // A template that gave nothing does not get its last newlines back.
                Value::Str(_) | Value::None => Ok(value),
                Value::Omit | Value::Undefined(_) => Ok("".into()),
                _ => Ok(self.finish(&value)?.to_text().into()),
            })?;
            match value {
                _ if options.typed => self.finish(&value),
                Value::None => Ok("".into()),
                text => Ok(text),
            }
        });
        rendered.map_err(|error| self.explained(error.at(source.span())))
    }
}

/// Finds the templates that one render names, each once.
pub(crate) struct Includes<'a> {
    pub(crate) scope: &'a Scope,
    pub(crate) dirs: &'a [PathBuf],
    pub(crate) syntax: &'a Arc<Syntax>,
    pub(crate) found: RefCell<Vec<(String, Loaded)>>,
}

impl Includes<'_> {
    pub(crate) fn load(&self, name: &str) -> Result<Option<Loaded>> {
        if let Some((_, known)) = self.found.borrow().iter().find(|(known, _)| known == name) {
            return Ok(Some(known.clone()));
        }
        render_stack::reads_outside()?;
        // As in Jinja, a name never leads out of the directories.
        let relative = Path::new(name.trim_start_matches('/'));
        if relative.components().any(|part| part == Component::ParentDir) {
            return Ok(None);
        }
        let Some(path) = self.dirs.iter().map(|dir| dir.join(relative)).find(|path| path.is_file()) else {
            return Ok(None);
        };
        let syntax = Arc::new(Syntax { literal_backslashes: false, ..(**self.syntax).clone() });
        let loaded = self.scope.templar().compiled.file(&read(path)?, &syntax, Header::Text)?.loaded.clone();
        self.found.borrow_mut().push((name.into(), loaded.clone()));
        Ok(Some(loaded))
    }
}

/// A file's text. It becomes a new source only when it has changed.
fn read(path: PathBuf) -> Result<Str> {
    static SEEN: LazyLock<Mutex<foldhash::HashMap<PathBuf, Str>>> = LazyLock::new(Mutex::default);
    let text = callsheet_bytes::decode(&callsheet_source::read_bytes(&path)?).into_owned();
    let mut seen = SEEN.lock();
    if let Some(known) = seen.get(&path).filter(|known| known.as_str() == text) {
        return Ok(known.clone());
    }
    let span = SourceId::register(&path, Some(text.as_str().into())).at(1, 1);
    let text = Str::new(text, Trust::Trusted, Some(span));
    seen.insert(path, text.clone());
    Ok(text)
}
