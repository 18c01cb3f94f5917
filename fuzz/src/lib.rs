//! What several targets share.

use std::sync::{Arc, LazyLock};

use callsheet_config::{Config, Environment};
use callsheet_inventory::{Inventory, Options};
use callsheet_value::{Dialect, Dict, Str, Trust};
use callsheet_yaml::Loader;
use tempfile::TempDir;

static DIR: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
static CONFIG: LazyLock<Arc<Config>> = LazyLock::new(|| {
    let settings = [
        ("HOME", DIR.path().to_str().unwrap()),
        ("ANSIBLE_INVENTORY_ENABLED", "ini"),
        ("CALLSHEET_MAX_RANGE_HOSTS", "200"),
    ];
    let variables = settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    Arc::new(Config::read(Environment { variables, directory: DIR.path().to_owned() }).unwrap())
});

pub fn trusted(text: &str) -> Str {
    Str::new(text, Trust::Trusted, None)
}

pub fn ini_inventory(content: &[u8]) -> Option<Inventory> {
    std::fs::write(DIR.path().join("hosts"), content).unwrap();
    let (config, dialect) = (CONFIG.clone(), Dialect::Classic);
    let loader = Arc::new(Loader::new(Arc::default(), dialect));
    Inventory::load(&["hosts".into()], &Options { loader, config, dialect, extra_vars: Dict::new(), python: None }).ok()
}
