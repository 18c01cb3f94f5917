//! `callsheet doc`, or `ansible-doc`: describes what is native, and leaves everything else to the user's `ansible-doc`.

use callsheet_templar::Kind;
use clap::Args;

use crate::failure::Exit;
use crate::{flags, link, output, setup};

#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct Flags {
    /// ansible-doc's own arguments. `[-t module|filter|test] NAME` needs no Ansible for a native one
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub fn run(flags: &Flags) -> Exit {
    let config = setup::config(&flags::General::default())?;
    let words: Vec<_> = flags.arguments.iter().flat_map(|word| word.splitn(2, '=')).collect();
    let (kind, name) = match words[..] {
        [name] => ("module", name),
        ["-t" | "--type", kind, name] | [name, "-t" | "--type", kind] => (kind, name),
        _ => ("", ""),
    };
    let setup = setup::Setup::without_secrets(config, &flags::General::default())?;
    let text = match kind {
        // A project's own plugin of that name is the one that would run.
        _ if setup.catalog.local(if kind == "module" { "modules" } else { kind }).contains_key(name) => None,
        "module" => module(name),
        "filter" => function(Kind::Filter, name),
        "test" => function(Kind::Test, name),
        _ => None,
    };
    let Some(text) = text else {
        let missing = "callsheet only describes native modules, filters and tests";
        return link::run_ansibles(&setup.config, "ansible-doc", &flags.arguments, missing);
    };
    output::print(&text);
    Ok(0)
}

fn module(name: &str) -> Option<String> {
    let (short, full) = callsheet_engine::native(name.rsplit('.').next()?)?;
    if ![short, &full, &format!("ansible.builtin.{short}")].contains(&name) && name.contains('.') {
        return None;
    }
    callsheet_engine::describe_module(short)
}

fn function(kind: Kind, name: &str) -> Option<String> {
    let builtin = callsheet_filters::find(kind, name)?;
    let mut parameters: Vec<_> = (builtin.parameters.iter().filter(|it| **it != "context").skip(1))
        .map(|it| if matches!(*it, "positional" | "named" | "others" | "groups") { "..." } else { it })
        .collect();
    parameters.dedup();
    let call = if parameters.is_empty() { String::new() } else { format!("({})", parameters.join(", ")) };
    let (operator, names) = (if kind == Kind::Filter { "|" } else { "is" }, builtin.names.join(", "));
    Some(format!("> {} {names} (native)\n\n  value {operator} {name}{call}", kind.name().to_uppercase()))
}
