//! From flags to an engine, and from its ending to an exit code.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use callsheet_config::{Config, keys};
use callsheet_engine::{CachePlugin, Console, Engine, Options, Parts, RunOutcome};
use callsheet_events::{Event, Sink};
use callsheet_output::Masked;
use callsheet_playbook::{Project, Settings};
use callsheet_search::{absolute, expand_home};
use callsheet_source::{Diagnostic, short_name};
use callsheet_transport::{Client, Listener, Transport};
use callsheet_value::Value;

use crate::console::{self, Terminal};
use crate::failure::{self, Failure};
use crate::flags::Running;
use crate::setup::{self, Setup};

/// The settings, with the flags that override them.
pub fn config(flags: &Running) -> Result<Config, Failure> {
    let mut config = setup::config(&flags.general)?;
    let connection = &flags.connection;
    let path = |path: &PathBuf| absolute(expand_home(&path.to_string_lossy())).display().to_string();
    let modules = flags
        .module_path
        .iter()
        .flat_map(|dirs| dirs.split(':'))
        .map(PathBuf::from)
        .chain(config.paths(keys::DEFAULT_MODULE_PATH));
    let modules = Value::list(modules.map(|dir| path(&dir)));
    let overrides = [
        (keys::CALLSHEET_SSH.untyped(), connection.ssh_client.as_deref().into()),
        (keys::DEFAULT_FORKS.untyped(), flags.forks.into()),
        (keys::DEFAULT_MODULE_PATH.untyped(), if flags.module_path.is_empty() { Value::None } else { modules }),
        (keys::ssh::PRIVATE_KEY_FILE.untyped(), connection.private_key.as_ref().map(path).into()),
        (keys::ssh::REMOTE_USER.untyped(), connection.user.as_deref().into()),
        (keys::DEFAULT_TRANSPORT.untyped(), connection.connection.as_deref().into()),
        (keys::ssh::TIMEOUT.untyped(), connection.timeout.into()),
        (keys::ssh::SSH_COMMON_ARGS.untyped(), connection.ssh_common_args.as_deref().into()),
        (keys::ssh::SSH_EXTRA_ARGS.untyped(), connection.ssh_extra_args.as_deref().into()),
        (keys::DEFAULT_BECOME.untyped(), connection.becomes.then_some(true).into()),
        (keys::DEFAULT_BECOME_METHOD.untyped(), connection.become_method.as_deref().into()),
        (keys::DEFAULT_BECOME_USER.untyped(), connection.become_user.as_deref().into()),
        (keys::sudo::BECOME_USER.untyped(), connection.become_user.as_deref().into()),
        (keys::su::BECOME_USER.untyped(), connection.become_user.as_deref().into()),
        (keys::DIFF_ALWAYS.untyped(), flags.diff.then_some(true).into()),
    ];
    for (key, value) in overrides.into_iter().filter(|(_, value)| !value.is_none()) {
        config.set(key, value);
    }
    Ok(config)
}

/// The login password and the become password, asked for as ansible-runner expects.
pub fn passwords(setup: &Setup, flags: &Running) -> Result<[Option<String>; 2], Diagnostic> {
    let (config, connection) = (&setup.config, &flags.connection);
    let from = |file: &Option<PathBuf>, setting| {
        file.clone().or(config.path(setting)).map(|file| setup.password_from(&file)).transpose()
    };
    let asks = connection.ask_pass || config.flag(keys::DEFAULT_ASK_PASS);
    let login = if asks {
        console::ask("SSH password: ", false)
    } else {
        from(&connection.connection_password_file, keys::CONNECTION_PASSWORD_FILE)?
    };
    let escalation = if connection.ask_become_pass || config.flag(keys::DEFAULT_BECOME_ASK_PASS) {
        let method = if config.flag(keys::AGNOSTIC_BECOME_PROMPT) {
            "BECOME".into()
        } else {
            config.text(keys::DEFAULT_BECOME_METHOD).unwrap_or_default().to_uppercase()
        };
        let typed = console::ask(
            &format!("{method} password{}: ", if asks { "[defaults to SSH password]" } else { "" }),
            false,
        );
        typed.filter(|typed| !typed.is_empty()).or(login.clone().filter(|_| asks))
    } else {
        from(&connection.become_password_file, keys::BECOME_PASSWORD_FILE)?
    };
    let passwords = [login, escalation].map(|password| password.filter(|password| !password.is_empty()));
    passwords.iter().flatten().for_each(|password| setup.loader.keyring().remember(password));
    Ok(passwords)
}

/// `options` holds what is particular to the command. Without `connects`, no password is asked for.
pub fn engine(
    setup: &Setup,
    flags: &Running,
    mut options: Options,
    mut sinks: Vec<Box<dyn Sink>>,
    connects: bool,
) -> Result<Arc<Engine>, Failure> {
    if connects {
        [options.password, options.become_password] = passwords(setup, flags)?;
        sinks.extend(crate::stragglers::watch(setup));
    }
    let sink = Box::new(Masked::new(sinks, setup.loader.keyring().clone()));
    assemble(
        setup,
        flags,
        options,
        sink,
        Box::new(Terminal { screen: setup.notices.screen.clone(), keyring: setup.loader.keyring().clone() }),
    )
}

