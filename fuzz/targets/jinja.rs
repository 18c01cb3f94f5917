//! Any template renders or gives an error, in each dialect.
#![no_main]

use std::sync::{Arc, LazyLock};

use callsheet_fuzz::trusted;
use callsheet_templar::{Limits, NoPlugins, Scope, Settings, Templar};
use callsheet_value::{Dialect, Dict, Trust};

static VARIABLES: LazyLock<Dict> = LazyLock::new(|| {
    let text = include_str!("../../crates/templar/tests/tables/variables.yml");
    callsheet_yaml::load_str(text, None, Trust::Trusted).unwrap().as_dict().unwrap().clone()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let dialect = if text.len().is_multiple_of(2) { Dialect::Classic } else { Dialect::Modern };
    let mut settings = Settings::new(dialect);
    settings.limits = Limits { recursion: 30, items: 10_000, text: 1 << 18 };
    let templar = Templar::new(settings, Arc::new(NoPlugins));
    let scope = Scope::new(templar, Arc::new(VARIABLES.clone()), None, Arc::new([]));
    let _ = scope.render(&trusted(text).into()).map(|value| value.repr());
});
