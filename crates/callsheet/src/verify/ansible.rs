//! Runs the installed Ansible in check mode, with `callsheet_verify.py` as its callback.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use callsheet_source::{Diagnostic, reason};
use callsheet_value::{Dict, Trust, Value, json};
use foldhash::HashMap;
use rustix::fs::OFlags;
use rustix::io::FdFlags;

use super::Flags;
use super::consent::Consent;
use super::trace::{Call, LARGEST_BYTES, RESULT_KEYS, Trace, plugin_name};

const CALLBACK: &str = include_str!("callsheet_verify.py");
/// Of what Ansible printed before it gave up.
const LAST_LINES: usize = 12;

/// By host and place, the results of the tasks that ran outside check mode, in order.
pub(super) type RealResults = HashMap<(String, String), VecDeque<Dict>>;

/// The flags that Ansible has too. It asks for its own passwords.
fn arguments(flags: &Flags) -> Vec<String> {
    let (running, path) =
        (&flags.running, |path: &Option<std::path::PathBuf>| path.as_ref().map(callsheet_bytes::from_os));
    let (hosts, vault, connection) = (&running.hosts, &running.vault, &running.connection);
    let repeated = [
        ("inventory", &hosts.inventory),
        ("extra-vars", &hosts.extra_vars),
        ("tags", &flags.tags.tags),
        ("skip-tags", &flags.tags.skip_tags),
        ("vault-id", &vault.vault_id),
        ("vault-password-file", &vault.vault_password_file),
        ("module-path", &running.module_path),
    ];
    let single = [
        ("limit", hosts.limit.clone()),
        ("start-at-task", flags.start_at_task.clone()),
        ("forks", running.forks.map(|forks| forks.to_string())),
        ("private-key", path(&connection.private_key)),
        ("user", connection.user.clone()),
        ("connection", connection.connection.clone()),
        ("timeout", connection.timeout.map(|seconds| seconds.to_string())),
        ("ssh-common-args", connection.ssh_common_args.clone()),
        ("ssh-extra-args", connection.ssh_extra_args.clone()),
        ("sftp-extra-args", connection.sftp_extra_args.clone()),
        ("scp-extra-args", connection.scp_extra_args.clone()),
        ("connection-password-file", path(&connection.connection_password_file)),
        ("become-method", connection.become_method.clone()),
        ("become-user", connection.become_user.clone()),
        ("become-password-file", path(&connection.become_password_file)),
    ];
    let switches = [
        ("check", true),
        ("diff", true),
        ("force-handlers", flags.force_handlers),
        ("flush-cache", hosts.flush_cache),
        ("ask-vault-password", vault.ask_vault_password),
        ("ask-pass", connection.ask_pass),
        ("become", connection.becomes),
        ("ask-become-pass", connection.ask_become_pass),
    ];
    let repeated =
        repeated.into_iter().flat_map(|(flag, values)| values.iter().map(move |it| format!("--{flag}={it}")));
    let single = single.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)));
    let switches = switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| format!("--{flag}"));
    let verbosity = (0..running.general.verbose).map(|_| "-v".to_owned());
    repeated.chain(single).chain(switches).chain(verbosity).chain(["--".into()]).chain(flags.playbook.clone()).collect()
}

/// A file that is on no disk, and that a child inherits.
fn memory_file() -> io::Result<File> {
    let file = callsheet_os::memory_file("callsheet-verify")?;
    rustix::io::fcntl_setfd(&file, FdFlags::empty())?;
    rustix::fs::fcntl_setfl(&file, OFlags::APPEND)?;
    Ok(file)
}

