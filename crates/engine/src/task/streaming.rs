//! `--stream`: a command's output as events, while it runs.

use std::io::{self, Write};
use std::sync::Arc;

use callsheet_connection::Request;
use callsheet_events::{Event, TaskInfo};
use callsheet_value::Str;

use super::Call;
use crate::Engine;

/// The rest of a longer line is only in the task's result.
const MAX_LINE_BYTES: usize = 64 << 10;

struct Lines {
    engine: Arc<Engine>,
    task: Arc<TaskInfo>,
    host: Str,
    line: Vec<u8>,
    after_return: bool,
}

impl Call<'_> {
    pub(super) fn streamed(&self, mut request: Request) -> Request {
        if self.engine().options.stream && self.spec.streams && !self.mode.no_log && request.call.background.is_none() {
            // After the journal has seen the arguments, so that the flag makes no other task of it.
            request.call.args.insert_str(1, r#""_stream": true, "#);
            let (engine, task, host) = (self.engine().clone(), self.info().clone(), self.host_name().clone());
            request.download = Some(Box::new(Lines { engine, task, host, line: Vec::new(), after_return: false }));
        }
        request
    }
}

impl Write for Lines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for &byte in bytes {
            match byte {
                // A progress bar ends each of its states with a return.
                b'\n' if self.after_return => {}
                b'\r' if self.line.is_empty() => {}
                b'\n' | b'\r' => {
                    let line = &callsheet_bytes::decode(&self.line);
                    self.engine.emit(&Event::Output { task: &self.task, host: &self.host, line });
                    self.line.clear();
                }
                _ => self.line.extend((self.line.len() < MAX_LINE_BYTES).then_some(byte)),
            }
            self.after_return = byte == b'\r';
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
