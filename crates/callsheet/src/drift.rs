//! `callsheet drift`: which hosts have left their configuration, and how.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use callsheet_engine::Options;
use callsheet_output::{Drift, Tone};
use callsheet_search::absolute;
use callsheet_source::{Diagnostic, reason};
use callsheet_value::json;
use clap::Args;

use crate::failure::{self, Exit, Failure};
use crate::flags::{Running, Tags};
use crate::setup::Setup;
use crate::{cliargs, output, playbook, run};

const DRIFTED: u8 = 1;

#[derive(Args)]
pub struct Flags {
    /// The playbooks that say how the hosts should be
    #[arg(required = true)]
    playbook: Vec<String>,
    #[command(flatten)]
    tags: Tags,
    /// Answer in JSON
    #[arg(long)]
    json: bool,
    /// Also write metrics to this file, in Prometheus's text format; `-` prints them instead of the report
    #[arg(long, value_name = "FILE")]
    prometheus: Option<PathBuf>,
    #[command(flatten)]
    running: Running,
}

pub fn run(mut flags: Flags) -> Exit {
    (flags.running.check, flags.running.diff) = (true, true);
    let (running, drift, began) = (&flags.running, Drift::default(), Instant::now());
    let prints_metrics = flags.prometheus.as_deref() == Some(Path::new("-"));
    // Exit code 1 means drift, and nothing else.
    let unable = |failure: Failure| failure.at_least(failure::HOSTS_FAILED);
    let setup = run::config(running).and_then(|config| Setup::new(config, &running.general, &running.vault));
    let exit = setup.map_err(unable).and_then(|setup| {
        let exit = look(&setup, &flags, &drift).map_err(unable);
        if !prints_metrics {
            show(&setup, &drift, flags.json, exit.as_ref().map_or_else(|failure| failure.code, |code| *code));
        }
        setup.conclude(exit).map(|code| {
            if code == failure::ERROR && !drift.0.lock().has_drift() { failure::HOSTS_FAILED } else { code }
        })
    });
    let code = exit.unwrap_or_else(Failure::report);
    // Also after an error, or the last good figures would stay on show.
    if let Some(path) = &flags.prometheus {
        let overall = [
            ("exit_code", "0 for no drift, 1 for drift, more if not all could be checked.", code.into()),
            ("duration_seconds", "How long the check took.", began.elapsed().as_secs_f64()),
            (
                "timestamp_seconds",
                "When it ended.",
                SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as f64,
            ),
        ];
        let metrics = drift.0.lock().to_metrics(&flags.playbook.join(" "), &overall);
        if prints_metrics {
            output::print(metrics.trim_end());
        } else {
            write_whole(path, &metrics).map_err(|error| {
                unable(Diagnostic::new(format!("cannot write {}: {}", path.display(), reason(&error))).into())
            })?;
        }
    }
    Ok(code)
}

/// The exporter runs as another user, and may read at any moment.
fn write_whole(path: &Path, text: &str) -> std::io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(absolute(path).parent().unwrap_or(path))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

fn look(setup: &Setup, flags: &Flags, drift: &Drift) -> Exit {
    if flags.running.list_hosts {
        return Err(Failure::options("--list-hosts is for `callsheet playbook`"));
    }
    setup.python.add_command_line(&cliargs::of_running(&flags.running, &setup.config));
    for path in flags.playbook.iter().map(absolute) {
        path.parent().into_iter().for_each(|dir| setup.catalog.add_playbook_dir(dir));
    }
    let options = Options {
        tags: flags.tags.wanted(&setup.config),
        skip_tags: flags.tags.skipped(&setup.config),
        ..Options::default()
    };
    playbook::tell_python(setup, &flags.playbook, &options);
    let mut sinks = output::quiet_sinks(setup)?;
    sinks.push(Box::new(drift.clone()));
    let engine = run::engine(setup, &flags.running, options, sinks, true)?;
    let playbooks = flags.playbook.iter().map(|name| playbook::load(&engine, name)).collect::<Result<Vec<_>, _>>()?;
    engine.warn_of_unknown_tags(&playbooks, false);
    let exit = playbook::run_all(setup, &engine, &playbooks);
    engine.link.close();
    let report = drift.0.lock();
    match exit? {
        0 if !report.has_hosts() => Err(Diagnostic::new("no task ran on any host, so nothing was checked").into()),
        0 if report.has_unreachable_hosts() => Ok(failure::UNREACHABLE),
        0 if report.has_drift() => Ok(DRIFTED),
        code => Ok(code),
    }
}

fn show(setup: &Setup, drift: &Drift, as_json: bool, code: u8) {
    let report = drift.0.lock();
    if as_json {
        let mut document = report.to_dict();
        document.insert("exit_code", i64::from(code));
        let text = json::dump(&document.into(), &json::Options { indent: Some(2), ..Default::default() });
        setup.notices.screen.line(Tone::Plain, &text);
    } else {
        report.show(&setup.notices.screen, output::relative);
    }
}
