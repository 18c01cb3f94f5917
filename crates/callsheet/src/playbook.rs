//! `callsheet playbook`, or `ansible-playbook`.

use std::sync::Arc;

use callsheet_config::keys;
use callsheet_engine::{Engine, Options};
use callsheet_events::Event;
use callsheet_journal::Timeline;
use callsheet_output::{Cost, Profile, Stream, Tone};
use callsheet_playbook::Playbook;
use callsheet_search::absolute;
use clap::Args;

use crate::cliargs::{self, texts};
use crate::failure::{self, Exit, Failure};
use crate::flags::{Running, Tags};
use crate::setup::Setup;
use crate::{listing, output, resume, retry, run, undo};

#[derive(Args)]
pub struct Flags {
    /// The playbooks to run, in order
    #[arg(required = true)]
    pub playbook: Vec<String>,
    #[command(flatten)]
    pub tags: Tags,
    /// Run notified handlers on hosts that failed too
    #[arg(long)]
    pub force_handlers: bool,
    /// Load the playbooks, and run nothing
    #[arg(long)]
    pub syntax_check: bool,
    /// List the tasks that would run
    #[arg(long)]
    pub list_tasks: bool,
    /// List the tags
    #[arg(long)]
    pub list_tags: bool,
    /// Ask before each task
    #[arg(long)]
    pub step: bool,
    /// Start at the first task with this name
    #[arg(long, value_name = "NAME")]
    pub start_at_task: Option<String>,
    /// End with the costliest tasks, hosts and variables, on standard error
    #[arg(long)]
    pub profile: bool,
    /// Show what commands print as it comes, on standard error
    #[arg(long)]
    pub stream: bool,
    #[command(flatten)]
    pub running: Running,
    #[command(flatten)]
    pub resuming: resume::Resuming,
    #[command(flatten)]
    pub undoing: undo::Undoing,
}

pub fn run(flags: &Flags) -> Exit {
    let mut config = run::config(&flags.running)?;
    if flags.force_handlers {
        config.set(keys::DEFAULT_FORCE_HANDLERS, true);
    }
    let setup = Setup::new(config, &flags.running.general, &flags.running.vault)?;
    setup.python.add_command_line(&cliargs::of_running(&flags.running, &setup.config));
    let exit = run_with(&setup, flags);
    setup.conclude(exit.map_err(|failure| if flags.syntax_check { failure.located(setup.dialect) } else { failure }))
}

/// What plugins see of the flags that only playbooks have.
pub fn tell_python(setup: &Setup, playbooks: &[String], options: &Options) {
    setup.python.add_command_line(&callsheet_value::dict! {
        "args" => texts(playbooks),
        "tags" => if options.tags.is_empty() { texts(&["all".into()]) } else { texts(&options.tags) },
        "skip_tags" => texts(&options.skip_tags),
        "start_at_task" => options.start_at_task.as_deref(),
        "step" => options.step,
    });
}

