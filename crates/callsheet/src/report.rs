//! `callsheet report`: the runs in the journal, and one of them as a page.

use std::io::Write;
use std::path::{Path, PathBuf};

use callsheet_journal::{Dir, Report, Run, project_root};
use callsheet_output::Tone;
use callsheet_source::{Diagnostic, reason};
use clap::Args;

use crate::failure::Exit;
use crate::flags::{General, Vault};
use crate::setup::{self, Setup};
use crate::{output, resume};

#[derive(Args)]
pub struct Flags {
    /// The run to write as a page: `last`, or the start or end of its name. Without it, the runs are listed
    run: Option<String>,
    /// Where the page goes; by default callsheet-RUN.html, and `-` is standard output
    #[arg(short, long, value_name = "FILE", requires = "run", conflicts_with = "json")]
    output: Option<PathBuf>,
    /// Print the list, or the run's results, as JSON
    #[arg(long)]
    json: bool,
    /// List the runs of every project, and not only of the one in the current directory
    #[arg(long, conflicts_with = "run")]
    all: bool,
    #[command(flatten)]
    vault: Vault,
}

pub fn run(flags: &Flags) -> Exit {
    let (general, vault) = (General::default(), &flags.vault);
    let config = setup::config(&general)?;
    // A password that only the settings name may mean a prompt, which most reports can do without.
    let has_password = vault.ask_vault_password || !vault.vault_id.is_empty() || !vault.vault_password_file.is_empty();
    let setup =
        if has_password { Setup::new(config, &general, vault) } else { Setup::without_secrets(config, &general) }?;
    let dir = resume::dir(&setup.config);
    dir.expire();
    setup.conclude(match &flags.run {
        Some(name) => write(&setup, &dir, name, flags),
        None => list(&setup, &dir, flags),
    })
}

/// This project's runs and the others', each with the newest first.
fn runs(setup: &Setup, dir: &Dir, all: bool) -> (Vec<Run>, Vec<Run>) {
    let read = |id: &String| dir.run(id).inspect_err(|error| setup.notices.warning(error)).ok().flatten();
    let project = project_root().filter(|_| !all);
    dir.ids().iter().filter_map(read).partition(|run| project.as_ref().is_none_or(|it| run.belongs_to(it)))
}

fn list(setup: &Setup, dir: &Dir, flags: &Flags) -> Exit {
    let (runs, others) = runs(setup, dir, flags.all);
    let screen = &setup.notices.screen;
    if flags.json {
        screen.line(Tone::Plain, &format!("{:#}", serde_json::Value::from_iter(runs.iter().map(Run::to_json))));
    } else if runs.is_empty() && !others.is_empty() {
        screen.line(Tone::Plain, "This project has no runs. Add --all to list those of other projects.");
    } else if runs.is_empty() {
        screen.line(Tone::Plain, &format!("There are no runs in {}.", dir.path().display()));
    } else {
        screen.line(Tone::Plain, "RUN (UTC)            STATE        SECONDS  HOSTS CHANGED FAILED  PLAYBOOKS");
        runs.iter().for_each(|run| screen.line(Tone::Plain, &line(run)));
    }
    Ok(0)
}

fn line(run: &Run) -> String {
    let mut what: Vec<_> = run.subject().playbooks.iter().map(|path| output::relative(path)).collect();
    what.extend(run.subject().flags());
    what.extend(run.is_resume().then(|| "--resume".into()));
    let (id, seconds, [hosts, changed_hosts, failed_hosts]) = (&run.id, run.seconds(), run.host_counts());
    format!(
        "{id}  {:11} {seconds:8.1} {hosts:6} {changed_hosts:7} {failed_hosts:6}  {}",
        run.state.name(),
        what.join(" ")
    )
}

fn write(setup: &Setup, dir: &Dir, name: &str, flags: &Flags) -> Exit {
    let last = (name == "last").then(|| runs(setup, dir, false));
    let last = last.and_then(|(own, others)| own.into_iter().chain(others).next());
    let id = last.map_or_else(|| dir.find(name), |run| Ok(run.id))?;
    let report = Report::read(dir, &id, &resume::key_sources(setup)?)?;
    report.warnings.iter().for_each(|warning| setup.notices.warning(warning));
    let path = flags.output.clone().unwrap_or_else(|| format!("callsheet-{id}.html").into());
    if flags.json {
        setup.notices.screen.line(Tone::Plain, &format!("{:#}", report.to_json()));
    } else if path == Path::new("-") {
        output::print(&report.to_html());
    } else {
        // As private as the journal, until its owner decides otherwise.
        let mut options = std::fs::OpenOptions::new();
        std::os::unix::fs::OpenOptionsExt::mode(options.write(true).create(true).truncate(true), 0o600)
            .open(&path)
            .and_then(|mut file| file.write_all(report.to_html().as_bytes()))
            .map_err(|error| Diagnostic::new(format!("cannot write {}: {}", path.display(), reason(&error))))?;
        setup.notices.screen.line(Tone::Plain, &path.display().to_string());
    }
    Ok(0)
}
