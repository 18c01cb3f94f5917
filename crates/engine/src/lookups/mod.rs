//! Native lookups, and the `Plugins` through which templates reach them, Python's plugins, the clock and warnings.

mod environment;
mod files;
mod lists;
mod password;
mod sequence;
mod tables;
mod tree;
mod url;

use std::sync::{Arc, Weak};

use callsheet_source::Diagnostic;
use callsheet_templar::{Error, Function, Kind, LookupResult, Plugins, Scope};
use callsheet_value::{Dict, Value};

pub(crate) use self::files::first_found_for;
use crate::Engine;
use crate::actions::Args;

/// One call of a lookup.
struct Query<'a> {
    engine: &'a Engine,
    terms: &'a [Value],
    options: Args,
    scope: &'a Scope,
}

type Lookup = fn(Query<'_>) -> Result<Vec<Value>, Error>;

/// What a lookup's answer depends on. The variants are compared by their order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reads {
    /// Only its arguments, variables, settings and the environment. Hosts that give it the same may share its answer.
    Nothing,
    /// What may differ between two calls, but that no earlier item of a loop can change: the inventory, or chance.
    /// `template` is here because rendering notes for itself what it reads.
    Controller,
    /// Files on the controller, which an earlier item of a loop may write.
    Files,
    /// It writes the file that it reads, if that is missing.
    FilesThatItWrites,
    /// It runs a program or uses the network.
    Service,
}

/// One from a collection has its full name, and answers to the short one too.
const LOOKUPS: &[(&str, Reads, Lookup)] = &[
    ("config", Reads::Nothing, environment::config),
    ("csvfile", Reads::Files, tables::csvfile),
    ("dict", Reads::Nothing, lists::dict),
    ("env", Reads::Nothing, environment::env),
    ("file", Reads::Files, files::file),
    ("fileglob", Reads::Files, files::fileglob),
    ("community.general.filetree", Reads::Files, tree::filetree),
    ("first_found", Reads::Files, files::first_found),
    ("community.general.flattened", Reads::Nothing, lists::flattened),
    ("indexed_items", Reads::Nothing, lists::indexed_items),
    ("ini", Reads::Files, tables::ini),
    ("inventory_hostnames", Reads::Controller, environment::inventory_hostnames),
    ("items", Reads::Nothing, lists::items),
    ("lines", Reads::Service, environment::lines),
    ("list", Reads::Nothing, |query| Ok(query.terms.to_vec())),
    ("nested", Reads::Nothing, lists::nested),
    ("password", Reads::FilesThatItWrites, password::password),
    ("pipe", Reads::Service, environment::pipe),
    ("random_choice", Reads::Controller, random_choice),
    ("sequence", Reads::Nothing, sequence::sequence),
    ("subelements", Reads::Nothing, lists::subelements),
    ("template", Reads::Controller, files::template),
    ("together", Reads::Nothing, lists::together),
    ("unvault", Reads::Files, files::unvault),
    ("url", Reads::Service, url::url),
    ("varnames", Reads::Controller, environment::varnames),
    ("vars", Reads::Nothing, environment::vars),
];

fn random_choice(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let index = random_number(query.scope)?.checked_rem(query.terms.len() as u64);
    Ok(Vec::from_iter(index.map(|index| query.terms[index as usize].clone())))
}

