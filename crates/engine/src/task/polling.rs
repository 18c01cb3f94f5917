//! Waits for an `async` job that a task has started.

use callsheet_config::keys;
use callsheet_events::Event;
use callsheet_protocol::Program;
use callsheet_templar::Error;
use callsheet_value::dict;

use super::{Call, Reply, is_set, number};

impl Call<'_> {
    fn poll_seconds(&self) -> Result<f64, Error> {
        let given = number(&self.scope, "poll", self.task().poll.as_ref())?;
        Ok(given.unwrap_or_else(|| self.engine().config.int(keys::DEFAULT_POLL_INTERVAL).unwrap_or(15) as f64))
    }

    /// The end of the `async` job that a reply says has started, unless `poll` is 0.
    pub fn awaited(&self, started: Reply) -> Result<Reply, Error> {
        let limit = self.mode.async_seconds as f64;
        let Some(job) = started.result.get("ansible_job_id").filter(|_| limit > 0.0 && !started.is_failed()) else {
            return Ok(started);
        };
        let interval = self.poll_seconds()?;
        if interval <= 0.0 {
            return Ok(started);
        }
        let ask = |mode: &str| {
            let args = dict! { "jid" => job, "mode" => mode, "_async_dir" => self.async_dir()?, "_dialect" => self.engine().dialect.name() };
            let mut request = self.request(Program::Native("async_status".into()), &args)?;
            (request.call.background, request.call.check) = (None, false);
            Ok::<_, Error>(
                self.send(request)?.map_or_else(|error| self.failed_link(error), |output| Reply::of_module(&output)),
            )
        };
        // Asking early and often ends a short job sooner; only Ansible's own polls are shown.
        let (began, mut pause, mut polls) = (std::time::Instant::now(), 0.02_f64, 1.0);
        loop {
            self.engine().sleep(pause.min(interval));
            pause *= 1.5;
            let mut reply = ask("status")?;
            let elapsed = began.elapsed().as_secs_f64();
            let ended =
                is_set(&reply.result, "finished") || is_set(&reply.result, "failed") || self.engine().is_interrupted();
            if !ended && elapsed >= limit {
                if !reply.aborted {
                    reply = Reply::failed(format!("async task did not complete within the requested time - {limit}s"));
                    reply.result.insert("ansible_job_id", job);
                }
            } else if !ended {
                if elapsed >= polls * interval {
                    polls += 1.0;
                    self.engine().emit(&Event::Polled(&self.outcome(&reply)));
                }
                continue;
            } else if !reply.aborted {
                ask("cleanup")?;
            }
            self.engine().emit(&Event::Polled(&self.outcome(&reply)));
            return Ok(reply);
        }
    }
}
