//! Inventory scripts, and the JSON that they print.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use callsheet_config::keys;
use callsheet_source::{Diagnostic, Result, decode, reason};
use callsheet_value::{Dict, Value, dict};
use indexmap::IndexSet;

use crate::graph::{Graph, Warnings};
use crate::{HostId, Inventory, Options};

/// An executable bit alone proves nothing: on some file systems every file has it.
pub fn is_program(path: &Path) -> bool {
    let mut start = [0; 4];
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && matches!(
            start,
            [b'#', b'!', ..] | [0x7f, b'E', b'L', b'F'] | [0xcf, 0xfa, 0xed, 0xfe] | [0xca, 0xfe, 0xba, 0xbe]
        )
}

pub fn run(inventory: &mut Inventory, script: &Path) -> Result<()> {
    let (options, warnings) = (inventory.options.clone(), inventory.graph.warnings.clone());
    let answer = ask(script, &["--list"], &options, &warnings)?;
    read(inventory, &answer, |host| ask(script, &["--host", host], &options, &warnings))
}

fn ask(script: &Path, arguments: &[&str], options: &Options, warnings: &Warnings) -> Result<Value> {
    let call = format!("{} {}", script.display(), arguments.join(" "));
    let mut command = Command::new(script);
    command.args(arguments).current_dir(&options.config.environment().directory).stdin(Stdio::inherit());
    let output = command.output().map_err(|error| Diagnostic::new(format!("cannot run {call}: {}", reason(&error))))?;
    let (printed, complaints) = (decode(output.stdout), decode(output.stderr));
    if !output.status.success() {
        return Err(Diagnostic::new(format!("{call} failed ({}): {}", output.status, complaints.trim())));
    }
    if !complaints.trim().is_empty() && options.config.flag(keys::script::ALWAYS_SHOW_STDERR) {
        warnings.add(Diagnostic::new(format!("{}: {}", script.display(), complaints.trim())));
    }
    if printed.trim().is_empty() { Ok(Value::None) } else { options.loader.load_json(script, &printed) }
}

/// `ask_about` gives one host's variables, where the answer has no `_meta.hostvars`.
fn read(inventory: &mut Inventory, answer: &Value, ask_about: impl Fn(&str) -> Result<Value>) -> Result<()> {
    let answer = answer.as_dict().ok_or_else(|| Diagnostic::new("`--list` must print a JSON object of groups"))?;
    let (graph, known) = (inventory.edit(), host_variables(answer)?);
    for host in groups(graph, answer)? {
        let name = graph.name(host);
        let variables = match &known {
            Some(known) => known.get(name).cloned().unwrap_or_default(),
            None => ask_about(name)?,
        };
        graph.define_for_host(host, dictionary(&variables, &format!("the variables of `{name}`"))?);
    }
    Ok(())
}

/// A plugin's answer is a script's, whose `_meta.hostvars` has every host in the order in which it was added.
pub fn read_plugin(inventory: &mut Inventory, answer: &Value) -> Result<()> {
    let (graph, answer) = (inventory.edit(), dictionary(answer, "an inventory")?);
    for (name, variables) in host_variables(&answer)?.unwrap_or_default().iter() {
        let host = graph.add_host(&name.to_text(), None)?;
        graph.define_for_host(host, dictionary(variables, &format!("the variables of `{name}`"))?);
    }
    groups(graph, &answer).map(drop)
}

fn host_variables(answer: &Dict) -> Result<Option<Dict>> {
    let known = answer.get("_meta").and_then(|meta| meta.as_dict()?.get("hostvars"));
    known.map(|known| dictionary(known, "`_meta.hostvars`")).transpose()
}

/// Adds an answer's groups, and gives their hosts.
fn groups(graph: &mut Graph, answer: &Dict) -> Result<IndexSet<HostId>> {
    let mut hosts = IndexSet::new();
    for (name, content) in answer.iter().filter(|(name, _)| name.as_str() != Some("_meta")) {
        group(graph, name, content, &mut hosts).map_err(|error| error.at(name.span()))?;
    }
    Ok(hosts)
}

fn dictionary(value: &Value, what: &str) -> Result<Dict> {
    match value {
        Value::Dict(dict) => Ok(dict.clone()),
        Value::None => Ok(Dict::new()),
        other => Err(Diagnostic::new(format!("{what} must be an object, not a {}", other.type_name()))),
    }
}

fn group(graph: &mut Graph, name: &Value, content: &Value, hosts: &mut IndexSet<HostId>) -> Result<()> {
    let id = graph.add_group(&name.to_text())?;
    let parts = match content {
        Value::Dict(parts) if ["hosts", "vars", "children"].iter().any(|part| parts.contains(part)) => parts.clone(),
        // An old shorthand for one host with its variables.
        Value::Dict(variables) => dict! { "hosts" => Value::list([name]), "vars" => variables.clone() },
        hosts => dict! { "hosts" => hosts },
    };
    let names = |part| {
        let names = parts.get(part).map_or(Some(&[][..]), Value::as_list);
        let names = names.and_then(|names| names.iter().map(Value::as_str).collect::<Option<Vec<_>>>());
        names.ok_or_else(|| Diagnostic::new(format!("`{part}` of the group `{name}` must be a list of names")))
    };
    for host in names("hosts")? {
        let host = graph.add_host(host, None)?;
        graph.join(host, id);
        hosts.insert(host);
    }
    graph
        .define_for_group(id, dictionary(parts.get("vars").unwrap_or(&Value::None), &format!("`vars` of `{name}`"))?)?;
    names("children")?.into_iter().try_for_each(|child| {
        let child = graph.add_group(child)?;
        graph.add_child(id, child)
    })
}
