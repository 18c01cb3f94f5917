//! `fetch`. Where the file lands is decided from the task's own arguments, never from what the host says.

use std::path::{Path, PathBuf};

use callsheet_modules::temporary;
use callsheet_search::{absolute, expand_home};
use callsheet_source::reason;
use callsheet_templar::Error;
use callsheet_value::{Value, dict};

use super::Args;
use crate::files::digest;
use crate::task::{Call, Plan, Reply, is_set};

pub(super) fn fetch(call: &Call<'_>, args: Args) -> Result<Reply, Error> {
    if call.mode.check {
        return Ok(dict! { "skipped" => true, "msg" => "check mode not (yet) supported for this module" }.into());
    }
    let (Some(Value::Str(source)), Some(Value::Str(dir))) = (args.get("src"), args.get("dest")) else {
        return Err(Error::new(match (args.get("src"), args.get("dest")) {
            (None, _) | (_, None) => "src and dest are required",
            (Some(Value::Str(_)), _) => "Invalid type supplied for dest option, it must be a string",
            _ => "Invalid type supplied for source option, it must be a string",
        }));
    };
    let destination = destination(call, source, dir, args.flag("flat", false)?)?;
    let failed = |error: std::io::Error| {
        Error::new(format!("Failed to fetch the file to {}: {}", destination.display(), reason(&error)))
    };
    let known = digest(&destination).ok().map(|offer| offer.sha1);
    let mut request =
        match call.module("fetch", dict! { "src" => source, "_known_checksum" => known.as_deref() }, Vec::new())? {
            Plan::Module(request) => request,
            other => return call.carry_out(other),
        };
    // A missing source must leave no directories behind, so the draft starts in one that exists.
    let existing = destination.ancestors().skip(1).find(|dir| dir.is_dir()).unwrap_or(Path::new("/"));
    // A killed run may have found fewer of the directories.
    existing.ancestors().skip(1).for_each(|dir| temporary::remove_abandoned_draft(dir, &destination, "".as_ref()));
    let (_in_use, draft);
    (draft, _in_use) = temporary::draft(existing, &destination, "".as_ref(), 0o666).map_err(failed)?;
    request.download = Some(Box::new(draft.as_file().try_clone().map_err(failed)?));
    let reply = call.carry_out(Plan::Module(request))?;
    if is_set(&reply.result, "unreadable") {
        return not_fetched(&args, source, &reply.result.get("msg").map(Value::to_text).unwrap_or_default());
    }
    // With `dest`, Python has done all of it.
    if reply.is_failed() || reply.result.contains("dest") {
        return Ok(reply);
    }
    for (key, problem) in [
        ("missing", "the remote file does not exist"),
        ("is_directory", "remote path is a directory, fetch cannot work on directories"),
    ] {
        if is_set(&reply.result, key) {
            return not_fetched(&args, source, problem);
        }
    }
    let field = |key| reply.result.get(key).cloned().unwrap_or_default();
    let mut result = dict! {
        "changed" => false, "file" => source, "dest" => callsheet_bytes::from_os(&destination), "checksum" => field("checksum"), "md5sum" => field("md5sum"),
    };
    if known.is_some() && field("checksum").as_str() == known.as_deref() {
        return Ok(result.into());
    }
    let received = digest(draft.path()).map_err(failed)?.sha1;
    if args.flag("validate_checksum", true)? && field("checksum").as_str() != Some(&received) {
        return Ok(Reply::failed("checksum mismatch"));
    }
    if let Ok(old) = destination.metadata() {
        draft.as_file().set_permissions(old.permissions()).map_err(failed)?;
    }
    destination.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(failed)?;
    draft.persist(&destination).map_err(|failure| failed(failure.error))?;
    result.extend(dict! { "changed" => true, "checksum" => received, "remote_checksum" => field("checksum"), "remote_md5sum" => Value::None }.iter());
    Ok(result.into())
}

fn not_fetched(args: &Args, source: &str, problem: &str) -> Result<Reply, Error> {
    let fails = args.flag("fail_on_missing", true)?;
    let message = format!("{problem}, not transferring{}", if fails { "" } else { ", ignored" });
    Ok(dict! { "changed" => false, "failed" => fails, "file" => source, "msg" => message }.into())
}

fn destination(call: &Call<'_>, source: &str, dir: &str, flat: bool) -> Result<PathBuf, Error> {
    let top = absolute(call.task().context.play.dir.join(expand_home(dir)));
    let (start, below) = match (flat, dir.ends_with('/')) {
        (true, false) if top.is_dir() => {
            return Err(Error::new(
                "dest is an existing directory, use a trailing slash if you want to fetch src into that directory",
            ));
        }
        (true, false) => return Ok(top),
        (true, true) => (top.clone(), source.rsplit('/').next().unwrap_or(source)),
        (false, _) => (absolute(top.join(call.host_name().trim_start_matches('/'))), source.trim_start_matches('/')),
    };
    let whole = absolute(start.join(callsheet_bytes::to_path(below)));
    if !whole.starts_with(&top) || whole == top {
        return Err(Error::new(format!(
            "Detected directory traversal, expected to be contained in '{}' but got '{}'",
            top.display(),
            whole.display()
        )));
    }
    Ok(whole)
}
