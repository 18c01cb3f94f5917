//! Modules that are files: Python ones in the host's warm interpreter, any other as a program.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use callsheet_config::{Version, keys};
use callsheet_connection::{Content, LinkError};
use callsheet_engine::{Call, Interpreter, Reply, blocking};
use callsheet_protocol::{External, Offer, Program, Style, shell_quote};
use callsheet_search::Plugin;
use callsheet_templar::Error;
use callsheet_value::{Dict, Value, dict};
use sha1::{Digest, Sha1};

use crate::{Python, output};

const INLINE_MARK: &str = "<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>";

/// A path with its inode, size and ctime, so that a module which a task rewrites is read again.
pub(crate) type FileVersion = (PathBuf, Option<(u64, u64, i64, i64)>);

pub(crate) struct Module {
    style: Style,
    /// The words of its first line, if that starts `#!`.
    shebang: Vec<String>,
    content: Arc<[u8]>,
    sha1: String,
    /// Whether it takes `key=value` words instead of JSON.
    is_old_style: bool,
    /// Of the ansible-core that packed it.
    version: Option<String>,
}

fn imports_ansible(text: &str) -> bool {
    let is_import = |line: &str| {
        let source = line
            .trim_start()
            .strip_prefix("from ")
            .or(line.trim_start().strip_prefix("import "))
            .unwrap_or_default()
            .trim_start();
        let is_relative = source.starts_with("..") && source.contains("module_utils");
        is_relative
            || source.starts_with("ansible.module_utils")
            || source.starts_with("ansible_collections.") && source.contains(".plugins.module_utils")
    };
    text.contains("#<<INCLUDE_ANSIBLE_MODULE_COMMON>>") || text.lines().any(is_import)
}

impl Python {
    pub(crate) fn needs_packing(&self, plugin: &Plugin) -> bool {
        let source = callsheet_source::read_bytes(&plugin.file).unwrap_or_default();
        imports_ansible(&callsheet_source::decode(&source)) && !self.has_kept_archive(plugin, &source)
    }

    fn module(&self, plugin: &Plugin) -> Result<Arc<Module>, Error> {
        let file = plugin.file.metadata().ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
        let cell = self.modules.lock().entry((plugin.file.clone(), file)).or_default().clone();
        cell.get().cloned().unwrap_or_else(|| blocking(|| cell.get_or_init(|| self.pack(plugin).map(Arc::new)).clone()))
    }

