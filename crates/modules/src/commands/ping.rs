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
            let crash = Failure::new("MODULE FAILURE: boom").with("rc", 1);
            return Err(crash.with("module_stdout", "").with("module_stderr", "Exception: boom\n"));
        }
        host.set("ping", &*self.data);
        Ok(())
    }
}
