//! Facts that the host's own files and programs supply.

use callsheet_ini::{DEFAULTS, Document, Entry, Syntax};

use super::Probe;
use crate::disk::names;
use crate::prelude::*;

pub(super) fn facts(probe: &Probe) -> Json {
    let directory = &probe.args.fact_path;
    let fact = |file: String| {
        let name = file.strip_suffix(".fact").filter(|_| !file.starts_with('.'))?.to_owned();
        let value = read(probe.host, &directory.child(&file)).unwrap_or_else(|failure| {
            probe.host.warn(failure.message());
            failure.message().into()
        });
        Some((name, value))
    };
    json!({"local": names(directory).into_iter().filter_map(fact).collect::<Json>()})
}

fn read(host: &Host, path: &Path) -> Result<Json> {
    let text = if path.metadata().context(format_args!("Could not stat fact ({})", path.to_text()))?.mode() & 0o100 != 0
    {
        let output = host.command(path).run()?;
        if !output.ok() {
            bail!("Failure executing fact script ({}), rc: {}, err: {}", path.to_text(), output.rc, output.stderr);
        }
        output.stdout
    } else {
        fs::read(path).at("read", path)?.to_text()
    };
    if let Ok(json) = serde_json::from_str(&text) {
        return Ok(json);
    }
    let Ok(document) = callsheet_ini::parse(&text, &Syntax::default()) else {
        bail!("error loading facts as JSON or ini - please check content: {}", path.to_text())
    };
    from_ini(&document).ok_or_else(|| {
        Failure::new(format!(
            "error loading facts as ini - please check content: {} (write `%` as `%%`)",
            path.to_text()
        ))
    })
}

fn from_ini(document: &Document) -> Option<Json> {
    let section = |name: &str| {
        let fact = |entry: &Entry| {
            let value = document.get(name, &entry.key)?.value.as_ref()?;
            Some((entry.key.clone(), document.interpolate(name, value)?))
        };
        document.entries(name).chain(document.entries(DEFAULTS)).map(fact).collect::<Option<Json>>()
    };
    let names = document.sections.iter().map(|section| &section.name).filter(|name| *name != DEFAULTS);
    names.map(|name| Some((name.clone(), section(name)?))).collect()
}

/// Puppet's packages put it where the PATH of a login over SSH does not reach.
pub(super) fn facter(probe: &Probe) -> Json {
    let program = if probe.host.program("facter").is_some() { "facter" } else { "/opt/puppetlabs/bin/facter" };
    from_program(probe, program, &["--puppet", "--json"])
}

/// What Facter or Ohai says, where it is installed.
pub(super) fn from_program(probe: &Probe, program: &str, arguments: &[&str]) -> Json {
    let output = || probe.output(program, arguments).or_else(|| probe.output(program, arguments.get(1..)?));
    output().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}