/// A random number that is the same when the run is resumed.
fn random_number(scope: &Scope) -> Result<u64, Error> {
    Ok(callsheet_filters::random::entropy(scope)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

pub fn lookup_names() -> impl Iterator<Item = &'static str> {
    LOOKUPS.iter().map(|(name, ..)| last_part(name))
}

fn last_part(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

pub(crate) fn run(
    engine: &Engine,
    name: &str,
    terms: &[Value],
    options: &Dict,
    scope: &Scope,
) -> Result<LookupResult, Error> {
    let wanted = match name.strip_prefix("ansible.builtin.") {
        Some(short) => Some(short),
        None => Some(name.trim_start_matches("ansible.legacy."))
            .filter(|short| !engine.project.catalog.local("lookup").contains_key(*short)),
    };
    let wanted = wanted.filter(|wanted| *wanted != "config" || environment::has_settings(options));
    let native = LOOKUPS.iter().find(|(known, ..)| wanted == Some(known) || wanted == Some(last_part(known)));
    let reads = native.map_or(Reads::Service, |(_, reads, _)| *reads);
    if reads > Reads::Files {
        engine.allow_acting_lookup(name)?;
    }
    if reads >= Reads::Files {
        scope.require_turn()?;
    }
    let _slot = (reads == Reads::Service).then(|| engine.take_slot());
    if let Some((_, reads, lookup)) = native {
        let values = lookup(Query { engine, terms, options: Args(options.clone()), scope })?;
        return Ok(LookupResult { values: values.into(), repeatable: *reads == Reads::Nothing });
    }
    let missing =
        || Err(Diagnostic::new(format!("lookup plugin ({name}) not found")).suggest(name, lookup_names()).into());
    engine.bridge().and_then(|bridge| bridge.lookup(name, terms, options, scope)).unwrap_or_else(missing)
}

impl Query<'_> {
    fn texts(&self) -> impl Iterator<Item = String> {
        self.terms.iter().map(Value::to_text)
    }

    /// Terms that name something, and so must be text.
    fn names(&self) -> Result<Vec<&str>, Error> {
        let invalid = |term| Error::lookup(format!("Invalid setting identifier, \"{term}\" is not a string"));
        self.terms.iter().map(|term| term.as_str().ok_or_else(|| invalid(term))).collect()
    }

    /// A term of the form `first key=value ...`, with its pairs over the options. Only `known` keys are pairs.
    fn split(&self, term: &str, known: &str) -> Result<(String, Args), Error> {
        let mut pairs = callsheet_playbook::parse_pairs(&term.into(), false)?;
        let first = pairs.remove("_raw_params").map(|first| first.to_text().trim().to_owned()).unwrap_or_default();
        if let Some(key) = pairs.keys().find(|key| !known.split(' ').any(|known| key.as_str() == Some(known))) {
            return Err(Error::lookup(format!("{key} is not a valid option")));
        }
        Ok((first, Args(self.options.0.merged(&pairs, false))))
    }
}

/// The engine, as the templar that it owns may hold it.
pub(crate) struct EnginePlugins(pub Weak<Engine>);

impl Plugins for EnginePlugins {
    fn lookup(&self, name: &str, terms: &[Value], options: &Dict, scope: &Scope) -> Result<LookupResult, Error> {
        run(&*self.0.upgrade().ok_or_else(|| Error::new("the run has ended"))?, name, terms, options, scope)
    }

    fn function(&self, kind: Kind, name: &str) -> Option<Arc<dyn Function>> {
        self.0.upgrade()?.bridge()?.function(kind, name)
    }

    fn deprecate(&self, message: &str) {
        // Ansible's own switch for the checks that 2.18 took from later versions.
        let checks = |engine: &Arc<Engine>| {
            !engine.config.environment().variables.contains_key("_ANSIBLE_DISABLE_BACKPORTED_INSPECTIONS")
        };
        self.0.upgrade().into_iter().filter(checks).for_each(|engine| engine.deprecate(message));
    }

    fn time(&self, host: &str, task: &str, now: i64) -> i64 {
        self.0.upgrade().and_then(|engine| Some(engine.recorder()?.time(host, task, now))).unwrap_or(now)
    }

    fn random_seed(&self, host: &str, task: &str) -> Option<[u8; 32]> {
        self.0.upgrade()?.recorder()?.random_seed(host, task)
    }

    fn warn(&self, warning: Diagnostic) {
        self.0.upgrade().into_iter().for_each(|engine| engine.warn(warning.clone()));
    }
}
