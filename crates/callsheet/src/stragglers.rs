//! Names the few hosts that keep a task waiting, on standard error.

use std::sync::Arc;
use std::time::Duration;

use callsheet_config::keys;
use callsheet_events::{Event, Sink, TaskInfo};
use callsheet_output::{Stream, Tone};
use callsheet_value::Str;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::setup::Setup;

const FEW: usize = 10;
const LONGEST_SILENCE_SECONDS: u64 = 60;

#[derive(Default)]
struct Running {
    /// Seconds since the run began. Counted by the watcher, so that no event reads the clock.
    now: u64,
    quiet_until: u64,
    batch_size: usize,
    /// Each busy host's task, and when it began.
    hosts: HashMap<Str, (Arc<TaskInfo>, u64)>,
}

struct Stragglers(Arc<Mutex<Running>>);

pub fn watch(setup: &Setup) -> Option<Box<dyn Sink>> {
    // The folded view's own progress says as much.
    if std::io::IsTerminal::is_terminal(&std::io::stdout())
        && !setup.config.is_set(keys::CALLSHEET_SLOW_SECONDS)
        && crate::output::is_folded(setup)
    {
        return None;
    }
    let patience = setup.config.int(keys::CALLSHEET_SLOW_SECONDS).filter(|seconds| *seconds > 0)? as u64;
    let (running, screen) = (Arc::<Mutex<Running>>::default(), setup.notices.screen.clone());
    let (watched, mut masks) = (running.clone(), callsheet_output::Masked::new((), setup.loader.keyring().clone()));
    let watcher = move || {
        loop {
            std::thread::sleep(Duration::from_secs(1));
            let notice = watched.lock().tick(patience);
            if let Some(notice) = notice {
                let notice = masks.diagnostic(&callsheet_source::Diagnostic::new(notice));
                screen.say(Stream::Err, &[(Tone::Verbose, &notice.message)]);
            }
        }
    };
    std::thread::Builder::new().spawn(watcher).ok()?;
    Some(Box::new(Stragglers(running)))
}

impl Running {
    /// Lets a second pass, and gives what is to be said then.
    fn tick(&mut self, patience: u64) -> Option<String> {
        self.now += 1;
        let (task, began) = self.hosts.values().min_by_key(|(_, began)| *began)?;
        let waited = self.now - began - 1;
        let mut names: Vec<_> =
            self.hosts.iter().filter(|(_, (other, _))| other.id == task.id).map(|(name, _)| name.as_str()).collect();
        if waited < patience || self.now < self.quiet_until || names.len() > FEW || names.len() >= self.batch_size {
            return None;
        }
        names.sort_unstable();
        self.quiet_until = self.now + (2 * waited).min(LONGEST_SILENCE_SECONDS);
        Some(format!("still waiting for {} in task \"{}\", after {waited} s", names.join(", "), task.name))
    }
}

impl Sink for Stragglers {
    fn reads_loop_facts(&self) -> bool {
        false
    }

    fn emit(&mut self, event: &Event<'_>) {
        match event {
            Event::PlayStarted(play) => self.0.lock().batch_size = play.hosts.len(),
            Event::HostStarted { task, host } if !task.is_builtin("pause") => {
                let running = &mut *self.0.lock();
                running.hosts.insert((*host).clone(), ((*task).clone(), running.now));
            }
            Event::Finished(outcome) => _ = self.0.lock().hosts.remove(&outcome.host),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notices(batch_size: usize, busy: &[&str]) -> Vec<String> {
        let task = Arc::new(TaskInfo { name: "install".into(), ..TaskInfo::default() });
        let hosts = busy.iter().map(|host| ((*host).into(), (task.clone(), 0))).collect();
        let mut running = Running { batch_size, hosts, ..Running::default() };
        (0..20).filter_map(|_| running.tick(5)).collect()
    }

    #[test]
    fn the_slow_hosts_are_named_less_and_less_often() {
        let said = |seconds| format!("still waiting for a, b in task \"install\", after {seconds} s");
        assert_eq!(notices(3, &["b", "a"]), [said(5), said(15)]);
    }

    #[test]
    fn a_task_that_is_slow_everywhere_names_nobody() {
        assert!(notices(2, &["b", "a"]).is_empty());
    }
}
