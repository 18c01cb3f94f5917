//! Filters, tests and lookups written in Python.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use callsheet_engine::blocking;
use callsheet_search::Catalog;
use callsheet_templar::{Error, Function, Kind, LookupResult, Scope, native_names};
use callsheet_value::{Dict, List, Object, Shape, Value, dict};

use crate::Python;
use crate::codec::{Codec, about_hosts, stored_variables};
use crate::worker::no_questions;

type Listing = Arc<HashMap<String, PathBuf>>;

/// What is known of the project's filter and test files, by kind.
#[derive(Default)]
pub(crate) struct Known(HashMap<&'static str, Local>);

struct Local {
    listing: Listing,
    /// Every quoted word in the files. A native name that is not among them is not shadowed.
    mentioned: HashSet<String>,
    native: HashSet<String>,
    /// What they define, once Python has been asked.
    defined: Option<HashSet<String>>,
}

impl Local {
    fn new(kind: Kind, listing: Listing) -> Self {
        let texts = listing.values().filter_map(|file| callsheet_source::read_text(file).ok());
        let mentioned = texts
            .flat_map(|text| {
                text.split(['"', '\'']).filter(|word| word.len() < 64).map(str::to_owned).collect::<Vec<_>>()
            })
            .collect();
        Self { listing, mentioned, native: native_names(kind).into_iter().collect(), defined: None }
    }
}

impl Python {
    pub(crate) fn function(self: &Arc<Self>, kind: Kind, name: &str) -> Option<Arc<dyn Function>> {
        let short = name.trim_start_matches("ansible.legacy.");
        let exists = match Catalog::split(short) {
            _ if name == callsheet_templar::CODEC_PLUGIN => true,
            // Only a native one asks for Ansible's version of itself, to fall back to it.
            Some(("ansible.builtin", _)) => callsheet_templar::is_native(kind, name),
            Some((collection, _)) => {
                !callsheet_templar::is_native(kind, name) && self.catalog.collection_dir(collection).is_some()
            }
            None => {
                self.is_local(kind, short)
                    || !callsheet_templar::is_native(kind, short) && self.catalog.is_redirected(kind.name(), short)
            }
        };
        exists.then(|| {
            Arc::new(PythonFunction { python: self.clone(), kind, name: name.to_owned() }) as Arc<dyn Function>
        })
    }

    /// Whether a file of the project or the user defines this filter or test.
    pub(crate) fn is_local(&self, kind: Kind, name: &str) -> bool {
        let listing = self.catalog.local(kind.name());
        if listing.is_empty() {
            return false;
        }
        let mut known = self.functions.lock();
        if known.0.get(kind.name()).is_none_or(|local| !Arc::ptr_eq(&local.listing, &listing)) {
            known.0.insert(kind.name(), Local::new(kind, listing));
        }
        let Some(local) = known.0.get_mut(kind.name()) else { return false };
        if local.native.contains(name) && !local.mentioned.contains(name) {
            return false;
        }
        if local.defined.is_none() {
            let why = format!("the project's {} plugins", kind.name());
            match self.ask(&why, "functions.names", dict! { "kind" => kind.name() }, &Codec::default(), &no_questions) {
                Ok(names) => {
                    local.defined = Some(names.as_list().unwrap_or_default().iter().map(Value::to_text).collect())
                }
                // Calling it will say what is missing.
                Err(_) => return !local.native.contains(name),
            }
        }
        local.defined.as_ref().is_some_and(|defined| defined.contains(name))
    }

    pub(crate) fn lookup(
        &self,
        name: &str,
        terms: &[Value],
        options: &Dict,
        scope: &Scope,
    ) -> Option<Result<LookupResult, Error>> {
        if let Err(removed) = self.catalog.plugin("lookup", name, &[]).transpose()? {
            return Some(Err(removed.into()));
        }
        if self.note_use(&format!("lookup {name}")) {
            self.engine().inspect(|engine| self.warn_of_dialect(engine));
        }
        let arguments = dict! { "name" => name, "terms" => terms.to_vec(), "options" => options.clone(), "variables" => stored_variables(scope) };
        let answerer = |question: &str, arguments: &Dict| about_hosts(scope, question, arguments);
        let values = blocking(|| {
            self.ask(&format!("the lookup `{name}`"), "functions.lookup", arguments, &Codec::default(), &answerer)
        });
        Some(values.map(|values| LookupResult { values, repeatable: false }))
    }
}

struct PythonFunction {
    python: Arc<Python>,
    kind: Kind,
    name: String,
}

impl Function for PythonFunction {
    fn call(&self, args: &[Value], options: &Dict, scope: &Scope) -> Result<Value, Error> {
        let what = format!("{} {}", self.kind.name(), self.name);
        self.python.note_use(&what);
        let arguments = dict! {
            "kind" => self.kind.name(), "name" => self.name.as_str(), "args" => args.to_vec(), "options" => options.clone(),
            "scope" => Value::object(Rendered(scope.clone())), "folder" => scope.variable("playbook_dir")?.unwrap_or_else(|| ".".into()),
        };
        self.python.ask(&format!("the {what}"), "functions.call", arguments, &Codec::default(), &no_questions)
    }
}

/// A scope's variables, each rendered when it is read.
struct Rendered(Scope);

impl std::fmt::Debug for Rendered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Rendered")
    }
}

impl Object for Rendered {
    fn shape(&self) -> Shape {
        Shape::Mapping
    }

    fn is_view(&self) -> bool {
        true
    }

    fn keys(&self) -> Result<List, Error> {
        Ok(self.0.variable_names().into_iter().collect())
    }

    fn item(&self, key: &Value) -> Result<Option<Value>, Error> {
        match (key.as_str(), self.0.as_value()) {
            // Finishing one of these would render every variable in it.
            (Some("hostvars" | "vars"), Value::Object(scope)) => scope.item(key),
            _ => self.0.variable(&key.to_text()),
        }
    }
}
