//! `raw`: a command for the login's shell, with no agent.

use callsheet_connection::Login;
use callsheet_templar::Error;
use callsheet_value::{Str, Trust, dict};

use super::{Args, quoted};
use crate::task::{Call, Reply, add_lines};

pub(super) fn raw(call: &Call<'_>, args: Args) -> Result<Reply, Error> {
    if call.mode.check {
        return Ok(dict! { "skipped" => true }.into());
    }
    let mut command = args.text("_raw_params").unwrap_or_default();
    if let Some(executable) = args.text("executable").filter(|executable| !executable.is_empty()) {
        command = format!("{executable} -c {}", quoted(&command));
    }
    // Over SSH the login's own shell reads the command, unless it is wrapped to be run as another user.
    let is_local = *call.endpoint()?.login == Login::Local;
    if let Some(shell) = call.chosen_shell()?
        && (is_local || call.endpoint()?.escalation.is_some())
    {
        command = format!("{shell} -c {}", quoted(&command));
    }
    if is_local {
        command = format!("cd {} || exit\n{command}", quoted(&callsheet_bytes::from_os(&call.task().context.play.dir)));
    }
    let output = match call.raw(&command, b"")? {
        Ok(output) => output,
        Err(error) => return Ok(call.failed_link(error)),
    };
    let text = |bytes: &[u8]| Str::new(callsheet_bytes::decode(bytes), Trust::Unsafe, None);
    let mut result = dict! { "rc" => output.status, "stdout" => text(&output.stdout), "stderr" => text(&output.stderr), "changed" => true };
    add_lines(&mut result);
    if output.status != 0 {
        result.extend(dict! { "failed" => true, "msg" => "non-zero return code" }.iter());
    }
    Ok(result.into())
}
