//! Compiles each text once.

use std::sync::Arc;

use callsheet_jinja::{Goal, Loaded, Syntax, Template, Uses};
use callsheet_source::Span;
use callsheet_value::{Str, Trust, Value, literal};
use parking_lot::{Mutex, RwLock};

use crate::memo::Tree;
use crate::{Error, ErrorKind, Result, Settings, Templar, TemplateOptions};

const CACHED_TEMPLATES: usize = 100_000;

pub(crate) struct Compiled {
    pub(crate) loaded: Loaded,
    /// As its header left it.
    pub(crate) syntax: Arc<Syntax>,
    pub(crate) trailing_newlines: usize,
    /// The name, if the text is just `{{ name }}`.
    pub(crate) lone_name: Option<Str>,
    pub(crate) memo: Mutex<Tree>,
}

/// A text, and how it was read.
type Key = (Value, Goal, Option<(Arc<Syntax>, Option<Span>, Header)>);

/// What a first line that starts `#jinja2:` is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Header {
    Settings,
    /// Jinja itself loads the files that a template names, and knows nothing of Ansible's header.
    Text,
}

pub(crate) struct Cache {
    /// For text within YAML.
    inline: Arc<Syntax>,
    /// For template files and bare expressions.
    pub(crate) plain: Arc<Syntax>,
    entries: RwLock<foldhash::HashMap<Key, Arc<Compiled>>>,
}

impl Cache {
    pub(crate) fn new(settings: &Settings) -> Self {
        let has = |names: [&str; 2]| {
            settings.jinja2_extensions.iter().any(|it| names.iter().any(|name| it.trim().ends_with(name)))
        };
        let allow_do = has(["jinja2.ext.do", ".ExprStmtExtension"]);
        let allow_loop_controls = has(["jinja2.ext.loopcontrols", ".LoopControlExtension"]);
        let plain = Syntax { allow_do, allow_loop_controls, ..Syntax::default() };
        let inline = Syntax { literal_backslashes: true, ..plain.clone() };
        Self { inline: inline.into(), plain: plain.into(), entries: RwLock::default() }
    }

    pub(crate) fn inline(&self, text: &Str, goal: Goal) -> Result<Arc<Compiled>> {
        let syntax = if goal == Goal::Template { &self.inline } else { &self.plain };
        self.cached((text.into(), goal, None), || compile(text, goal, syntax, None, Header::Settings))
    }

    pub(crate) fn file(&self, text: &Str, syntax: &Arc<Syntax>, header: Header) -> Result<Arc<Compiled>> {
        let key = (text.into(), Goal::Template, Some((syntax.clone(), text.span(), header)));
        self.cached(key, || compile(text, Goal::Template, syntax, text.span(), header))
    }

    pub(crate) fn forget_results(&self) {
        self.entries.read().values().for_each(|compiled| *compiled.memo.lock() = Tree::default());
    }

    fn cached(&self, key: Key, compile: impl FnOnce() -> Result<Compiled>) -> Result<Arc<Compiled>> {
        if let Some(known) = self.entries.read().get(&key) {
            return Ok(known.clone());
        }
        let compiled = Arc::new(compile()?);
        let mut entries = self.entries.write();
        if entries.len() >= CACHED_TEMPLATES {
            entries.clear();
        }
        Ok(entries.entry(key).or_insert(compiled).clone())
    }
}

fn compile(text: &str, goal: Goal, syntax: &Arc<Syntax>, mut origin: Option<Span>, header: Header) -> Result<Compiled> {
    let (mut body, mut syntax) = (text, syntax.clone());
    if let Some(rest) = text.strip_prefix("#jinja2:").filter(|_| header == Header::Settings) {
        let header;
        (header, body) = rest.split_once('\n').ok_or_else(|| bad_header("it must end with a newline").at(origin))?;
        apply_header(header, Arc::make_mut(&mut syntax)).map_err(|error| error.at(origin))?;
        origin = origin.map(|first| first.source.at(first.line + 1, 1));
    }
    let template = Template::compile(body, goal, &syntax, origin, &callsheet_filters::find)?;
    let inner = text.strip_suffix('\n').unwrap_or(text).strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
    let lone_name =
        inner.map(str::trim).filter(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_')).map(Str::from);
    Ok(Compiled {
        loaded: Loaded { template: template.into(), origin },
        syntax,
        trailing_newlines: trailing_newlines(body),
        memo: Mutex::default(),
        lone_name,
    })
}

pub(crate) fn trailing_newlines(text: &str) -> usize {
    text.len() - text.trim_end_matches('\n').len()
}

fn bad_header(problem: &str) -> Error {
    Error::new(format!("failed to parse the `#jinja2:` header: {problem}")).with_kind(ErrorKind::Syntax)
}

fn apply_header(header: &str, syntax: &mut Syntax) -> Result<()> {
    for pair in header.split(',') {
        let (key, value) = pair.split_once(':').ok_or_else(|| bad_header("write `key: value`, with commas between"))?;
        let value = literal::parse(value.trim(), Trust::Plain)
            .ok_or_else(|| bad_header("a value must be quoted, or True or False"))?;
        let text = || {
            value
                .as_str()
                .filter(|it| !it.is_empty())
                .map(String::from)
                .ok_or_else(|| bad_header(&format!("`{}` takes text", key.trim())))
        };
        match key.trim() {
            "block_start_string" => syntax.block_start = text()?,
            "block_end_string" => syntax.block_end = text()?,
            "variable_start_string" => syntax.variable_start = text()?,
            "variable_end_string" => syntax.variable_end = text()?,
            "comment_start_string" => syntax.comment_start = text()?,
            "comment_end_string" => syntax.comment_end = text()?,
            "newline_sequence" => syntax.newline_sequence = text()?,
            "line_statement_prefix" => syntax.line_statement_prefix = text().ok(),
            "line_comment_prefix" => syntax.line_comment_prefix = text().ok(),
            "trim_blocks" => syntax.trim_blocks = value.is_truthy(),
            "lstrip_blocks" => syntax.lstrip_blocks = value.is_truthy(),
            "keep_trailing_newline" => syntax.keep_trailing_newline = value.is_truthy(),
            other => return Err(bad_header(&format!("there is no setting `{other}`"))),
        }
    }
    Ok(())
}

/// For a checker that runs nothing. Jinja's and Ansible's globals are not counted among the variables.
impl Templar {
    pub fn template_uses(&self, text: &Str) -> Result<Uses> {
        uses(self.compiled.inline(text, Goal::Template), text)
    }

    pub fn expression_uses(&self, text: &Str) -> Result<Uses> {
        uses(self.compiled.inline(text, Goal::Expression), text)
    }

    pub fn file_uses(&self, text: &Str, options: &TemplateOptions) -> Result<Uses> {
        uses(self.compiled.file(text, &options.syntax(&self.compiled.plain), Header::Settings), text)
    }
}

fn uses(compiled: Result<Arc<Compiled>>, text: &Str) -> Result<Uses> {
    let mut uses = compiled.map_err(|error| error.at(text.span()))?.loaded.template.uses();
    uses.variables
        .retain(|name| !matches!(&**name, "omit" | "hostvars" | "vars") && crate::globals::find(name).is_none());
    Ok(uses)
}
