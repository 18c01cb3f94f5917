//! Which Python a host's modules run in. Native modules need none, but tasks may read which one Ansible would find.

use callsheet_config::keys;
use callsheet_protocol::DISCOVERED_PYTHON;
use callsheet_templar::Error;
use callsheet_value::{Dict, Value};

use super::Call;
use super::step::invalid;

pub enum Interpreter {
    /// By the user, or by an earlier task's search.
    Chosen(String),
    /// The names to look for on the host, in order.
    Candidates(Vec<String>),
}

impl Interpreter {
    pub fn candidates(self) -> Vec<String> {
        if let Self::Candidates(names) = self { names } else { Vec::new() }
    }
}

impl Call<'_> {
    pub fn interpreter(&self) -> Result<Interpreter, Error> {
        let config = &self.engine().config;
        let variable = |name| {
            Ok::<_, Error>(self.target.scope.variable(name)?.filter(|it| it.is_truthy() && !matches!(it, Value::Omit)))
        };
        let chosen = variable("ansible_python_interpreter")?.unwrap_or_else(|| config.value(keys::INTERPRETER_PYTHON));
        let chosen = chosen.to_text();
        if !chosen.starts_with("auto") {
            return Ok(Interpreter::Chosen(chosen));
        }
        if let Some(found) = variable("ansible_facts")?.as_ref().and_then(|it| it.as_dict()?.get(DISCOVERED_PYTHON)) {
            return Ok(Interpreter::Chosen(found.to_text()));
        }
        let names = variable("ansible_interpreter_python_fallback")?
            .unwrap_or_else(|| config.value(keys::INTERPRETER_PYTHON_FALLBACK));
        Ok(Interpreter::Candidates(
            names.one_or_many().iter().map(Value::to_text).chain(["/usr/bin/python3".into()]).collect(),
        ))
    }

    /// On the files that a Python module and its commands may open. Zero keeps the login's.
    pub fn open_file_limit(&self) -> Result<u64, Error> {
        let named = self.target.scope.variable("ansible_python_module_rlimit_nofile")?;
        let named = named.filter(|limit| !matches!(limit, Value::Omit));
        let limit = named.unwrap_or_else(|| self.engine().config.value(keys::PYTHON_MODULE_RLIMIT_NOFILE));
        limit.to_text().parse().map_err(|_| invalid("python_module_rlimit_nofile", &limit, "a number of files"))
    }

    /// A delegate's Python must not become a fact of the task's own host.
    pub(super) fn forget_delegates_interpreter(&self, result: &mut Dict) {
        if self.delegate.is_some()
            && self.facts_for.is_none()
            && !self.loses_facts
            && let Some(mut facts) = result.get("ansible_facts").and_then(Value::as_dict).cloned()
            && facts.remove(DISCOVERED_PYTHON).is_some()
        {
            result.insert("ansible_facts", facts);
            result.retain(|key, facts| key.as_str() != Some("ansible_facts") || facts.is_truthy());
        }
    }
}
