//! A task's options, files, handlers and templates.

use std::collections::HashSet;

use callsheet_engine::{Engine, options_of, templates_in, with_option_hint};
use callsheet_playbook::{Keyword, Task};
use callsheet_search::{Catalog, Found};
use callsheet_source::Diagnostic;
use callsheet_templar::{Error, Kind, TemplateOptions, Uses, is_native, native_names};
use callsheet_value::{Str, Trust, Value};

use super::survey::{Survey, is_literal};
use super::{Findings, Level, conditions};

/// Names that the run itself gives, besides those that start with `ansible_` or `template_`.
const MAGIC: &str = "item groups group_names hostvars inventory_hostname inventory_hostname_short inventory_dir \
    inventory_file discovered_interpreter_python playbook_dir role_name role_names role_path role_uuid play_hosts environment omit vars _task";

struct Check<'a> {
    engine: &'a Engine,
    survey: &'a Survey,
    task: &'a Task,
    findings: &'a mut Findings,
    read: &'a mut HashSet<String>,
}

/// Gives the names of the variables that the tasks read.
pub(super) fn check(engine: &Engine, survey: &Survey, findings: &mut Findings) -> HashSet<String> {
    let mut read = HashSet::new();
    for task in &survey.tasks {
        let mut check = Check { engine, survey, task, findings, read: &mut read };
        check.action();
        check.source_file();
        check.notifications();
        check.templates();
        conditions::check(engine.dialect, survey, task, findings);
    }
    read
}