/// `sink` gets the events as they are, secrets and all.
pub fn assemble(
    setup: &Setup,
    flags: &Running,
    mut options: Options,
    sink: Box<dyn Sink>,
    console: Box<dyn Console>,
) -> Result<Arc<Engine>, Failure> {
    let config = &setup.config;
    options.extra_vars = setup.extra_vars(&flags.hosts)?;
    let inventory = setup.inventory(&flags.hosts, &options.extra_vars)?;
    if inventory.hosts().is_empty() && config.flag(keys::LOCALHOST_WARNING) {
        setup.notices.warning(&Diagnostic::new("provided hosts list is empty, only localhost is available. Note that the implicit localhost does not match 'all'"));
    }
    if let Some(limit) = flags.hosts.limit.as_ref().filter(|limit| !limit.is_empty()) {
        let allowed = inventory.limit(limit)?;
        allowed.unmatched.iter().for_each(|pattern| {
            setup
                .notices
                .warning(&Diagnostic::new(format!("Could not match supplied host pattern, ignoring: {pattern}")))
        });
        if !inventory.hosts().is_empty() && !allowed.hosts.iter().any(|host| inventory.hosts().contains(host)) {
            return Err(no_hosts());
        }
        options.limit = Some(limit.clone());
    }
    options.is_for_runner = config.text(keys::DEFAULT_STDOUT_CALLBACK).as_deref() == Some("awx_display");
    options.inventory_sources = inventory.sources().to_vec();
    (options.check, options.diff, options.verbosity) = (flags.check, config.flag(keys::DIFF_ALWAYS), setup.verbosity);
    let settings = Settings {
        roles_path: config.paths(keys::DEFAULT_ROLES_PATH),
        merge: config.text(keys::DEFAULT_HASH_BEHAVIOUR).as_deref() == Some("merge"),
        private_role_vars: config.flag(keys::DEFAULT_PRIVATE_ROLE_VARS),
        public_includes: config.is_set(keys::DEFAULT_PRIVATE_ROLE_VARS)
            && !config.flag(keys::DEFAULT_PRIVATE_ROLE_VARS),
        strict_includes: config.flag(keys::INVALID_TASK_ATTRIBUTE_FAILED),
        max_depth: config.int(keys::CALLSHEET_MAX_INCLUDE_DEPTH).unwrap_or(0).max(1) as usize,
    };
    let hearer = Arc::<OnceLock<_>>::default();
    let engine = Engine::new(Parts {
        config: config.clone(),
        dialect: setup.dialect,
        options,
        project: Project { loader: setup.loader.clone(), catalog: setup.catalog.clone(), settings },
        inventory,
        link: Arc::new(transport(config, hearer.clone())),
        console,
        sink,
        cache: python_cache(setup)?,
    })?;
    hearer.get_or_init(|| Arc::downgrade(&engine));
    engine.set_bridge(setup.python.bridge(&engine));
    if flags.hosts.flush_cache {
        engine.flush_cache();
    }
    crate::signals::stop(&engine, setup);
    Ok(engine)
}

/// Its remarks become events of the engine, which is made after it.
pub fn transport(config: &Config, engine: Arc<OnceLock<Weak<Engine>>>) -> Transport {
    Transport::new(callsheet_transport::Options {
        client: match config.text(keys::CALLSHEET_SSH).as_deref() {
            Some("builtin") => Client::Builtin,
            Some("openssh") => Client::Openssh,
            _ => Client::Auto,
        },
        listener: Some(Listener::new(move |verbosity, text| {
            engine.get().and_then(Weak::upgrade).inspect(|engine| engine.emit(&Event::Noted { verbosity, text }));
        })),
        become_same_user: config.flag(keys::BECOME_ALLOW_SAME_USER),
        shortcuts: config.flag(keys::CALLSHEET_SHORTCUTS),
        raw_terminal: config.flag(keys::ssh::USE_TTY),
        largest_reply: (config.int(keys::CALLSHEET_MAX_REPLY_MB).unwrap_or(0).clamp(1, 1 << 20) as usize) << 20,
        ..Default::default()
    })
}

fn python_cache(setup: &Setup) -> Result<Option<Arc<dyn CachePlugin>>, Diagnostic> {
    let plugin = setup.config.text(keys::CACHE_PLUGIN).unwrap_or_default();
    if matches!(short_name(&plugin), "memory" | "jsonfile") {
        return Ok(None);
    }
    setup.python.check_cache()?;
    Ok(Some(setup.python.clone()))
}

pub fn no_hosts() -> Failure {
    Diagnostic::new("Specified inventory, host pattern and/or --limit leaves us with no hosts to target.").into()
}

pub fn exit_code(ending: &RunOutcome) -> u8 {
    match (ending.unreachable.is_empty(), ending.failed.is_empty()) {
        _ if ending.exceeded_max_fail_percentage => failure::HOSTS_FAILED,
        (false, _) => failure::UNREACHABLE,
        (_, false) => failure::HOSTS_FAILED,
        _ => 0,
    }
}
