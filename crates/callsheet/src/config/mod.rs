//! `callsheet config`

mod show;

use std::path::PathBuf;

use callsheet_config::{Config, settings};
use callsheet_source::{Diagnostic, read_text};
use callsheet_value::{Value, json};
use callsheet_yaml::DumpOptions;
use clap::{Args, Subcommand};

use crate::failure::{BAD_OPTIONS, ERROR, Exit, Failure};
use crate::{flags, output, pager, setup};
use show::Chosen;

#[derive(Args)]
pub struct Flags {
    #[command(subcommand)]
    action: Action,
    /// Say more
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
}

const TYPES: [&str; 13] = [
    "all",
    "base",
    "become",
    "cache",
    "callback",
    "cliconf",
    "connection",
    "httpapi",
    "inventory",
    "lookup",
    "netconf",
    "shell",
    "vars",
];

#[derive(Args)]
struct Common {
    /// With --type, only these plugins
    #[arg(value_name = "PLUGIN")]
    plugins: Vec<String>,
    /// Read this file instead of the usual ansible.cfg
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The base settings, or the options of built-in plugins of one type
    #[arg(short = 't', long = "type", default_value = "base", value_parser = TYPES)]
    kind: String,
    #[command(flatten)]
    general: flags::General,
}

#[derive(Subcommand)]
enum Action {
    /// Describe every setting
    List {
        #[arg(short, long, default_value = "yaml", value_parser = ["json", "yaml"])]
        format: String,
        #[command(flatten)]
        common: Common,
    },
    /// Show each setting's value, and where it comes from
    Dump {
        /// Leave out those that are not set
        #[arg(long, alias = "changed-only")]
        only_changed: bool,
        #[arg(short, long, default_value = "display", value_parser = ["json", "yaml", "display"])]
        format: String,
        #[command(flatten)]
        common: Common,
    },
    /// Show the configuration file
    View(Common),
    /// Print a configuration to start from
    Init {
        #[arg(short, long, default_value = "ini", value_parser = ["ini", "env"])]
        format: String,
        /// Make every line a comment
        #[arg(long)]
        disabled: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Find unknown keys or variables, and settings that callsheet refuses
    Validate {
        #[arg(short, long, default_value = "ini", value_parser = ["ini", "env"])]
        format: String,
        #[command(flatten)]
        common: Common,
    },
}

fn read(common: &Common) -> Result<Config, Failure> {
    let mut environment = setup::environment(&common.general);
    if let Some(file) = &common.config {
        read_text(file).map_err(|error| Failure::new(BAD_OPTIONS, error))?;
        environment.variables.insert("ANSIBLE_CONFIG".into(), file.to_string_lossy().into_owned());
    }
    Config::read(environment).map_err(|error| Failure::new(BAD_OPTIONS, error))
}

pub fn run(flags: &Flags) -> Exit {
    let (Action::List { common, .. }
    | Action::Dump { common, .. }
    | Action::View(common)
    | Action::Init { common, .. }
    | Action::Validate { common, .. }) = &flags.action;
    let config = read(common)?;
    let notices = output::notices(&config, flags.verbose.max(common.general.verbose));
    config.warnings().iter().for_each(|warning| notices.warning(warning));
    notices.screen.flush();
    let (dialect, _) = callsheet_config::dialect(&config);
    let choose = |only_changed: bool| {
        let wanted =
            settings().iter().filter(|it| it.is_in(dialect) && (!only_changed || show::is_changed(&config, it)));
        Chosen::of(wanted, &common.kind, &common.plugins)
    };
    let text = match &flags.action {
        Action::List { format, .. } => structured(&choose(false).definitions(&config), format)?,
        Action::Dump { only_changed, format, .. } if format == "display" => {
            choose(*only_changed).values_as_text(&config, *only_changed)
        }
        Action::Dump { only_changed, format, .. } => structured(&choose(*only_changed).values(&config), format)?,
        Action::View(_) => read_text(config.file().ok_or_else(|| Diagnostic::new("there is no configuration file"))?)?,
        Action::Init { format, disabled, .. } => choose(false).sample(format == "env", *disabled),
        Action::Validate { format, .. } => {
            let mut problems = if format == "env" { unknown_variables(&config) } else { unknown_keys(&config) };
            problems.extend_from_slice(config.refusals());
            problems.iter().for_each(|problem| notices.error(problem));
            notices.screen.flush();
            if !problems.is_empty() {
                return Ok(ERROR);
            }
            "All configurations seem valid!".to_owned()
        }
    };
    pager::page(&text, &config);
    Ok(0)
}

fn structured(content: &Value, format: &str) -> Result<String, Diagnostic> {
    match format {
        "json" => Ok(json::dump(content, &json::Options { indent: Some(4), sort_keys: true, ..Default::default() })),
        _ => callsheet_yaml::dump(content, &DumpOptions { flow_style: Some(false), ..DumpOptions::default() }),
    }
}

fn unknown_keys(config: &Config) -> Vec<Diagnostic> {
    let known = || settings().iter().flat_map(|setting| &setting.keys);
    let explain = |(span, section, key)| {
        let error = Diagnostic::new(format!("Found unknown key '{key}' in section '{section}'")).at(span);
        match known().find(|(_, known)| *known == key) {
            Some((home, _)) => error.hint(format!("it belongs under [{home}]")),
            None => error.suggest(key, known().map(|(_, key)| *key)),
        }
    };
    config
        .unknown_keys()
        .into_iter()
        .filter(|(_, section, _)| !section.starts_with("galaxy_server."))
        .map(explain)
        .collect()
}

fn unknown_variables(config: &Config) -> Vec<Diagnostic> {
    let known = || {
        settings()
            .iter()
            .flat_map(|setting| setting.environment.iter().copied())
            .chain(["ANSIBLE_CONFIG", "ANSIBLE_DEV_HOME"])
    };
    let mut names: Vec<_> = config.environment().variables.keys().filter(|name| name.starts_with("ANSIBLE_")).collect();
    let is_another_tools = |name: &str| name.starts_with("ANSIBLE_TEST_") || name.starts_with("ANSIBLE_LINT_");
    names.retain(|name| !is_another_tools(name) && !known().any(|known| known == *name));
    names.sort();
    names
        .iter()
        .map(|name| Diagnostic::new(format!("Found unknown environment variable '{name}'")).suggest(name, known()))
        .collect()
}
