//! Actions that wait for a host to come back: `wait_for_connection` and `reboot`.

use std::time::{Duration, Instant};

use callsheet_connection::{LinkError, Login, RawOutput};
use callsheet_templar::Error;
use callsheet_value::{Dict, Value, dict};

use super::{Args, quoted};
use crate::blocking;
use crate::task::{Call, Reply};

pub(super) const REBOOT_OPTIONS: &str = "boot_time_command connect_timeout msg post_reboot_delay pre_reboot_delay \
    reboot_command reboot_timeout search_paths test_command";

/// Tries on a new login each time until `attempt` finds no fault. Gives the last one if time runs out.
fn persist(
    call: &Call<'_>,
    seconds: f64,
    pause: f64,
    mut attempt: impl FnMut() -> Result<Option<String>, Error>,
) -> Result<Option<String>, Error> {
    let began = Instant::now();
    loop {
        let Some(failure) = attempt()? else { return Ok(None) };
        if began.elapsed().as_secs_f64() + pause >= seconds || call.engine().is_interrupted() {
            return Ok(Some(failure));
        }
        call.engine().link.reset(&call.endpoint()?.login);
        call.engine().sleep(pause);
    }
}

fn timed_out(message: String, began: Instant) -> Reply {
    let mut reply = Reply::failed(message);
    reply.result.insert("elapsed", began.elapsed().as_secs() as i64);
    reply
}

pub(super) fn wait_for_connection(call: &Call<'_>, args: Args) -> Result<Reply, Error> {
    if call.mode.check {
        return Ok(dict! { "skipped" => true }.into());
    }
    let began = Instant::now();
    call.engine().sleep(args.number("delay")?.unwrap_or(0.0));
    let ping = || {
        let reply = call.carry_out(call.module("ping", Dict::new(), Vec::new())?)?;
        Ok(reply.is_failed().then(|| reply.result.get("msg").map(Value::to_text).unwrap_or_default()))
    };
    Ok(
        match persist(
            call,
            args.number("timeout")?.unwrap_or(600.0),
            args.number("sleep")?.unwrap_or(1.0).max(0.1),
            ping,
        )? {
            Some(failure) => timed_out(format!("timed out waiting for ping module test: {failure}"), began),
            None => dict! { "elapsed" => began.elapsed().as_secs() as i64 }.into(),
        },
    )
}

pub(super) fn reboot(call: &Call<'_>, args: Args) -> Result<Reply, Error> {
    let endpoint = call.endpoint()?;
    if *endpoint.login == Login::Local {
        let error = Error::new("Running reboot with local connection would reboot the control node.");
        return Ok(call.failed_result(error));
    }
    if call.mode.check {
        return Ok(dict! { "changed" => true, "elapsed" => 0, "rebooted" => true }.into());
    }
    if call.engine().undo_log().is_some_and(|log| log.has_timers()) {
        return Err(Error::new("a reboot would end the timer of --confirm-within, so it was not made")
            .explain(|error| error.hint("reboot in a run of its own, or use --undoable alone")));
    }
    call.take_slot()?;
    call.note_irreversible("a reboot")?;
    // A host that goes down may leave the connection hanging, so every command has a limit.
    let limit = Duration::from_secs(args.number("connect_timeout")?.unwrap_or(30.0).max(1.0) as u64);
    let run = |command: &str| blocking(|| call.engine().link.raw(endpoint, command, b"", Some(limit)));
    let boot_time = args.text("boot_time_command").unwrap_or_else(|| "cat /proc/sys/kernel/random/boot_id".into());
    let before = match run(&boot_time) {
        Ok(output) if output.status == 0 => output.stdout,
        Ok(output) => {
            return Err(Error::new(format!("reboot: failed to get host boot time info, {}", described(&output))));
        }
        Err(error) => return Ok(call.failed_link(error)),
    };
    let began = Instant::now();
    match run(&shutdown_command(&args)?) {
        Ok(output) if (1..128).contains(&output.status) => {
            let mut reply = Reply::failed(format!("Reboot command failed. Error was: '{}'", described(&output)));
            reply.result.extend(dict! { "rebooted" => false, "elapsed" => 0 }.iter());
            return Ok(reply);
        }
        Err(error @ LinkError::Failed(_)) => return Ok(call.failed_link(error)),
        _ => {}
    }
    call.engine().sleep(args.number("post_reboot_delay")?.unwrap_or(0.0));
    let seconds = args.number("reboot_timeout")?.unwrap_or(600.0);
    let test = args.text("test_command").unwrap_or_else(|| "whoami".into());
    for (command, stage, stale) in
        [(&boot_time, "last boot time check", Some(&before)), (&test, "post-reboot test command", None)]
    {
        let is_back = |output: RawOutput| {
            output.status == 0 && stale.is_none_or(|old| *old != output.stdout && !output.stdout.is_empty())
        };
        if let Some(stage) =
            persist(call, seconds, 1.0, || Ok((!run(command).is_ok_and(is_back)).then(|| stage.to_owned())))?
        {
            let mut reply = timed_out(format!("Timed out waiting for {stage} (timeout={seconds})"), began);
            reply.result.insert("rebooted", true);
            return Ok(reply);
        }
    }
    Ok(dict! { "changed" => true, "rebooted" => true, "elapsed" => began.elapsed().as_secs() as i64 }.into())
}

fn described(output: &RawOutput) -> String {
    let text = |bytes| callsheet_bytes::decode(bytes).trim().to_owned();
    format!("rc: {}, stdout: {}, stderr: {}", output.status, text(&output.stdout), text(&output.stderr))
}

/// A shell command that finds the program in the search paths alone, and runs it.
fn shutdown_command(args: &Args) -> Result<String, Error> {
    let minutes = (args.number("pre_reboot_delay")?.unwrap_or(0.0).max(0.0) / 60.0) as u64;
    let message = quoted(&args.text("msg").unwrap_or_else(|| "Reboot initiated by Ansible".into()));
    let line = args.text("reboot_command").unwrap_or_else(|| format!("shutdown -r +{minutes} {message}"));
    let (program, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
    if program.starts_with('/') {
        return Ok(line);
    }
    let mut dirs = args.texts("search_paths");
    if dirs.is_empty() {
        dirs = ["/sbin", "/bin", "/usr/sbin", "/usr/bin", "/usr/local/sbin"].map(String::from).to_vec();
    }
    let paths = dirs.iter().map(|dir| quoted(&format!("{dir}/{program}"))).collect::<Vec<_>>().join(" ");
    let missing = quoted(&format!("Unable to find command \"{program}\" in search paths: {}", dirs.join(", ")));
    Ok(format!(
        "for p in {paths}; do if [ -x \"$p\" ]; then \"$p\" {rest}\nexit; fi; done; echo {missing} >&2; exit 127"
    ))
}
