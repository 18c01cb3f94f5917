//! The project's variables, rendered offline in both dialects for a few hosts.

use std::collections::HashSet;
use std::sync::Arc;

use callsheet_engine::{Engine, Offline, Options, Parts, Unattended, VariableContext, templates_in};
use callsheet_events::Sink;
use callsheet_playbook::{Playbook, Project, Settings, Task};
use callsheet_source::{Diagnostic, Span};
use callsheet_templar::{Kind, is_native, native_names};
use callsheet_value::{Dialect, Str, Value};

use super::survey::Survey;
use super::{Findings, Level, conditions};

/// Hosts in the same groups are alike enough for one to stand for all.
const MOST_HOSTS: usize = 8;

/// It has no Python and no fact cache of Python's, and runs no command.
fn twin(engine: &Engine, dialect: Dialect) -> Result<Arc<Engine>, Diagnostic> {
    let Project { loader, catalog, settings } = &engine.project;
    Engine::new(Parts {
        config: engine.config.clone(),
        dialect,
        options: Options {
            extra_vars: engine.options.extra_vars.clone(),
            offline: Some(Offline::default()),
            ..Options::default()
        },
        project: Project {
            loader: loader.clone(),
            catalog: catalog.clone(),
            settings: Settings { roles_path: settings.roles_path.clone(), ..*settings },
        },
        inventory: (*engine.inventory()).clone(),
        link: engine.link.clone(),
        console: Box::new(Unattended),
        sink: Box::new(Vec::<Box<dyn Sink>>::new()),
        cache: None,
    })
}

struct Check<'a> {
    engine: &'a Engine,
    survey: &'a Survey,
    /// The names that tasks mention.
    used: HashSet<Str>,
    findings: &'a mut Findings,
}

pub(super) fn check(engine: &Engine, playbook: &Playbook, survey: &Survey, findings: &mut Findings) {
    let [Ok(classic), Ok(modern)] = [Dialect::Classic, Dialect::Modern].map(|dialect| twin(engine, dialect)) else {
        return;
    };
    let used = survey.tasks.iter().flat_map(|task| unguarded_names(engine, task)).collect();
    let mut check = Check { engine, survey, used, findings };
    for play in &playbook.plays {
        let (Ok(Some(old)), Ok(Some(new)), Ok((_, hosts))) =
            (classic.variable_context(play, None), modern.variable_context(play, None), classic.play_hosts(play))
        else {
            continue;
        };
        let groups =
            |host: &Str| classic.explain(&old, host, "group_names", false).ok()?.value.ok().map(|it| it.repr());
        let mut seen = HashSet::new();
        for host in hosts.iter().filter(|host| seen.insert(groups(host))).take(MOST_HOSTS) {
            check.host([(&classic, &old), (&modern, &new)], host);
        }
    }
}

fn unguarded_names(engine: &Engine, task: &Task) -> Vec<Str> {
    let mut texts = Vec::new();
    task.args.values().filter(|_| task.context.when.is_empty()).for_each(|value| templates_in(value, &mut texts));
    let uses = texts.iter().filter_map(|text| engine.templar.template_uses(text).ok());
    let is_guard = |name: &Str| matches!(name.as_str(), "default" | "d" | "defined" | "undefined");
    uses.filter(|uses| !uses.filters.iter().chain(&uses.tests).any(is_guard)).flat_map(|uses| uses.variables).collect()
}

impl Check<'_> {
    fn host(&mut self, sides: [(&Engine, &VariableContext); 2], host: &str) {
        let [classic, modern] =
            sides.map(|(engine, context)| engine.project_variables(context, host).unwrap_or_default());
        for (name, old, old_problem) in &classic {
            let Some((_, new, new_problem)) = modern.iter().find(|(other, ..)| other == name) else { continue };
            // A weaker definition may have lent the name its place.
            let in_force = || sides[0].0.explain(sides[0].1, host, name, true).ok()?.definitions.first()?.0;
            let message = match (old_problem, new_problem) {
                (Some(problem), Some(_)) => {
                    self.unrendered(name, old, problem);
                    continue;
                }
                (None, Some(problem)) => format!("`{name}` fails in the modern dialect only: {problem}"),
                (Some(problem), None) => format!("`{name}` fails in the classic dialect only: {problem}"),
                (None, None) if old.type_name() != new.type_name() => {
                    format!(
                        "`{name}` is of type {} in the classic dialect, and {} in the modern",
                        old.type_name(),
                        new.type_name()
                    )
                }
                (None, None) => {
                    self.conditions_of(name, new);
                    continue;
                }
            };
            self.findings.push((Level::Dialect, Diagnostic::new(message).at(in_force()).at(name.span())));
        }
    }

    /// No task need read the variable, so nothing here is an error.
    fn unrendered(&mut self, name: &Str, written: &Value, problem: &str) {
        let mut texts = Vec::new();
        templates_in(written, &mut texts);
        for text in texts {
            let mut report =
                |level, found: Diagnostic| self.findings.push((level, found.at(text.span()).at(name.span())));
            let uses = match self.engine.templar.template_uses(&text) {
                Ok(uses) => uses,
                Err(error) => return report(Level::Warning, error.into_diagnostic()),
            };
            for (kind, names) in [(Kind::Filter, &uses.filters), (Kind::Test, &uses.tests)] {
                for used in names.iter().filter(|used| !is_native(kind, used)) {
                    let found = |what| {
                        Diagnostic::new(format!("the {} `{used}` {what}", kind.name())).highlighting(used.as_str())
                    };
                    match self.engine.has_plugin(kind, used) {
                        true => report(Level::Python, found("is not native")),
                        false => report(
                            Level::Warning,
                            found("does not exist").suggest(used, native_names(kind).iter().map(String::as_str)),
                        ),
                    }
                }
            }
            let survey = self.survey;
            let is_nowhere = |read: &&Str| {
                problem.contains(&format!("'{read}' is undefined"))
                    && !read.starts_with("ansible_")
                    && !["item", "role_name", "role_path"].contains(&read.as_str())
                    && !survey.variables.contains(read.as_str())
                    && !survey.registered.contains(read.as_str())
            };
            if let Some(read) =
                uses.variables.iter().find(is_nowhere).filter(|_| self.used.contains(name) && !survey.has_unseen_tasks)
            {
                report(
                    Level::Warning,
                    Diagnostic::new(format!("`{read}` is defined nowhere")).highlighting(read.as_str()),
                );
            }
        }
    }

    /// Conditions that are just this variable. A task may still give it another value, so none is an error.
    fn conditions_of(&mut self, name: &Str, value: &Value) {
        if matches!(value, Value::Bool(_)) || self.survey.registered.contains(name.as_str()) {
            return;
        }
        let level = if self.engine.dialect == Dialect::Modern { Level::Warning } else { Level::Dialect };
        let places = self.survey.tasks.iter().flat_map(|task| conditions::of(task).map(|it| (it, task.span)));
        let is_it = |(condition, _): &(&Value, Option<Span>)| condition.as_str().map(str::trim) == Some(name.as_str());
        for (condition, span) in places.filter(is_it) {
            let message = format!(
                "the condition `{name}` is of type {}; the modern dialect takes only booleans",
                value.type_name()
            );
            let found = Diagnostic::new(message).hint("add `| bool`, or compare it");
            self.findings.push((level, found.at(condition.span()).at(span)));
        }
    }
}
