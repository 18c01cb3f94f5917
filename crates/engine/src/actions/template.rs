//! `template`: rendered here, written by `copy`.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use callsheet_config::keys;
use callsheet_templar::{Error, Scope, TemplateOptions};
use callsheet_value::{Dict, Moment, Str, Trust, Value, dict};

use super::Args;
use super::transfer::{file_name, preserve_mode, set_origin};
use crate::Engine;
use crate::files::{Offered, account_name, source_file};
use crate::task::{Call, Plan, refuse_embedded_omit};

pub(super) fn template(call: &Call<'_>, mut args: Args) -> Result<Plan, Error> {
    let engine = call.engine();
    let (Some(source), Some(destination)) = (args.take("src"), args.text("dest")) else {
        return Err(Error::new("src and dest are required"));
    };
    if args.get("state").is_some() {
        return Err(Error::new("'state' cannot be specified on a template"));
    }
    if args.get("content").is_some() {
        return Err(Error::new("src and content are mutually exclusive"));
    }
    let path = source_file(call, "templates", &source.to_text())?;
    let (text, metadata) = engine.files.template(&path, &engine.project.loader)?;
    let options = template_options(&mut args, &path, &call.scope)?;
    let variables = template_variables(engine, &call.scope, (&source.to_text(), &path, &metadata), Some(&destination));
    let rendered = call.scope.with(variables).render_template(&text, &options)?;
    let rendered = match &rendered {
        Value::None => "".into(),
        Value::Str(text) => text.clone(),
        other => other.to_text().into(),
    };
    refuse_embedded_omit(&rendered).map_err(|error| error.at(text.span()))?;
    let encoding = args.take("output_encoding").filter(Value::is_truthy).map_or("utf-8".into(), |name| name.to_text());
    let bytes = call.scope.encode(&rendered, &encoding, "surrogateescape")?;
    preserve_mode(&mut args, &metadata);
    args.take("remote_src");
    set_origin(&mut args, path.parent());
    args.0.extend(dict! { "_offer" => 0, "_original_basename" => file_name(&path) }.iter());
    call.module("copy", args.0, vec![Offered::of(bytes)])
}

/// Takes Jinja's settings out of the arguments.
pub(crate) fn template_options(args: &mut Args, path: &Path, scope: &Scope) -> Result<TemplateOptions, Error> {
    let (trim_blocks, lstrip_blocks) = (args.flag("trim_blocks", true)?, args.flag("lstrip_blocks", false)?);
    let mut take = |name| args.take(name).map(|value| value.to_text());
    take("trim_blocks");
    take("lstrip_blocks");
    let newline_sequence =
        take("newline_sequence").map_or("\n".into(), |newline| newline.replace("\\r", "\r").replace("\\n", "\n"));
    if !matches!(newline_sequence.as_str(), "\n" | "\r" | "\r\n") {
        return Err(Error::new("newline_sequence needs to be one of: \n, \r or \r\n"));
    }
    let dirs = scope.search_path().iter().map(PathBuf::as_path).chain(path.parent());
    Ok(TemplateOptions {
        block_start_string: take("block_start_string"),
        block_end_string: take("block_end_string"),
        variable_start_string: take("variable_start_string"),
        variable_end_string: take("variable_end_string"),
        comment_start_string: take("comment_start_string"),
        comment_end_string: take("comment_end_string"),
        trim_blocks,
        lstrip_blocks,
        newline_sequence,
        dirs: dirs.flat_map(|dir| [dir.join("templates"), dir.to_owned()]).collect(),
        typed: false,
    })
}

/// What a template file knows of itself. `file` is its name as given, its path and its metadata.
pub(crate) fn template_variables(
    engine: &Engine,
    scope: &Scope,
    file: (&str, &Path, &Metadata),
    destination: Option<&str>,
) -> Dict {
    static NODE: LazyLock<Str> =
        LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into_owned().into());
    static ACCOUNTS: LazyLock<String> = LazyLock::new(|| std::fs::read_to_string("/etc/passwd").unwrap_or_default());
    let (name, path, metadata) = file;
    let owner = account_name(&ACCOUNTS, metadata.uid());
    let local = |time: SystemTime| jiff::ZonedDateTime::try_from(time).unwrap_or_default();
    let modified = local(metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH));
    let moment = |time: &jiff::ZonedDateTime| Value::from(Moment::DateTime(time.datetime(), None));
    let mut variables = dict! {
        "template_host" => &*NODE,
        "template_path" => name,
        "template_fullpath" => callsheet_bytes::from_os(path),
        "template_destpath" => destination,
        "template_uid" => &owner,
        "template_mtime" => moment(&modified),
        "template_run_date" => moment(&local(SystemTime::now())),
    };
    if !engine.rules.managed_is_a_variable || scope.stored(&"ansible_managed".into()).is_none() {
        let mut managed = engine.config.text(keys::DEFAULT_MANAGED_STR).unwrap_or_default();
        if managed.contains(['{', '%']) {
            // A file's name stays text, even if it looks like a template or a date format.
            managed = managed
                .replace("{host}", &NODE)
                .replace("{uid}", &owner.to_text())
                .replace("{file}", "{{{{ template_path }}}}");
            managed = managed.replace("{{", "{").replace("}}", "}");
            managed = jiff::fmt::strtime::format(&managed, &modified).unwrap_or(managed);
        }
        variables.insert("ansible_managed", Str::new(managed, Trust::Trusted, None));
    }
    variables
}

/// Those that `copy` does not have.
pub(super) const OPTIONS: &[&str] = &[
    "block_end_string",
    "block_start_string",
    "comment_end_string",
    "comment_start_string",
    "lstrip_blocks",
    "newline_sequence",
    "output_encoding",
    "src",
    "trim_blocks",
    "variable_end_string",
    "variable_start_string",
];