impl Check<'_> {
    fn report(&mut self, level: Level, found: Diagnostic) {
        self.findings.push((level, found.at(self.task.span)));
    }

    fn action(&mut self) {
        let task = self.task;
        match task.resolved.as_ref().map(|resolved| (&resolved.found, &resolved.name)) {
            Some((Found::Native(name), _)) => {
                let Some(known) = options_of(name) else { return };
                for key in task.args.keys().filter(|key| {
                    is_literal(key) && !key.as_str().is_some_and(|key| key == "_raw_params" || known.contains(&key))
                }) {
                    let unknown = Diagnostic::new(format!("`{name}` has no option `{key}`"))
                        .at(key.span())
                        .highlighting(key.to_text());
                    let may_be_omitted = task
                        .args
                        .get_any(key)
                        .is_some_and(|value| !is_literal(value) && value.to_text().contains("omit"));
                    let level = if may_be_omitted { Level::Warning } else { Level::Error };
                    self.report(level, with_option_hint(unknown, &key.to_text(), known.iter().copied()));
                }
            }
            Some((Found::Python { .. }, name)) => self.report(
                Level::Python,
                Diagnostic::new(format!("`{name}` is not native")).highlighting(task.action.as_str()),
            ),
            None => {}
        }
    }

    fn source_file(&mut self) {
        let task = self.task;
        let kind = match task.native() {
            Some("template") => "templates",
            Some("copy" | "unarchive") if !task.args.contains("remote_src") && !task.args.contains("copy") => "files",
            _ => return,
        };
        // An earlier task may make a file that is named by its whole path.
        let Some(name) = task
            .args
            .get("src")
            .filter(|name| is_literal(name))
            .and_then(Value::as_text)
            .filter(|name| !name.starts_with(['/', '~']))
        else {
            return;
        };
        let Some(path) = self.engine.file_search(&task.search_path, kind).find(name) else {
            return self.report(
                Level::Warning,
                Diagnostic::new(format!("there is no `{name}` in {kind}/ or beside it")).at(name.span()),
            );
        };
        let has_usual_syntax = !task.args.keys().any(|key| key.to_text().ends_with("_string"));
        if let (true, Ok((text, false))) =
            (kind == "templates" && has_usual_syntax, self.engine.project.loader.text(&path))
        {
            let source = callsheet_source::SourceId::register(&path, Some(text.as_str().into()));
            let text = Str::new(text, Trust::Trusted, Some(source.at(1, 1)));
            self.uses(&text, self.engine.templar.file_uses(&text, &TemplateOptions::default()));
        }
    }

    fn notifications(&mut self) {
        let (survey, Some(notify)) =
            (self.survey, self.task.context.values(Keyword::Notify).next().filter(|it| !it.is_none()))
        else {
            return;
        };
        if survey.has_unseen_tasks || survey.handlers.iter().any(|name| name.contains("{{")) {
            return;
        }
        for name in notify
            .as_list()
            .unwrap_or(std::slice::from_ref(notify))
            .iter()
            .filter(|name| is_literal(name) && !survey.handlers.contains(&name.to_text()))
        {
            let unknown = Diagnostic::new(format!("no handler is named `{name}` or listens for it")).at(name.span());
            self.report(Level::Error, unknown.suggest(&name.to_text(), survey.handlers.iter().map(String::as_str)));
        }
    }

    fn templates(&mut self) {
        let (task, mut texts) = (self.task, Vec::new());
        let rendered =
            task.args.values().chain(task.own_vars.values()).chain(task.looping.iter().map(|looping| &looping.items));
        rendered
            .filter(|_| task.native() != Some("validate_argument_spec"))
            .for_each(|value| templates_in(value, &mut texts));
        for text in texts {
            self.uses(&text, self.engine.templar.template_uses(&text));
        }
        for text in
            conditions::of(task).filter_map(Value::as_text).filter(|text| !text.has_braces() && !text.trim().is_empty())
        {
            self.uses(text, self.engine.templar.expression_uses(text));
        }
    }

    fn uses(&mut self, text: &Str, uses: Result<Uses, Error>) {
        let uses = match uses {
            Ok(uses) => uses,
            Err(error) => return self.report(Level::Error, error.at(text.span()).into_diagnostic()),
        };
        for (kind, names) in [(Kind::Filter, &uses.filters), (Kind::Test, &uses.tests)] {
            for name in names.iter().filter(|name| !is_native(kind, name)) {
                let found = |message: &str| {
                    Diagnostic::new(format!("the {} `{name}` {message}", kind.name()))
                        .at(place(text, name))
                        .highlighting(name.as_str())
                };
                match self.engine.has_plugin(kind, name) {
                    true => self.report(Level::Python, found("is not native")),
                    false if Catalog::split(name).is_some() => {
                        self.report(Level::Warning, found("is in no installed collection"))
                    }
                    false => self.report(
                        Level::Error,
                        found("does not exist").suggest(name, native_names(kind).iter().map(String::as_str)),
                    ),
                }
            }
        }
        self.read.extend(uses.variables.iter().map(ToString::to_string));
        let guards = |name: &Str| matches!(name.as_str(), "default" | "d" | "defined" | "undefined" | "mandatory");
        let is_guarded = uses.filters.iter().chain(&uses.tests).any(guards)
            || self.task.context.when.iter().any(|when| when.to_text().contains("defined"));
        let survey = self.survey;
        let is_given = |name: &str| {
            name.starts_with("ansible_") || name.starts_with("template_") || MAGIC.split(' ').any(|known| known == name)
        };
        for name in uses.variables.iter().filter(|name| !is_guarded && !survey.has_unseen_tasks && !is_given(name)) {
            if !survey.variables.contains(name.as_str()) && !survey.registered.contains(name.as_str()) {
                let unknown = Diagnostic::new(format!(
                    "`{name}` is defined nowhere{}",
                    if survey.has_python_modules { ", unless a module returns it as a fact" } else { "" }
                ))
                .at(place(text, name))
                .highlighting(name.as_str());
                self.report(Level::Warning, unknown.suggest(name, survey.variables.iter().map(String::as_str)));
            }
        }
    }
}

/// The line of a template file on which a word first stands, or else where the text starts.
fn place(text: &Str, word: &str) -> Option<callsheet_source::Span> {
    let span = text.span()?;
    let line = text.lines().position(|line| line.contains(word)).filter(|_| (span.line, span.column) == (1, 1));
    Some(line.map_or(span, |line| span.source.at(line as u32 + 1, 1)))
}
