//! Where and as whom a task runs. Variables beat keywords, which beat the command line and settings.

use std::sync::{Arc, LazyLock, OnceLock};

use callsheet_config::{Config, Key, keys};
use callsheet_connection::{Endpoint, Escalation, Login, Password, Ssh};
use callsheet_playbook::Keyword;
use callsheet_source::short_name;
use callsheet_templar::{Error, Scope};
use callsheet_value::{Dialect, Dict, Str, Value, dict};

use super::step::{invalid, keyword};
use super::{Step, flag};
use crate::Options;
use crate::bridge::BridgeState;
use crate::slots::Slot;
use crate::vars::TaskVars;

pub(crate) struct ConnectionDefaults {
    /// What the connection variables read as when nobody defined them.
    pub variables: Dict,
    pub no_log: bool,
    pub task_timeout: u64,
    pub log_verbosity: i64,
    pub injects_invocation: bool,
    raw_terminal: bool,
    connection: String,
    ssh: Ssh,
    escalates: bool,
    become_method: String,
    become_password: Option<String>,
}

/// The machine that a task is aimed at.
#[derive(Clone)]
pub(crate) struct TargetHost {
    pub name: Str,
    pub variables: Arc<TaskVars>,
    pub scope: Scope,
    /// Loop variables, which may name connection settings too.
    pub overlay: Dict,
    /// The present item's index, and all the items of its loop.
    pub item: Option<(usize, callsheet_value::List)>,
    pub held: Arc<Held>,
}

/// What a task keeps through all of its items and retries on one host, as Ansible keeps a fork.
#[derive(Default)]
pub(crate) struct Held {
    /// First, so that a Python connection closes before the slot is freed.
    pub by_bridge: BridgeState,
    pub slot: OnceLock<Slot>,
}

pub(crate) struct Route {
    pub endpoint: Endpoint,
    pub connection: String,
    pub python: Option<String>,
}

/// The plugin's own setting, unless only the general one was given.
fn either<T, U>(config: &Config, own: Key<T>, general: Key<U>) -> Value {
    if config.is_set(own) || !config.is_set(general) { config.value(own) } else { config.value(general) }
}

impl ConnectionDefaults {
    pub fn new(config: &Config, options: &Options) -> Self {
        let text = |value: Value| (!value.is_none()).then(|| value.to_text());
        let chosen = |name| config.text(name).filter(|_| config.is_set(name));
        let ssh = Ssh {
            host: String::new(),
            port: either(config, keys::ssh::PORT, keys::DEFAULT_REMOTE_PORT)
                .as_int()
                .and_then(|port| port.try_into().ok()),
            user: text(either(config, keys::ssh::REMOTE_USER, keys::DEFAULT_REMOTE_USER)),
            password: options.password.clone().or(config.text(keys::ssh::PASSWORD)).map(Password),
            password_prompt: config.text(keys::ssh::SSHPASS_PROMPT),
            private_key_file: text(either(config, keys::ssh::PRIVATE_KEY_FILE, keys::DEFAULT_PRIVATE_KEY_FILE)),
            host_key_checking: either(config, keys::ssh::HOST_KEY_CHECKING, keys::HOST_KEY_CHECKING).is_truthy(),
            timeout_seconds: either(config, keys::ssh::TIMEOUT, keys::DEFAULT_TIMEOUT).as_int().unwrap_or(10).max(0)
                as u32,
            retries: config.int(keys::ssh::RECONNECTION_RETRIES).unwrap_or(0).max(0) as u32,
            executable: config.text(keys::ssh::SSH_EXECUTABLE).unwrap_or_default(),
            args: chosen(keys::ssh::SSH_ARGS),
            common_args: config.text(keys::ssh::SSH_COMMON_ARGS).unwrap_or_default(),
            extra_args: config.text(keys::ssh::SSH_EXTRA_ARGS).unwrap_or_default(),
            control_path: config.text(keys::ssh::CONTROL_PATH),
            control_path_dir: config.text(keys::ssh::CONTROL_PATH_DIR),
            remote_tmp: chosen(keys::sh::REMOTE_TMP),
            agent_path: config.text(keys::CALLSHEET_AGENT_PATH),
        };
        let connection = config.text(keys::DEFAULT_TRANSPORT).unwrap_or_default();
        let mut variables = dict! {
            "ansible_connection" => connection.as_str(),
            "ansible_shell_executable" => config.value(keys::DEFAULT_EXECUTABLE),
            "ansible_module_compression" => config.value(keys::DEFAULT_MODULE_COMPRESSION),
        };
        for (names, value) in [
            (["ansible_timeout", "ansible_ssh_timeout"], ssh.timeout_seconds.into()),
            (["ansible_pipelining", "ansible_ssh_pipelining"], config.value(keys::ANSIBLE_PIPELINING)),
            (["ansible_user", "ansible_ssh_user"], Value::from(ssh.user.as_deref())),
            (["ansible_port", "ansible_ssh_port"], ssh.port.map(u32::from).into()),
            (["ansible_private_key_file", "ansible_ssh_private_key_file"], ssh.private_key_file.as_deref().into()),
        ] {
            variables.extend(names.map(|name| (name, &value)).into_iter().filter(|_| !value.is_none()));
        }
        Self {
            variables,
            no_log: config.flag(keys::DEFAULT_NO_LOG),
            log_verbosity: config.int(keys::LOG_VERBOSITY).unwrap_or(0),
            injects_invocation: config.flag(keys::INJECT_INVOCATION),
            raw_terminal: config.flag(keys::ssh::USE_TTY),
            task_timeout: config.int(keys::TASK_TIMEOUT).unwrap_or(0).max(0) as u64,
            connection,
            ssh,
            escalates: config.flag(keys::DEFAULT_BECOME),
            become_method: config.text(keys::DEFAULT_BECOME_METHOD).unwrap_or_default(),
            become_password: options.become_password.clone(),
        }
    }
}

