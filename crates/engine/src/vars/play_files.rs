//! A play's `vars_files`. Their names may depend on the host, and on facts that it gains later.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use callsheet_playbook::combine;
use callsheet_search::find_file;
use callsheet_source::{Diagnostic, Result};
use callsheet_templar::is_template;
use callsheet_value::{Dict, Value};
use parking_lot::Mutex;

use super::TaskVars;
use crate::Engine;

/// The merged variables, by the names that the entries so far came out as.
#[derive(Default)]
pub(super) struct PlayFiles(Mutex<HashMap<Vec<String>, Dict>>);

impl PlayFiles {
    pub fn load(&self, engine: &Engine, variables: &TaskVars) -> Result<Dict> {
        let head = &variables.layers.play.head;
        let (mut chosen, mut merged) = (Vec::new(), Dict::new());
        for entry in &head.vars_files {
            for name in entry.one_or_many() {
                let Some(name) = rendered(engine, variables, &merged, name)? else { break };
                chosen.push(name);
                if let Some(known) = self.0.lock().get(&chosen) {
                    merged = known.clone();
                    break;
                }
                let Some(path) = find_file(std::slice::from_ref(&head.folder), "vars", &chosen[chosen.len() - 1])
                else {
                    chosen.pop();
                    continue;
                };
                for more in dictionaries(engine, &path)? {
                    merged = combine(&merged, &more, variables.layers.world.merge);
                }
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
