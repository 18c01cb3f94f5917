//! The `tree` callback: each host's last result, in a file of its name.

use std::path::PathBuf;

use callsheet_events::{Event, Sink, Status};
use callsheet_source::{Diagnostic, reason};

use crate::{Notices, Style};

pub struct Tree {
    dir: PathBuf,
    notices: Notices,
}

impl Tree {
    pub fn new(dir: PathBuf, notices: Notices) -> Self {
        Self { dir, notices }
    }
}

impl Sink for Tree {
    fn emit(&mut self, event: &Event<'_>) {
        let Event::Finished(outcome) = event else { return };
        if outcome.status == Status::Skipped {
            return;
        }
        let text = Style { indentation: 4, ..Style::default() }.shown(outcome);
        let file = self.dir.join(outcome.host.replace('/', "%2F"));
        if let Err(error) = std::fs::create_dir_all(&self.dir).and_then(|()| std::fs::write(&file, text)) {
            self.notices.warning(&Diagnostic::new(format!("could not write {}: {}", file.display(), reason(&error))));
        }
    }
}