pub(super) fn run(
    python: &Path,
    flags: &Flags,
    consent: &Consent,
    scratch: &Path,
) -> Result<(Trace, RealResults), Diagnostic> {
    let run = || {
        let (mut records, mut output, began) = (memory_file()?, memory_file()?, Instant::now());
        let result_keys: serde_json::Map<_, _> =
            RESULT_KEYS.iter().map(|(it, key)| (it.to_string(), vec![*key].into())).collect();
        let settings = serde_json::json!({
            "descriptor": records.as_raw_fd(), "largest": LARGEST_BYTES, "allowed": consent.places(),
            "controller_actions": Vec::from_iter(callsheet_engine::controller_actions()), "result_keys": result_keys,
        });
        std::fs::write(scratch.join("callsheet_verify.py"), CALLBACK)?;
        // The project's callbacks and log would announce a run, and keep the diffs that nobody asked for.
        let mut child = Command::new(python)
            .args(["-c", "import sys; del sys.path[0]; from ansible.cli.playbook import main; main(sys.argv[1:])"])
            .arg("ansible-playbook")
            .args(arguments(flags).iter().map(|word| callsheet_bytes::to_os(word)))
            .env("CALLSHEET_VERIFY", settings.to_string())
            .env("ANSIBLE_CALLBACK_PLUGINS", scratch)
            .env("ANSIBLE_STDOUT_CALLBACK", "callsheet_verify")
            .env("ANSIBLE_CALLBACKS_ENABLED", "callsheet_verify")
            .env("ANSIBLE_LOG_PATH", "/dev/null")
            .env("ANSIBLE_RETRY_FILES_ENABLED", "false")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(output.try_clone()?)
            .spawn()?;
        while child.try_wait()?.is_none() {
            if crate::signals::were_received() {
                rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT)?;
                child.wait()?;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let (mut reader, mut complaint) = (Reader::default(), Vec::new());
        reader.trace.elapsed = began.elapsed();
        records.rewind()?;
        for line in BufReader::new(records).lines() {
            let record = json::parse(&line?, Trust::Unsafe).map_err(|error| io::Error::other(error.message.clone()))?;
            record.as_dict().into_iter().for_each(|record| reader.take(record));
        }
        output.rewind()?;
        output.read_to_end(&mut complaint)?;
        let complaint = String::from_utf8_lossy(&complaint);
        let lines: Vec<_> = complaint.lines().filter(|line| !line.trim().is_empty()).collect();
        reader.trace.error = (!reader.has_ended).then(|| lines[lines.len().saturating_sub(LAST_LINES)..].join("\n"));
        Ok((reader.trace, reader.real_results))
    };
    run().map_err(|error: io::Error| {
        Diagnostic::new(format!("cannot run Ansible with {}: {}", python.display(), reason(&error)))
    })
}

#[derive(Default)]
struct Reader {
    trace: Trace,
    real_results: RealResults,
    has_ended: bool,
}

impl Reader {
    fn take(&mut self, record: &Dict) {
        let text = |key| record.get(key).map(Value::to_text).unwrap_or_default();
        let result = record.get("result").and_then(Value::as_dict).cloned().unwrap_or_default();
        let (kind, host) = (text("kind"), text("host"));
        self.has_ended = kind == "end";
        match kind.as_str() {
            "call" => self.take_call(&host, text("place"), record),
            "item" => self.trace.end_item(&host, &text("action"), &text("status"), &result),
            "task" => self.trace.end_task(&host, text("place"), None, &text("action"), &text("status"), &result),
            "refused" => self.trace.refused.push(text("place")),
            _ => {}
        }
    }

    fn take_call(&mut self, host: &str, place: String, record: &Dict) {
        let given = |key| record.get(key).filter(|value| !value.is_none());
        let text = |key| given(key).map(Value::to_text);
        let dict = |key| given(key).and_then(Value::as_dict).cloned().unwrap_or_default();
        let texts = |key| Vec::from_iter(given(key).into_iter().flat_map(Value::one_or_many).map(Value::to_text));
        let is_retry = given("is_retry").is_some_and(Value::is_truthy);
        if given("real_result").is_some() {
            let results = self.real_results.entry((host.to_owned(), place)).or_default();
            results.truncate(results.len().saturating_sub(is_retry.into()));
            results.push_back(dict("real_result"));
        }
        if is_retry {
            return;
        }
        let connection = text("connection").unwrap_or_default();
        let port = text("port").and_then(|port| port.parse().ok()).unwrap_or(22);
        let call = Call {
            args: dict("args"),
            environment: dict("environment").iter().map(|(name, value)| (name.to_text(), value.to_text())).collect(),
            notify: texts("notify"),
            delegate: text("delegate"),
            ssh: (plugin_name(&connection) == "ssh").then(|| (text("address").unwrap_or_default(), port, text("user"))),
            connection,
            escalation: <[String; 2]>::try_from(texts("become")).ok().map(Into::into),
            is_hidden: given("is_hidden").is_some_and(Value::is_truthy),
            is_real: given("real_result").is_some(),
        };
        let position = self.trace.add_call(host, call);
        let bytes = |content: &Value| content.to_text().chars().map(|character| character as u8).collect();
        self.trace.add_files(
            host,
            position,
            dict("files").iter().map(|(name, it)| (name.to_text(), bytes(it))).collect(),
        );
        given("diff").into_iter().for_each(|diff| self.trace.add_diff(host, position, diff));
    }
}