    fn pack(&self, plugin: &Plugin) -> Result<Module, Error> {
        let mut content = callsheet_source::read_bytes(&plugin.file)?;
        let is_binary = content.iter().take(1024).any(|byte| matches!(byte, 0..=6 | 11 | 14..=26 | 28..=31 | 127));
        let text = if is_binary { String::new() } else { callsheet_source::decode(&content) };
        let shebang = text
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("#!"))
            .unwrap_or_default()
            .split_whitespace()
            .map(str::to_owned)
            .collect();
        let (mut style, mut version) = (if text.contains(INLINE_MARK) { Style::Inline } else { Style::File }, None);
        if imports_ansible(&text) {
            let archive = self.archive(plugin, &content)?;
            style = Style::Python { module: archive.module, base: archive.base, open_files: 0 };
            (content, version) = (archive.zip, Some(archive.version));
        }
        let is_old_style = !is_binary && matches!(style, Style::File) && !text.contains("WANT_JSON");
        Ok(Module {
            style,
            shebang,
            sha1: hex::encode(Sha1::digest(&content)),
            content: content.into(),
            is_old_style,
            version,
        })
    }

    /// `None` if the host can run no agent.
    pub(crate) fn run_module(&self, call: &Call<'_>, plugin: &Plugin, args: &Dict) -> Result<Option<Reply>, Error> {
        let module = self.module(plugin)?;
        let args = args.merged(&self.internal_arguments(call, plugin, &module)?, false);
        let (interpreter, candidates) = self.interpreter(call, &module)?;
        let mut style = module.style.clone();
        if let Style::Python { open_files, .. } = &mut style {
            *open_files = call.open_file_limit()?;
        }
        let mut request = call.request(Program::External(External { style, interpreter }), &args)?;
        request.call.python_candidates = candidates;
        if module.is_old_style {
            request.call.args =
                args.iter().map(|(key, value)| format!("{key}={} ", shell_quote(&value.to_text()))).collect();
        }
        request.call.offers.push(Offer { size: module.content.len() as u64, sha1: module.sha1.clone() });
        request.contents.push(Content::Bytes(module.content.clone()));
        let reply = match call.send(request)? {
            Ok(answer) => call.awaited(Reply::of_module(&answer))?,
            Err(LinkError::NoAgent(_)) => return Ok(None),
            Err(error) => call.failed_link(error),
        };
        Ok(Some(output::tidied(reply)))
    }

    fn internal_arguments(&self, call: &Call<'_>, plugin: &Plugin, module: &Module) -> Result<Dict, Error> {
        let variable =
            |name, default: Value| Ok::<_, Error>(call.connection_scope().variable(name)?.unwrap_or(default));
        let action = &call.task().action;
        let is_named =
            action.rsplit('.').next() == plugin.name.rsplit('.').next() || !plugin.name.starts_with("ansible.builtin.");
        let name = if is_named && !action.has_braces() { action.as_str() } else { &plugin.name };
        let mut internal = dict! {
            "_ansible_check_mode" => call.mode.check,
            "_ansible_diff" => call.mode.diff,
            "_ansible_no_log" => call.mode.no_log || self.config.flag(keys::DEFAULT_NO_TARGET_SYSLOG),
            "_ansible_debug" => false,
            "_ansible_verbosity" => i64::from(self.verbosity),
            "_ansible_version" => module.version.clone().unwrap_or_else(|| callsheet_engine::Engine::ansible_version(&self.config, self.dialect)),
            "_ansible_module_name" => name,
            "_ansible_syslog_facility" => variable("ansible_syslog_facility", "LOG_USER".into())?,
            "_ansible_selinux_special_fs" => self.config.value(keys::DEFAULT_SELINUX_SPECIAL_FS),
            "_ansible_shell_executable" => variable("ansible_shell_executable", self.config.value(keys::DEFAULT_EXECUTABLE))?,
            "_ansible_keep_remote_files" => false,
            "_ansible_remote_tmp" => variable("ansible_remote_tmp", self.config.value(keys::sh::REMOTE_TMP))?,
            "_ansible_socket" => Value::None,
            "_ansible_tmpdir" => Value::None,
        };
        // Earlier lines of ansible-core always report it, and refuse the argument.
        let version = module.version.as_deref().and_then(Version::parse);
        if version >= Some(Version::new(2, 21, 0)) && self.config.flag(keys::INJECT_INVOCATION) {
            internal.insert("_ansible_inject_invocation", true);
        }
        Ok(internal)
    }

    /// The command that runs a module, or else the Pythons to look for.
    fn interpreter(&self, call: &Call<'_>, module: &Module) -> Result<(Vec<String>, Vec<String>), Error> {
        let program = |word: &String| word.rsplit('/').next().unwrap_or_default().to_owned();
        let is_packed = matches!(module.style, Style::Python { .. });
        let named = module.shebang.first().map(program).unwrap_or_default();
        let variable = |name: &str| call.connection_scope().variable(name).map(|value| value.filter(Value::is_truthy));
        // Under Ansible, `#!/usr/bin/env python3` in a packed module runs nothing.
        if !(named == "python" || is_packed && matches!(named.as_str(), "" | "env")) {
            let mut words = module.shebang.clone();
            if let Some(chosen) = variable(&format!("ansible_{named}_interpreter"))?.filter(|_| !words.is_empty()) {
                words.splice(..1, chosen.to_text().split_whitespace().map(str::to_owned));
            }
            return Ok((words, Vec::new()));
        }
        Ok(match call.interpreter()? {
            Interpreter::Chosen(command) => (command.split_whitespace().map(str::to_owned).collect(), Vec::new()),
            Interpreter::Candidates(names) => (Vec::new(), names),
        })
    }
}
