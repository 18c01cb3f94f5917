//! Which sinks a run has, by its settings.

use std::fs::OpenOptions;
use std::io::IsTerminal;

use callsheet_config::Config;
use callsheet_events::Sink;
use callsheet_report::{Brevity, Brief, Format, Notices, Palette, Screen, Style, Text, TextOptions, Tone};
use callsheet_source::{Diagnostic, reason};

use crate::setup::Setup;

pub fn notices(config: &Config, verbosity: u8) -> Notices {
    let coloured =
        config.flag("ANSIBLE_FORCE_COLOR") || std::io::stdout().is_terminal() && !config.flag("ANSIBLE_NOCOLOR");
    let colours =
        Tone::SETTINGS.iter().filter(|_| coloured).filter_map(|(tone, setting)| Some((*tone, config.text(setting)?)));
    let width = rustix::termios::tcgetwinsize(std::io::stdout()).map_or(0, |size| usize::from(size.ws_col));
    let log = config.path("DEFAULT_LOG_PATH").map(|path| {
        let opened = OpenOptions::new().append(true).create(true).open(&path);
        opened.map_err(|error| {
            Diagnostic::new(format!("log file at {} is not writeable: {}", path.display(), reason(&error)))
        })
    });
    let (log, problem) =
        log.map_or((None, None), |log| log.map_or_else(|problem| (None, Some(problem)), |file| (Some(file), None)));
    let user = std::env::var("USER").unwrap_or_default();
    let screen =
        Screen::new(Palette::new(colours), width.saturating_sub(1).max(79), log.map(|file| (file, user.as_str())));
    let notices = Notices { screen, verbosity, deprecations: config.flag("DEPRECATION_WARNINGS") };
    problem.iter().for_each(|problem| notices.warning(problem));
    notices
}

/// The sink for standard output that `name` stands for, and the others that the settings turn on.
pub fn sinks(setup: &Setup, name: &str, check: bool) -> Result<Vec<Box<dyn Sink>>, Diagnostic> {
    let (config, screen) = (&setup.config, setup.notices.screen.clone());
    let short = name
        .trim_start_matches("ansible.builtin.")
        .trim_start_matches("ansible.legacy.")
        .trim_start_matches("community.general.");
    let is_yaml = short == "yaml" || config.text("default.result_format").as_deref() == Some("yaml");
    let style = Style {
        format: if is_yaml { Format::Yaml } else { Format::Json },
        pretty: config.value("default.pretty_results").as_bool_like(),
        indentation: if short == "yaml" {
            2
        } else {
            config.get("default.result_indentation").and_then(|it| it.as_int()).unwrap_or(4).clamp(2, 9) as usize
        },
        verbosity: setup.verbosity,
        diff_context: config.int("DIFF_CONTEXT").unwrap_or(3).max(0) as usize,
    };
    let options = TextOptions {
        style,
        hide_ok: !config.flag("default.display_ok_hosts"),
        hide_skipped: !config.flag("default.display_skipped_hosts"),
        hide_included: config
            .get("default.display_included_hosts")
            .is_some_and(|shown| shown.as_bool_like() == Some(false)),
        failures_to_stderr: config.flag("default.display_failed_stderr"),
        check_mode_markers: config.flag("default.check_mode_markers"),
        custom_stats: config.flag("default.show_custom_stats"),
        per_host_start: config.flag("default.show_per_host_start"),
        path_on_failure: config.flag("default.show_task_path_on_failure"),
        task_args: config.flag("DISPLAY_ARGS_TO_STDOUT"),
        check,
    };
    let main: Box<dyn Sink> = match short {
        "default" | "yaml" => Box::new(Text::new(screen, options)),
        "minimal" => Box::new(Brief { screen, style, brevity: Brevity::Minimal }),
        "oneline" => Box::new(Brief { screen, style, brevity: Brevity::OneLine }),
        _ => return Err(Diagnostic::new(format!("Invalid callback for stdout specified: {name}"))),
    };
    Ok(vec![main, Box::new(setup.notices.clone())])
}
