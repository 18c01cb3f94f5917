//! `--version`. Under one of Ansible's names it starts as theirs does, since tools and roles read its lines.

use std::path::Path;
use std::process::Command;

use callsheet_config::{Config, keys};
use callsheet_engine::Engine;
use callsheet_value::Value;

use crate::failure::Exit;
use crate::{flags, output, setup};

/// The Jinja that our own templating follows, whichever is installed.
const JINJA_VERSION: &str = "3.1.6";

fn python_version(python: &Path) -> Option<String> {
    let script = "import sys; print(*sys.version.splitlines(), '(%s)' % sys.executable)";
    let output =
        Command::new(python).args(["-I", "-S", "-c", script]).output().ok().filter(|it| it.status.success())?;
    Some(format!("python version = {}", callsheet_bytes::decode(&output.stdout).trim()))
}

pub fn dialect_line(config: &Config) -> String {
    let (dialect, why) = callsheet_config::dialect(config);
    format!("dialect = {} ({why})", dialect.name())
}

pub fn show(called: &str) -> Exit {
    let config = setup::config(&flags::General::default())?;
    let core = Engine::ansible_version(&config, callsheet_config::dialect(&config).0);
    let path = |path: Option<&Path>| path.map_or("None".into(), |path| path.display().to_string());
    let paths = |setting| config.paths(setting).iter().map(|path| path.display().to_string()).collect::<Vec<_>>();
    let own = format!("callsheet {}", env!("CARGO_PKG_VERSION"));
    let mut lines = if called.starts_with("ansible") {
        vec![format!("{called} [core {core}]"), format!("engine = {own}")]
    } else {
        vec![own]
    };
    let installed = callsheet_config::installed(&config);
    lines.extend([
        dialect_line(&config),
        format!("config file = {}", path(config.file())),
        format!("configured module search path = {}", Value::list(paths(keys::DEFAULT_MODULE_PATH)).repr()),
        format!(
            "ansible python module location = {}",
            path(installed.map(|it| it.site_packages.join("ansible")).as_deref())
        ),
        format!("ansible collection location = {}", paths(keys::COLLECTIONS_PATHS).join(":")),
        format!("executable location = {}", path(std::env::current_exe().ok().as_deref())),
        format!("python = {}", path(callsheet_config::python(&config).as_deref())),
    ]);
    lines.extend(callsheet_config::python(&config).as_deref().and_then(python_version));
    lines.extend([format!("jinja version = {JINJA_VERSION}"), "libyaml = True".into()]);
    output::print(&lines.join("\n  "));
    Ok(0)
}