/// The variables that give a setting, the strongest first. They are made once, so their hashes are too.
macro_rules! names {
    ($($name:literal),+) => {{
        static NAMES: LazyLock<Vec<Str>> = LazyLock::new(|| vec![$(concat!("ansible_", $name).into()),+]);
        NAMES.as_slice()
    }};
}

impl TargetHost {
    fn value(&self, names: &[Str]) -> Result<Option<Value>, Error> {
        for name in names {
            let Some(stored) = self.overlay.get_text(name).cloned().or_else(|| self.variables.defined(name)) else {
                continue;
            };
            match self.scope.render(&stored)? {
                Value::None | Value::Omit => {}
                value => return Ok(Some(value)),
            }
        }
        Ok(None)
    }

    fn text(&self, names: &[Str]) -> Result<Option<String>, Error> {
        Ok(self.value(names)?.map(|value| value.to_text()))
    }

    fn flag(&self, names: &[Str]) -> Result<Option<bool>, Error> {
        self.value(names)?
            .map(|value| value.as_bool_like().ok_or_else(|| invalid(&names[0], &value, "a boolean")))
            .transpose()
    }

    pub fn address(&self) -> Result<Option<String>, Error> {
        self.text(names!("ssh_host", "host"))
    }

    /// Keywords are rendered in `own`, the scope of the host that the task is for.
    pub fn route(&self, step: &Step, own: &Scope) -> Result<Route, Error> {
        let (defaults, context) = (&step.engine.defaults, &step.task.context);
        let either = |names, name| match self.value(names)? {
            None => keyword(own, context, name),
            value => Ok(value),
        };
        let text = |names, name| {
            Ok::<_, Error>(either(names, name)?.map(|value| value.to_text()).filter(|text| !text.is_empty()))
        };
        let connection =
            text(names!("connection"), Keyword::Connection)?.unwrap_or_else(|| defaults.connection.clone());
        let shadowed = |kind, name: &str| step.engine.project.catalog.local(kind).contains_key(name);
        let mut python = (!matches!(short_name(&connection), "local" | "ssh" | "smart")
            || shadowed("connection", &connection))
        .then(|| connection.clone());
        let login = match short_name(&connection) {
            "local" => Login::Local,
            _ => {
                let mut ssh = self.ssh(&defaults.ssh)?;
                python = python.or(self.needs_ansibles_ssh(step)?.then(|| connection.clone()));
                ssh.user = text(names!("ssh_user", "user"), Keyword::RemoteUser)?.or(ssh.user);
                ssh.port = whole("port", either(names!("ssh_port", "port"), Keyword::Port)?)?.or(ssh.port);
                Login::Ssh(Box::new(ssh))
            }
        };
        if let Some(shell) =
            self.text(names!("shell_type"))?.filter(|shell| matches!(short_name(shell), "powershell" | "cmd"))
        {
            python = Some(shell);
        }
        let escalates = match self.flag(names!("become"))? {
            None => flag(own, context, Keyword::Become)?.unwrap_or(defaults.escalates),
            Some(escalates) => escalates,
        };
        let mut escalation = None;
        if escalates {
            let method =
                text(names!("become_method"), Keyword::BecomeMethod)?.unwrap_or_else(|| defaults.become_method.clone());
            let changes_dir = short_name(&method) == "sudo"
                && self.value(names!("sudo_chdir"))?.is_some()
                && step.engine.dialect == Dialect::Modern;
            if !matches!(short_name(&method), "sudo" | "su") || shadowed("become", &method) || changes_dir {
                python = Some(method.clone());
            }
            escalation = Some(self.escalation(step, short_name(&method), &text)?);
        }
        Ok(Route { endpoint: Endpoint { login: Arc::new(login), escalation }, connection, python })
    }