fn run_with(setup: &Setup, flags: &Flags) -> Exit {
    let only_lists = flags.syntax_check || flags.list_tasks || flags.list_tags || flags.running.list_hosts;
    // Plugins beside a playbook serve its inventory and callbacks too.
    for path in flags.playbook.iter().map(absolute).filter(|path| path.is_file()) {
        path.parent().into_iter().for_each(|dir| setup.catalog.add_playbook_dir(dir));
    }
    let options = Options {
        tags: flags.tags.wanted(&setup.config),
        skip_tags: flags.tags.skipped(&setup.config),
        start_at_task: flags.start_at_task.clone(),
        step: flags.step,
        stream: flags.stream,
        ..Options::default()
    };
    tell_python(setup, &flags.playbook, &options);
    let callback =
        setup.config.text(keys::DEFAULT_STDOUT_CALLBACK).filter(|_| !only_lists).unwrap_or_else(|| "default".into());
    let mut sinks = output::sinks(setup, &callback, flags.running.check, !only_lists)?;
    let profile = flags.profile.then(Profile::default);
    sinks.extend(profile.clone().map(|profile| Box::new(profile) as _));
    let timeline = Timeline::default();
    sinks.push(Box::new(timeline.clone()));
    let engine = run::engine(setup, &flags.running, options, sinks, !only_lists)?;
    if flags.profile {
        engine.templar.measure_variables();
    }
    let playbooks = flags.playbook.iter().map(|name| load(&engine, name)).collect::<Result<Vec<_>, _>>()?;
    engine.warn_of_unknown_tags(&playbooks, only_lists);
    if only_lists {
        for (name, playbook) in flags.playbook.iter().zip(&playbooks) {
            listing::show(&engine, &setup.notices.screen, flags, name, playbook)?;
        }
        return Ok(0);
    }
    if setup.verbosity > 0 {
        introduce(setup, &engine);
    }
    let mut journal = resume::start(setup, &flags.resuming, &engine, &playbooks, &timeline)?;
    let began = std::time::Instant::now();
    let mut exit =
        flags.undoing.around(setup, &engine, &playbooks, journal.as_ref(), || run_all(setup, &engine, &playbooks));
    if exit.is_err() {
        engine.emit(&Event::Stopped);
    }
    // The journal's last batch is written while the logins end.
    if let Some(journal) = &mut journal {
        exit = resume::explain_stop(setup, journal, exit);
        journal.end(exit.as_ref().map_or_else(|failure| failure.code, |code| *code));
    }
    engine.link.close();
    if let Some(journal) = journal {
        resume::finish(setup, &flags.resuming, &engine, journal, matches!(exit, Ok(0)));
    }
    let used = setup.python.used();
    if !used.is_empty() {
        engine.emit(&Event::Noted { verbosity: 0, text: &format!("Not native, and so slower: {}", used.join(", ")) });
    }
    if matches!(exit, Ok(0)) {
        engine.warn_of_unknown_tags(&playbooks, true);
    } else if exit.is_ok() && flags.resuming.resume.is_none() {
        retry::show_command(setup, &engine);
    }
    engine.note_time_waited_for_slots(began.elapsed());
    profile.inspect(|profile| profile.show(&setup.notices.screen, variable_costs(&engine)));
    exit
}

fn variable_costs(engine: &Engine) -> Vec<Cost> {
    let variables = engine.templar.variable_costs().into_iter();
    variables
        .map(|it| Cost { name: it.name.to_string(), span: it.span, elapsed: it.elapsed, count: it.renders })
        .collect()
}

/// What `-v` says before the first play.
fn introduce(setup: &Setup, engine: &Engine) {
    let file = setup.config.file().map(|file| format!("Using {} as config file", file.display()));
    let stream = if setup.config.flag(keys::VERBOSE_TO_STDERR) { Stream::Err } else { Stream::Out };
    setup
        .notices
        .screen
        .say(stream, &[(Tone::Verbose, file.as_deref().unwrap_or("No config file found; using defaults"))]);
    engine.emit(&Event::Noted { verbosity: 1, text: &crate::version::dialect_line(&setup.config) });
}

pub fn load(engine: &Engine, name: &str) -> Result<Playbook, Failure> {
    let mut loading = engine.loading();
    let playbook = loading.playbook(name);
    loading.warnings.into_iter().for_each(|warning| engine.warn(warning));
    engine.pass_on_warnings();
    Ok(playbook?)
}

pub fn run_all(setup: &Setup, engine: &Arc<Engine>, playbooks: &[Playbook]) -> Exit {
    for playbook in playbooks {
        engine.run(playbook)?;
        retry::write_file(setup, &playbook.path, &engine.run_outcome());
        let code = run::exit_code(&engine.recap());
        if code != 0 {
            return Ok(code);
        }
    }
    if let Some(name) = engine.unmatched_start_task() {
        let error = callsheet_source::Diagnostic::new(format!("No matching task \"{name}\" found, so nothing was run"));
        setup
            .notices
            .error(&error.hint("see the names with --list-tasks; tasks behind an include can't be started at"));
    }
    Ok(if engine.is_interrupted() { failure::INTERRUPTED } else { 0 })
}
