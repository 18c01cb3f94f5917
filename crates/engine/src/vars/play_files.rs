//! A play's `vars_files`. Their names may depend on the host, and on facts that it gains later.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use callsheet_playbook::combine;
use callsheet_search::FileSearch;
use callsheet_source::{Diagnostic, Result};
use callsheet_templar::is_template;
use callsheet_value::{Dict, Value};
use parking_lot::Mutex;

use super::TaskVars;
use crate::Engine;

/// Each entry's key holds the names that the entries so far came out as.
type ByNames<T> = Mutex<HashMap<Vec<String>, T>>;

/// The merged variables as one task sees them. Each task looks at the files again, since an earlier one may have
/// rewritten them.
#[derive(Default)]
pub(super) struct TaskFiles(ByNames<Dict>);

/// A play's merges, kept while their inputs are the same objects, so that large files are not merged for every task.
#[derive(Default)]
pub(super) struct PlayFiles(ByNames<(Vec<Dict>, Dict)>);

impl PlayFiles {
    fn merged(&self, names: &[String], inputs: Vec<Dict>, merge: bool) -> Dict {
        let is_same = |(old, new): (&Dict, &Dict)| old.is_same(new) || old.is_empty() && new.is_empty();
        let mut known = self.0.lock();
        if let Some((old, merged)) = known.get(names)
            && old.len() == inputs.len()
            && old.iter().zip(&inputs).all(is_same)
        {
            return merged.clone();
        }
        let merged = inputs.iter().fold(Dict::new(), |low, high| combine(&low, high, merge));
        known.insert(names.to_vec(), (inputs, merged.clone()));
        merged
    }
}

impl TaskFiles {
    pub fn load(&self, engine: &Engine, variables: &TaskVars, of_play: &PlayFiles) -> Result<Dict> {
        let head = &variables.layers.play.head;
        let search = FileSearch {
            search_path: std::slice::from_ref(&head.dir),
            kind: "vars",
            repeats_kind: false,
            is_in_role: false,
        };
        let (mut chosen, mut merged) = (Vec::new(), Dict::new());
        for entry in &head.vars_files {
            for name in entry.one_or_many() {
                let Some(name) = rendered(engine, variables, &merged, name)? else { break };
                chosen.push(name);
                if let Some(known) = self.0.lock().get(&chosen) {
                    merged = known.clone();
                    break;
                }
                let Some(path) = search.find(&chosen[chosen.len() - 1]) else {
                    chosen.pop();
                    continue;
                };
                let inputs = [merged].into_iter().chain(dictionaries(engine, &path)?).collect();
                merged = of_play.merged(&chosen, inputs, variables.layers.store.merge);
                self.0.lock().insert(chosen.clone(), merged.clone());
                break;
            }
        }
        Ok(merged)
    }
}

/// A variables file holds a dictionary, a list of them, or nothing.
fn dictionaries(engine: &Engine, path: &Path) -> Result<Vec<Dict>> {
    let content = engine.project.loader.load(path)?;
    let invalid = |part: &Value| {
        Diagnostic::new(format!("{} must contain a dictionary of variables", path.display())).at(part.span())
    };
    let parts = if content.is_none() { &[] } else { content.one_or_many() };
    parts.iter().map(|part| part.as_dict().cloned().ok_or_else(|| invalid(part))).collect()
}

/// `None` while the name needs a variable that is not defined yet.
fn rendered(engine: &Engine, variables: &TaskVars, earlier: &Dict, name: &Value) -> Result<Option<String>> {
    let name = match name {
        Value::Str(text) if is_template(text) => {
            let below = TaskVars { files: Some(earlier.clone()), loading_files: true, ..variables.clone() };
            match variables.layers.scope(engine, Arc::new(below)).render(name) {
                Err(error) if error.is_undefined() => return Ok(None),
                rendered => rendered?,
            }
        }
        _ => name.clone(),
    };
    let invalid = || {
        Diagnostic::new(format!("Invalid vars_files entry found: {}", name.repr()))
            .hint("give a file's name, or a list of alternatives")
    };
    name.as_str().map(|name| Some(name.to_owned())).ok_or_else(|| invalid().at(variables.layers.play.head.span))
}
