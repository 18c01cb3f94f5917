//! `--profile`: where a run's time went.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use callsheet_events::{Event, Sink, TaskInfo};
use callsheet_source::Span;
use callsheet_value::Str;
use parking_lot::Mutex;

use crate::{Screen, Stream, Tone};

const SHOWN: usize = 10;

/// One line of a profile.
pub struct Cost {
    pub name: String,
    pub span: Option<Span>,
    pub elapsed: Duration,
    pub count: u64,
}

/// Clones share their figures, so that one can be a run's sink while another waits to show them.
#[derive(Clone, Default)]
pub struct Profile(Arc<Mutex<Figures>>);

#[derive(Default)]
struct Figures {
    /// Each use of an included file loads its tasks afresh, so they go by place and name.
    tasks: HashMap<(Option<Span>, String), Sum>,
    hosts: HashMap<Str, Sum>,
}

#[derive(Default)]
struct Sum {
    elapsed: Duration,
    count: u64,
}

impl Sink for Profile {
    fn reads_loop_facts(&self) -> bool {
        false
    }

    fn emit(&mut self, event: &Event<'_>) {
        let Event::Finished(outcome) = event else { return };
        let (Figures { tasks, hosts }, TaskInfo { span, name, .. }) = (&mut *self.0.lock(), &*outcome.task);
        for sum in [tasks.entry((*span, name.clone())).or_default(), hosts.entry(outcome.host.clone()).or_default()] {
            sum.elapsed += outcome.elapsed;
            sum.count += 1;
        }
    }
}

impl Profile {
    /// Writes the costliest tasks, hosts and variables to standard error.
    pub fn show(&self, screen: &Screen, variables: Vec<Cost>) {
        let figures = self.0.lock();
        let cost =
            |name: &str, span, sum: &Sum| Cost { name: name.into(), span, elapsed: sum.elapsed, count: sum.count };
        let tasks = figures.tasks.iter().map(|((span, name), sum)| cost(name, *span, sum)).collect();
        let hosts = figures.hosts.iter().map(|(name, sum)| cost(name, None, sum)).collect();
        let tables = [
            table("Costliest tasks, summed over their hosts", "results", tasks),
            table("Costliest hosts, summed over their tasks", "results", hosts),
            table("Costliest variables, without the variables that they read", "renders", variables),
        ];
        screen.say(Stream::Err, &[(Tone::Plain, &tables.join("\n"))]);
    }
}

fn table(title: &str, counted: &str, mut costs: Vec<Cost>) -> String {
    if costs.is_empty() {
        return format!("{title}: none\n");
    }
    costs.sort_by(|a, b| b.elapsed.cmp(&a.elapsed).then_with(|| a.name.cmp(&b.name)));
    let rows = costs.iter().take(SHOWN).map(|Cost { name, span, elapsed, count }| {
        let place = span.map(|span| format!("  ({span})")).unwrap_or_default();
        format!("{:10.3} {count:9}  {}{place}\n", elapsed.as_secs_f64(), name.replace('\n', " "))
    });
    format!("{title}:\n{:>10} {counted:>9}\n{}", "seconds", rows.collect::<String>())
}
