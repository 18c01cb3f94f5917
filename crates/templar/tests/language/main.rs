//! The language through its public interface.

mod errors;
mod files;
mod memo;
mod tables;

use std::sync::Arc;

use callsheet_templar::{NoPlugins, Scope, Settings, Templar};
use callsheet_value::{Dialect, Dict, Str, Trust, Value};

const DIALECTS: [Dialect; 2] = [Dialect::Classic, Dialect::Modern];

fn trusted(text: &str) -> Value {
    Str::new(text, Trust::Trusted, None).into()
}

fn yaml(text: &str) -> Dict {
    let source = callsheet_source::SourceId::register("vars.yml", Some(text.into()));
    callsheet_yaml::load_str(text, Some(source), Trust::Trusted).unwrap().as_dict().unwrap().clone()
}

fn scope(dialect: Dialect, variables: &str) -> Scope {
    Scope::new(Templar::new(Settings::new(dialect), Arc::new(NoPlugins)), Arc::new(yaml(variables)), None, Arc::new([]))
}

/// As the engine's threads have, for tests that recurse up to a limit.
fn with_large_stack(work: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(64 << 20).spawn(work).unwrap().join().unwrap();
}
