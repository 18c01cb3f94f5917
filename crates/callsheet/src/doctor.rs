//! `callsheet doctor`: what is in use here, and what would stop a run on some hosts.

use std::path::Path;
use std::sync::mpsc::{Sender, channel};

use callsheet_config::keys;
use callsheet_engine::Options;
use callsheet_events::{Event, Sink};
use callsheet_playbook::Playbook;
use callsheet_search::absolute;
use callsheet_value::{Dict, Value, dict, json};
use clap::Args;

use crate::failure::{self, Exit, Failure};
use crate::flags::Running;
use crate::output::print;
use crate::setup::Setup;
use crate::{link, run};

#[derive(Args)]
pub struct Flags {
    /// Hosts to log in to, as a pattern. Nothing on them is changed, apart from keeping the agent
    pattern: Option<String>,
    /// Answer in JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: Running,
}

pub fn run(flags: &Flags) -> Exit {
    flags.running.within_setup(|setup| run_with(setup, flags))
}

fn run_with(setup: &Setup, flags: &Flags) -> Exit {
    let mut findings = controller(setup);
    let hosts = flags.pattern.as_ref().map(|pattern| probe(setup, flags, pattern)).transpose()?.unwrap_or_default();
    let is_stopped = hosts.values().any(|host| host.as_dict().is_some_and(|host| host.contains("problem")));
    if flags.json {
        findings.insert("hosts", hosts);
        print(&json::dump(&findings.into(), &json::Options { indent: Some(2), ..Default::default() }));
    } else {
        let shown = |value: &Value| {
            value.as_list().map_or_else(
                || value.to_text(),
                |items| items.iter().map(Value::to_text).collect::<Vec<_>>().join(", "),
            )
        };
        for (name, value) in findings.iter() {
            print(&format!(
                "{:<18}{}",
                name.to_text().replace('_', " "),
                if value.is_truthy() { shown(value) } else { "none".into() }
            ));
        }
        for (host, found) in hosts.iter().filter_map(|(host, found)| Some((host, found.as_dict()?))) {
            let about = |key| found.get(key).map(Value::to_text);
            let ready = || {
                format!(
                    "ready as {}; {}",
                    about("user").unwrap_or_default(),
                    about("python")
                        .map_or("no Python, so native modules only".into(), |python| format!("Python at {python}"))
                )
            };
            setup
                .notices
                .screen
                .line(callsheet_output::Tone::Plain, &format!("{host}: {}", about("problem").unwrap_or_else(ready)));
        }
    }
    Ok(if is_stopped { failure::HOSTS_FAILED } else { 0 })
}

fn controller(setup: &Setup) -> Dict {
    let config = &setup.config;
    let (dialect, why) = callsheet_config::dialect(config);
    let whose = |program: &Path| {
        format!("{} ({})", program.display(), if link::is_ours(program) { "callsheet" } else { "Ansible" })
    };
    let ssh =
        config.text(keys::ssh::SSH_EXECUTABLE).and_then(|ssh| std::process::Command::new(ssh).arg("-V").output().ok());
    let changed =
        callsheet_config::settings().iter().filter(|setting| config.is_set(setting.key)).map(|setting| setting.name);
    dict! {
        "callsheet" => env!("CARGO_PKG_VERSION"),
        "dialect" => dialect.name(),
        "dialect_reason" => why,
        "ansible_core" => callsheet_config::installed(config).map(|installed| installed.version.as_str()),
        "python" => callsheet_config::python(config).map(|python| python.display().to_string()),
        "python_plugins" => python_plugins(setup),
        "ansible_playbook" => link::on_path("ansible-playbook").first().map(|program| whose(program)),
        "config_file" => config.file().map(|file| file.display().to_string()),
        "settings_changed" => Value::list(changed.collect::<std::collections::BTreeSet<_>>()),
        "agents" => Value::list(callsheet_transport::architectures()),
        "ssh" => ssh.map(|ssh| String::from_utf8_lossy(&ssh.stderr).trim().to_owned()),
    }
}

/// Whether what is not native can run, found by trying it.
fn python_plugins(setup: &Setup) -> String {
    match setup.python.check() {
        Ok(version) => format!("work, with ansible-core {version}"),
        Err(problem) => format!("can't run: {}", problem.message),
    }
}

struct Findings(Sender<(Value, Dict)>);

impl Sink for Findings {
    fn emit(&mut self, event: &Event<'_>) {
        let Event::Finished(outcome) = event else { return };
        let lines = outcome.result.get("stdout_lines").and_then(Value::as_list).unwrap_or_default();
        let found = match outcome.status.is_bad() {
            true => {
                dict! { "problem" => format!("{}: {}", outcome.status.name(), outcome.result.get("msg").map(Value::to_text).unwrap_or_default().trim()) }
            }
            false => ["user", "python"].into_iter().zip(lines).collect(),
        };
        let _ = self.0.send(((&outcome.host).into(), found));
    }
}

/// Logs in and becomes as a task would, by the hosts' own variables and the flags.
fn probe(setup: &Setup, flags: &Flags, pattern: &str) -> Result<Dict, Failure> {
    let (sender, findings) = channel();
    let engine = run::engine(setup, &flags.running, Options::default(), vec![Box::new(Findings(sender))], true)?;
    let task = dict! { "ansible.builtin.shell" => "id -un; command -v python3 || true", "check_mode" => false };
    let play = engine.loading().lone_play(
        &dict! { "hosts" => pattern, "gather_facts" => false, "tasks" => Value::list([task]) },
        &absolute("."),
    )?;
    if engine.play_hosts(&play)?.1.is_empty() {
        return Err(run::no_hosts());
    }
    let ran = engine.run(&Playbook { path: "doctor".into(), plays: vec![play] });
    engine.link.close();
    ran?;
    let mut hosts: Vec<_> = findings.try_iter().collect();
    hosts.sort_by_key(|(host, _)| host.to_text());
    Ok(hosts.into_iter().collect())
}
