use crate::prelude::*;

/// Answers, to show that the host can run modules.
#[derive(Args)]
pub(crate) struct Ping {
    /// The answer. `crash` makes the task fail.
    #[arg(default = "pong")]
    data: String,
}

impl Module for Ping {
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, _: &mut Plan<'a>) -> Result<()> {
        if self.data == "crash" {
            // What a Python module that raises leaves.
            if host.rules.exceptions_are_results {
                bail!("Task failed: Module failed: boom");
            }
            let crash =
                Failure::new("MODULE FAILURE: No start of json char found\nSee stdout/stderr for the exact error");
            let crash = crash.with("rc", 1).with("module_stdout", "").with("exception", "Exception: boom\n");
            return Err(crash.with("module_stderr", "Exception: boom\n"));
        }
        host.set("ping", &*self.data);
        Ok(())
    }
}
