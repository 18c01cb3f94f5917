//! Which sinks a run has, by its settings.

use std::fs::OpenOptions;
use std::io::{IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;

use callsheet_config::{Config, Key, keys};
use callsheet_events::Sink;
use callsheet_output::{
    Awx, Brevity, Brief, EventLines, Folded, FoldedBrief, Format, JsonDocument, Junit, JunitOptions, Notices, Palette,
    Screen, SortOrder, Style, TaskTimes, Text, TextOptions, Timer, Tone,
};
use callsheet_python::{Callbacks, SharedOutput};
use callsheet_search::{absolute, expand_home};
use callsheet_source::{Diagnostic, reason};
use callsheet_value::Value;

use crate::setup::Setup;

const COLOURS: [(Tone, Key<String>); 13] = [
    (Tone::Ok, keys::COLOR_OK),
    (Tone::Changed, keys::COLOR_CHANGED),
    (Tone::Skip, keys::COLOR_SKIP),
    (Tone::Error, keys::COLOR_ERROR),
    (Tone::Unreachable, keys::COLOR_UNREACHABLE),
    (Tone::Warn, keys::COLOR_WARN),
    (Tone::Deprecate, keys::COLOR_DEPRECATE),
    (Tone::Debug, keys::COLOR_DEBUG),
    (Tone::Verbose, keys::COLOR_VERBOSE),
    (Tone::Included, keys::COLOR_INCLUDED),
    (Tone::DiffAdd, keys::COLOR_DIFF_ADD),
    (Tone::DiffRemove, keys::COLOR_DIFF_REMOVE),
    (Tone::DiffLines, keys::COLOR_DIFF_LINES),
];

pub fn notices(config: &Config, verbosity: u8) -> Notices {
    let coloured = config.flag(keys::ANSIBLE_FORCE_COLOR)
        || std::io::stdout().is_terminal() && !config.flag(keys::ANSIBLE_NOCOLOR);
    let colours =
        COLOURS.iter().filter(|_| coloured).filter_map(|(tone, setting)| Some((*tone, config.text(*setting)?)));
    let width = rustix::termios::tcgetwinsize(std::io::stdout()).map_or(0, |size| usize::from(size.ws_col));
    let log = config.path(keys::DEFAULT_LOG_PATH).map(|path| {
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
    let log_verbosity = config.int(keys::LOG_VERBOSITY).unwrap_or(0).clamp(0, 9) as u8;
    let notices = Notices {
        screen,
        verbosity,
        log_verbosity,
        deprecations: config.flag(keys::DEPRECATION_WARNINGS),
        hides_warnings: false,
    };
    problem.iter().for_each(|problem| notices.warning(problem));
    notices
}

struct Shared(Notices);

impl SharedOutput for Shared {
    fn flush(&self) {
        self.0.screen.flush();
    }
}

fn short(name: &str) -> &str {
    let collections = ["ansible.builtin.", "ansible.legacy.", "ansible.posix.", "community.general."];
    collections.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

/// The native callback that a name stands for, unless the project has one of its own under that name.
fn native_name<'a>(setup: &Setup, name: &'a str) -> &'a str {
    if name != "awx_display" && setup.catalog.local("callback").contains_key(name) { "" } else { short(name) }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn text_options(setup: &Setup, short: &str, check: bool) -> TextOptions {
    let config = &setup.config;
    let is_yaml = short == "yaml" || config.text(keys::default::RESULT_FORMAT).as_deref() == Some("yaml");
    let style = Style {
        format: if is_yaml { Format::Yaml } else { Format::Json },
        pretty: config.value(keys::default::PRETTY_RESULTS).as_bool_like(),
        indentation: if short == "yaml" {
            2
        } else {
            config.int(keys::default::RESULT_INDENTATION).unwrap_or(4).clamp(2, 9) as usize
        },
        yaml_width: match config.text(keys::default::RESULT_YAML_LINE_WIDTH).as_deref() {
            Some("no-break") => Some(-1),
            Some("terminal-width") => Some(setup.notices.screen.columns as i32),
            _ => None,
        },
        verbosity: setup.verbosity,
        diff_context: config.int(keys::DIFF_CONTEXT).unwrap_or(3).max(0) as usize,
    };
    TextOptions {
        style,
        hide_ok: !config.flag(keys::default::DISPLAY_OK_HOSTS),
        hide_skipped: !config.flag(keys::default::DISPLAY_SKIPPED_HOSTS),
        hide_included: !config.flag(keys::default::DISPLAY_INCLUDED_HOSTS),
        failures_to_stderr: config.flag(keys::default::DISPLAY_FAILED_STDERR),
        check_mode_markers: config.flag(keys::default::CHECK_MODE_MARKERS),
        custom_stats: config.flag(keys::default::SHOW_CUSTOM_STATS),
        per_host_start: config.flag(keys::default::SHOW_PER_HOST_START),
        path_on_failure: config.flag(keys::default::SHOW_TASK_PATH_ON_FAILURE),
        task_args: config.flag(keys::DISPLAY_ARGS_TO_STDOUT),
        check,
    }
}

fn main_sink(setup: &Setup, name: &str, check: bool) -> Option<Box<dyn Sink>> {
    let (screen, name) = (setup.notices.screen.clone(), native_name(setup, name));
    let options = text_options(setup, name, check);
    Some(match name {
        "default" | "yaml" => Box::new(Text::new(screen, options)),
        "minimal" => Box::new(Brief { screen, style: options.style, brevity: Brevity::Minimal }),
        "oneline" => Box::new(Brief { screen, style: options.style, brevity: Brevity::OneLine }),
        "json" => {
            let indent = variable("ANSIBLE_JSON_INDENT")
                .as_deref()
                .or(setup.config.raw("defaults", "json_indent"))
                .and_then(|it| it.parse().ok());
            Box::new(JsonDocument::new(screen, Some(indent.unwrap_or(4)).filter(|indent| *indent > 0)))
        }
        _ => return None,
    })
}

/// Unless it is forced, the folded view yields to a pipe, a log, `-v` and any choice of callback.
fn folds(setup: &Setup, name: &str) -> bool {
    let (config, is_terminal) = (&setup.config, std::io::stdout().is_terminal());
    let is_chosen = config.is_set(keys::DEFAULT_STDOUT_CALLBACK)
        || config.is_set(keys::CALLBACKS_ENABLED)
        || config.is_set(keys::DEFAULT_LOG_PATH)
        || config.is_set(keys::SHOW_CUSTOM_STATS);
    match config.text(keys::CALLSHEET_VIEW).as_deref() {
        Some("auto") => is_terminal && name == "default" && setup.verbosity == 0 && !is_chosen,
        view => view == Some("folded"),
    }
}

/// Whether a playbook run has our own view, to which more can be added than to Ansible's text.
pub fn is_folded(setup: &Setup) -> bool {
    folds(setup, &setup.config.text(keys::DEFAULT_STDOUT_CALLBACK).unwrap_or_default())
}

fn folded_sink(setup: &Setup, name: &str) -> Option<Box<dyn Sink>> {
    let is_terminal = std::io::stdout().is_terminal();
    folds(setup, name).then(|| {
        Box::new(Folded::new(setup.notices.screen.clone(), text_options(setup, name, false).style, is_terminal)) as _
    })
}

fn extra_sink(setup: &Setup, name: &str) -> Option<Box<dyn Sink>> {
    let screen = setup.notices.screen.clone();
    let is_on = |value: Option<String>| value.and_then(|value| Value::from(value).as_bool_like());
    Some(match native_name(setup, name) {
        "timer" => Box::new(Timer::new(screen)),
        "profile_tasks" => {
            let option = |key: &str| {
                variable(&format!("PROFILE_TASKS_{}", key.to_uppercase()))
                    .or(setup.config.raw("callback_profile_tasks", key).map(str::to_owned))
            };
            let order = match option("sort_order").as_deref() {
                Some("ascending") => SortOrder::Ascending,
                Some("none") => SortOrder::AsRun,
                _ => SortOrder::Descending,
            };
            let most = option("task_output_limit").map_or(20, |most| most.parse().unwrap_or(usize::MAX));
            Box::new(TaskTimes::new(screen, most, order, is_on(option("summary_only")) == Some(true)))
        }
        "junit" => {
            let options = JunitOptions {
                dir: expand_home(&variable("JUNIT_OUTPUT_DIR").unwrap_or_else(|| "~/.ansible.log".into())),
                class_is_file: is_on(variable("JUNIT_TASK_CLASS")) == Some(true),
                relative_to: variable("JUNIT_TASK_RELATIVE_PATH").map(absolute),
                fail_on_change: is_on(variable("JUNIT_FAIL_ON_CHANGE")) == Some(true),
                fail_on_ignore: is_on(variable("JUNIT_FAIL_ON_IGNORE")) == Some(true),
                setup_tasks: is_on(variable("JUNIT_INCLUDE_SETUP_TASKS_IN_REPORT")) != Some(false),
                task_arguments: is_on(variable("JUNIT_HIDE_TASK_ARGUMENTS")) != Some(true),
                case_prefix: variable("JUNIT_TEST_CASE_PREFIX").unwrap_or_default(),
            };
            Box::new(Junit::new(options, setup.notices.clone()))
        }
        _ => return None,
    })
}

/// As [`sinks`], for `adhoc` and `console`. On a terminal, hosts with equal output are shown together.
pub fn adhoc_sinks(setup: &Setup, name: &str, check: bool, compares: bool) -> Result<Vec<Box<dyn Sink>>, Diagnostic> {
    let mut sinks = sinks(setup, name, check, setup.config.flag(keys::DEFAULT_LOAD_CALLBACK_PLUGINS))?;
    if compares && name != "minimal" {
        return Err(Diagnostic::new(format!("--diff-hosts can't be used with the callback `{name}`")));
    }
    if name == "minimal" && (compares || folds(setup, "default")) {
        let (screen, style) = (setup.notices.screen.clone(), text_options(setup, name, check).style);
        sinks[0] = Box::new(FoldedBrief::new(Brief { screen, style, brevity: Brevity::Minimal }, compares));
    }
    Ok(sinks)
}

/// The sink for standard output that `name` stands for and, with `others`, those that the settings turn on.
pub fn sinks(setup: &Setup, name: &str, check: bool, others: bool) -> Result<Vec<Box<dyn Sink>>, Diagnostic> {
    // ansible-runner puts its own callback in place of the user's, and names that one here.
    let (wraps, usual) =
        (name == "awx_display", if variable("AD_HOC_COMMAND_ID").is_some() { "minimal" } else { "default" });
    let original = variable("ORIGINAL_STDOUT_CALLBACK").filter(|name| !name.is_empty());
    let name = if wraps { original.as_deref().unwrap_or(usual) } else { name };
    let mut sinks =
        Vec::from_iter(folded_sink(setup, name).filter(|_| !wraps).or_else(|| main_sink(setup, name, check)));
    let python_main = sinks.is_empty().then(|| name.to_owned());
    if python_main.is_some() && setup.catalog.plugin("callback", name, &[])?.is_none() {
        return Err(Diagnostic::new(format!("Invalid callback for stdout specified: {name}")));
    }
    sinks.push(Box::new(setup.notices.clone()));
    let mut python_others = Vec::new();
    for name in setup.config.list(keys::CALLBACKS_ENABLED).into_iter().filter(|_| others) {
        match extra_sink(setup, &name) {
            Some(sink) => sinks.push(sink),
            None if main_sink(setup, &name, check).is_some() => {}
            None => python_others.push(name),
        }
    }
    sinks.push(Box::new(Callbacks::new(
        setup.python.clone(),
        Box::new(Shared(setup.notices.clone())),
        python_main,
        python_others,
        others,
    )?));
    if let Some(path) = setup.config.path(keys::CALLSHEET_EVENTS) {
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
        sinks.push(Box::new(EventLines(file.map_err(|error| {
            Diagnostic::new(format!("cannot write events to {}: {}", path.display(), reason(&error)))
        })?)));
    }
    Ok(if wraps {
        vec![Box::new(Awx::new(setup.notices.screen.clone(), sinks, setup.dialect, variable))]
    } else {
        sinks
    })
}

/// For a run that shows no tasks. Callbacks in Python still run, since they may set variables.
pub fn quiet_sinks(setup: &Setup) -> Result<Vec<Box<dyn Sink>>, Diagnostic> {
    let mut enabled = setup.config.list(keys::CALLBACKS_ENABLED);
    enabled.retain(|name| extra_sink(setup, name).is_none() && main_sink(setup, name, false).is_none());
    let callbacks = Callbacks::new(setup.python.clone(), Box::new(Shared(setup.notices.clone())), None, enabled, true)?;
    Ok(vec![Box::new(setup.notices.clone()), Box::new(callbacks)])
}

/// A line of our own, for a command that has no run. A reader that has gone is no error.
pub fn print(text: &str) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

/// A path or place, from the current directory if it lies within that.
pub fn relative(place: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    std::path::Path::new(place).strip_prefix(here).map_or(place.to_owned(), |rest| rest.display().to_string())
}
