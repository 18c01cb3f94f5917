//! The event stream.

use std::io::Write;

use callsheet_events::{Event, Sink, record};
use callsheet_value::{dict, json};

/// Raised only when a field goes away or changes its meaning.
const VERSION: i64 = 1;

/// One line of JSON for each event.
pub struct EventLines<W>(pub W);

impl<W: Write + Send> Sink for EventLines<W> {
    fn emit(&mut self, event: &Event<'_>) {
        let Some((name, fields)) = record(event) else { return };
        let line = dict! { "version" => VERSION, "event" => name, "time" => crate::awx::iso(jiff::Timestamp::now()) }
            .merged(&fields, false);
        let _ = self.0.write_all((json::dump(&line.into(), &json::Options::default()) + "\n").as_bytes());
    }
}
