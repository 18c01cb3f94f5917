//! Facts that the host's own files and programs supply.

use super::Probe;
use crate::disk::names;
use crate::ini;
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
    let sections = ini::parse(&text);
    let has_stray_percent = |value: &str| value.replace("%%", "").replace("%(", "").contains('%');
    if sections.iter().flatten().flat_map(|(_, options)| options).any(|(_, value)| has_stray_percent(value)) {
        bail!("error loading facts as ini - please check content: {} (write `%` as `%%`)", path.to_text());
    }
    let as_ini = || {
        let mut sections = sections?;
        sections.iter_mut().flat_map(|(_, options)| options).for_each(|(_, value)| *value = value.replace("%%", "%"));
        let defaults = sections.iter().position(|(name, _)| name == "DEFAULT").map(|index| sections.remove(index).1);
        let section = |options: ini::Options| defaults.iter().flatten().cloned().chain(options).collect::<Json>();
        Some(sections.into_iter().map(|(name, options)| (name, section(options))).collect())
    };
    serde_json::from_str(&text).ok().or_else(as_ini).ok_or_else(|| {
        Failure::new(format!("error loading facts as JSON or ini - please check content: {}", path.to_text()))
    })
}

/// What Facter or Ohai says, where it is installed.
pub(super) fn from_program(probe: &Probe, program: &str, arguments: &[&str]) -> Json {
    let output = || probe.output(program, arguments).or_else(|| probe.output(program, arguments.get(1..)?));
    output().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}
