//! The `junit` callback: each task on each host as a test case.

use std::path::PathBuf;

use callsheet_events::{Event, Outcome, Sink, Status};
use callsheet_source::{Diagnostic, reason};
use callsheet_value::Value;

use crate::{Notices, Style};

/// The settings that Ansible's callback reads from `JUNIT_*`.
pub struct JunitOptions {
    pub dir: PathBuf,
    pub class_is_file: bool,
    pub relative_to: Option<PathBuf>,
    pub fail_on_change: bool,
    pub fail_on_ignore: bool,
    pub setup_tasks: bool,
    pub task_arguments: bool,
    pub case_prefix: String,
}

pub struct Junit {
    options: JunitOptions,
    notices: Notices,
    playbook: String,
    play: String,
    /// Each case's element, its verdict and its seconds.
    cases: Vec<(String, &'static str, f64)>,
}

/// Text for XML, which cannot hold most control characters at all.
fn escaped(text: &str) -> String {
    crate::screen::harmless(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace(['\u{fffe}', '\u{ffff}'], "")
}

impl Junit {
    pub fn new(options: JunitOptions, notices: Notices) -> Self {
        Self { options, notices, playbook: String::new(), play: String::new(), cases: Vec::new() }
    }

    fn record(&mut self, outcome: &Outcome) {
        let (options, task) = (&self.options, &outcome.task);
        let mut failed = outcome.status.is_bad() && (!outcome.ignored || options.fail_on_ignore)
            || outcome.status == Status::Changed && options.fail_on_change;
        // A task's name may say that it should fail, or that its verdict is to be turned round.
        if task.name.contains("TOGGLE RESULT") && outcome.status != Status::Skipped
            || failed && task.name.contains("EXPECTED FAILURE")
        {
            failed = !failed;
        }
        if task.gathers_facts() && !options.setup_tasks || !failed && !task.name.starts_with(&options.case_prefix) {
            return;
        }
        let text = |key| outcome.result.get(key).map(Value::to_text);
        let details = escaped(&Style { indentation: 4, ..Style::default() }.shown(outcome));
        let (verdict, body) = match (failed, outcome.status) {
            (true, _) => {
                let message = text("msg").unwrap_or_else(|| format!("rc={}", text("rc").unwrap_or_else(|| "0".into())));
                ("failure", format!("<failure message=\"{}\" type=\"failure\">{details}</failure>", escaped(&message)))
            }
            (_, Status::Skipped) => (
                "skipped",
                format!("<skipped>{}</skipped>", escaped(&text("skip_reason").unwrap_or_else(|| "skipped".into()))),
            ),
            _ => ("", format!("<system-out>{details}</system-out>")),
        };
        let file = task.span.map(|span| span.path()).unwrap_or_default();
        let file = options.relative_to.as_ref().and_then(|base| file.strip_prefix(base).ok()).unwrap_or(&file);
        let class = if options.class_is_file {
            file.with_extension("").display().to_string()
        } else {
            format!("{}:{}", file.display(), task.span.map_or(0, |span| span.line))
        };
        let arguments: Vec<_> =
            task.args.iter().filter(|_| options.task_arguments).map(|(key, value)| format!("{key}={value}")).collect();
        let name = format!("[{}] {}: {} {}", outcome.host, self.play, task.name, arguments.join(", "));
        let seconds = outcome.elapsed.as_secs_f64();
        let element = format!(
            "\t\t<testcase classname=\"{}\" name=\"{}\" time=\"{seconds}\">\n\t\t\t{body}\n\t\t</testcase>\n",
            escaped(&class),
            escaped(name.trim_end())
        );
        self.cases.push((element, verdict, seconds));
    }

    fn write(&mut self) {
        let cases = std::mem::take(&mut self.cases);
        let count = |wanted| cases.iter().filter(|(_, verdict, _)| *verdict == wanted).count();
        let seconds: f64 = cases.iter().map(|(.., seconds)| seconds).sum();
        let totals = format!(
            "disabled=\"0\" errors=\"0\" failures=\"{}\" tests=\"{}\" time=\"{seconds}\"",
            count("failure"),
            cases.len()
        );
        let suite =
            format!("\t<testsuite name=\"{}\" skipped=\"{}\" {totals}>\n", escaped(&self.playbook), count("skipped"));
        let elements: String = cases.iter().map(|(element, ..)| element.as_str()).collect();
        let document = format!(
            "<?xml version=\"1.0\" ?>\n<testsuites {totals}>\n{suite}{elements}\t</testsuite>\n</testsuites>\n"
        );
        let file = self.options.dir.join(format!(
            "{}-{}.xml",
            self.playbook,
            jiff::Timestamp::now().as_microsecond() as f64 / 1e6
        ));
        if let Err(error) = std::fs::create_dir_all(&self.options.dir).and_then(|()| std::fs::write(&file, document)) {
            self.notices.warning(&Diagnostic::new(format!("could not write {}: {}", file.display(), reason(&error))));
        }
    }
}

impl Sink for Junit {
    fn emit(&mut self, event: &Event<'_>) {
        match event {
            Event::PlaybookStarted { path, .. } => {
                self.playbook = path.file_stem().unwrap_or_default().display().to_string()
            }
            Event::PlayStarted(play) => self.play.clone_from(&play.name),
            Event::Finished(outcome) => self.record(outcome),
            Event::Recap(_) => self.write(),
            _ => {}
        }
    }
}