    /// Whether a variable asks for something that only Ansible's own `ssh` plugin does.
    fn needs_ansibles_ssh(&self, step: &Step) -> Result<bool, Error> {
        let is_given = |names| Ok::<_, Error>(self.value(names)?.is_some_and(|value| value.is_truthy()));
        let terminal = if step.task.native() == Some("raw") { self.flag(names!("ssh_use_tty"))? } else { None };
        Ok(is_given(names!("ssh_pkcs11_provider"))?
            || step.engine.dialect == Dialect::Modern && is_given(names!("ssh_private_key", "private_key"))?
            || terminal.is_some_and(|wanted| wanted != step.engine.defaults.raw_terminal))
    }

    fn ssh(&self, defaults: &Ssh) -> Result<Ssh, Error> {
        let mut ssh = defaults.clone();
        ssh.host = self.address()?.unwrap_or_else(|| self.name.to_string());
        ssh.password = self
            .text(names!("ssh_password", "ssh_pass", "password"))?
            .map(Password)
            .or(ssh.password)
            .filter(|it| !it.0.is_empty());
        ssh.host_key_checking =
            self.flag(names!("ssh_host_key_checking", "host_key_checking"))?.unwrap_or(ssh.host_key_checking);
        ssh.timeout_seconds =
            whole("timeout", self.value(names!("ssh_timeout", "timeout"))?)?.unwrap_or(ssh.timeout_seconds);
        ssh.retries = whole("retries", self.value(names!("ssh_retries"))?)?.unwrap_or(ssh.retries);
        for (setting, names) in [
            (&mut ssh.private_key_file, names!("ssh_private_key_file", "private_key_file")),
            (&mut ssh.password_prompt, names!("sshpass_prompt")),
            (&mut ssh.args, names!("ssh_args")),
            (&mut ssh.control_path, names!("control_path")),
            (&mut ssh.control_path_dir, names!("control_path_dir")),
            (&mut ssh.remote_tmp, names!("remote_tmp")),
            (&mut ssh.agent_path, names!("callsheet_agent_path")),
        ] {
            *setting = self.text(names)?.or(setting.take());
        }
        for (setting, names) in [
            (&mut ssh.executable, names!("ssh_executable")),
            (&mut ssh.common_args, names!("ssh_common_args")),
            (&mut ssh.extra_args, names!("ssh_extra_args")),
        ] {
            if let Some(text) = self.text(names)? {
                *setting = text;
            }
        }
        Ok(ssh)
    }

    fn escalation(
        &self,
        step: &Step,
        method: &str,
        text: &dyn Fn(&'static [Str], Keyword) -> Result<Option<String>, Error>,
    ) -> Result<Escalation, Error> {
        let config = &step.engine.config;
        let is_su = method == "su";
        let [user, executable, flags, password] = if is_su {
            [
                names!("su_user", "become_user"),
                names!("su_exe", "become_exe"),
                names!("su_flags", "become_flags"),
                names!("su_pass", "become_pass", "become_password"),
            ]
        } else {
            [
                names!("sudo_user", "become_user"),
                names!("sudo_exe", "become_exe"),
                names!("sudo_flags", "become_flags"),
                names!("sudo_pass", "become_pass", "become_password"),
            ]
        };
        let setting = |[su, sudo]: [Key<String>; 2], general: Option<Key<String>>| {
            let keys = [Some(if is_su { su } else { sudo }), general];
            config.text(keys.into_iter().flatten().find(|key| config.is_set(*key))?)
        };
        Ok(Escalation {
            method: method.to_owned(),
            user: text(user, Keyword::BecomeUser)?
                .or_else(|| setting([keys::su::BECOME_USER, keys::sudo::BECOME_USER], Some(keys::DEFAULT_BECOME_USER)))
                .unwrap_or_else(|| "root".into()),
            password: (self
                .text(password)?
                .or_else(|| step.engine.defaults.become_password.clone())
                .or_else(|| setting([keys::su::BECOME_PASS, keys::sudo::BECOME_PASS], None)))
            .filter(|password| !password.is_empty())
            .map(Password),
            executable: text(executable, Keyword::BecomeExe)?
                .or_else(|| setting([keys::su::BECOME_EXE, keys::sudo::BECOME_EXE], Some(keys::DEFAULT_BECOME_EXE))),
            flags: text(flags, Keyword::BecomeFlags)?.or_else(|| {
                setting([keys::su::BECOME_FLAGS, keys::sudo::BECOME_FLAGS], Some(keys::DEFAULT_BECOME_FLAGS))
            }),
            shell: self.text(names!("shell_executable"))?.or_else(|| config.text(keys::DEFAULT_EXECUTABLE)),
        })
    }
}

fn whole<T: std::str::FromStr>(field: &str, value: Option<Value>) -> Result<Option<T>, Error> {
    value.map(|value| value.to_text().trim().parse().map_err(|_| invalid(field, &value, "an integer"))).transpose()
}
