//! What most commands start with: settings, vault passwords, extra variables and the inventory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callsheet_config::{Config, Environment, keys};
use callsheet_inventory::Inventory;
use callsheet_output::{Masked, Notices, Stream, Tone, explain};
use callsheet_playbook::{combine, parse_pairs};
use callsheet_python::Python;
use callsheet_search::{Catalog, Places, absolute, expand_home};
use callsheet_source::Diagnostic;
use callsheet_value::{Dialect, Dict, Str, Trust, Value};
use callsheet_vault::{Key, Keyring, split_vault_id};
use callsheet_yaml::{DuplicateKeys, Limits, Loader};

use crate::failure::{Exit, Failure};
use crate::{console, flags, output};

pub struct Setup {
    pub config: Arc<Config>,
    pub dialect: Dialect,
    pub verbosity: u8,
    pub loader: Arc<Loader>,
    pub catalog: Arc<Catalog>,
    pub notices: Notices,
    pub python: Arc<Python>,
}

/// Where settings come from, with `--dialect` in force.
pub fn environment(general: &flags::General) -> Environment {
    let mut environment = Environment::of_process();
    environment.variables.extend(general.dialect.clone().map(|dialect| ("CALLSHEET_DIALECT".to_owned(), dialect)));
    environment
}

/// The settings, unless one of them is refused.
pub fn config(general: &flags::General) -> Result<Config, Failure> {
    let config =
        Config::read(environment(general)).map_err(|error| Failure::new(crate::failure::BAD_OPTIONS, error))?;
    match config.refusals().first() {
        Some(refusal) => Err(Failure::new(crate::failure::BAD_OPTIONS, refusal.clone())),
        None => Ok(config),
    }
}

/// The vault passwords that the settings and flags name, asking where they say to.
pub fn keyring(config: &Config, flags: &flags::Vault, notices: &Notices) -> Result<Keyring, Failure> {
    let default_id = config.text(keys::DEFAULT_VAULT_IDENTITY).unwrap_or_default();
    let mut sources = [config.list(keys::DEFAULT_VAULT_IDENTITY_LIST), flags.vault_id.clone()].concat();
    let files = flags
        .vault_password_file
        .iter()
        .cloned()
        .chain(config.path(keys::DEFAULT_VAULT_PASSWORD_FILE).map(callsheet_bytes::from_os));
    sources.extend(files.map(|file| format!("{default_id}@{file}")));
    let asks = flags.ask_vault_password || config.flag(keys::DEFAULT_ASK_VAULT_PASS);
    let mut keyring = Keyring::new();
    keyring.match_ids = config.flag(keys::DEFAULT_VAULT_ID_MATCH);
    let prompted = |id: &str, prompt: &str| Key::new(id, console::ask(prompt, false).unwrap_or_default().trim());
    let mut last_failure = None;
    for (id, source) in sources.iter().map(|source| split_vault_id(source)) {
        let id = id.unwrap_or(&default_id);
        match source {
            "prompt" => keyring.add(prompted(id, &format!("Vault password ({id}): "))?),
            file => {
                if let Err(error) = keyring.add_file(id, &absolute(expand_home(file))) {
                    last_failure.replace(error).iter().for_each(|earlier| notices.warning(earlier));
                }
            }
        }
    }
    if asks {
        keyring.add(prompted(&default_id, "Vault password: ")?);
    }
    match last_failure {
        Some(error) if keyring.keys().is_empty() => return Err(error.into()),
        Some(error) => notices.warning(&error),
        None => {}
    }
    Ok(keyring)
}

impl flags::Running {
    /// Runs a command under the settings and passwords that these flags give, and concludes it.
    pub fn within_setup(&self, command: impl FnOnce(&Setup) -> Exit) -> Exit {
        let setup = Setup::new(crate::run::config(self)?, &self.general, &self.vault)?;
        setup.python.add_command_line(&crate::cliargs::of_running(self, &setup.config));
        setup.conclude(command(&setup))
    }
}

impl Setup {
    pub fn new(config: Config, general: &flags::General, vault: &flags::Vault) -> Result<Self, Failure> {
        Self::with_keys(config, general, |config, notices| keyring(config, vault, notices).map(Arc::new))
    }

    /// For a command that opens no vault, and so must ask for no password.
    pub fn without_secrets(config: Config, general: &flags::General) -> Result<Self, Failure> {
        Self::with_keys(config, general, |_, _| Ok(Arc::default()))
    }

    /// For another project, with the vault passwords of this one.
    pub fn with_config(&self, config: Config) -> Result<Self, Failure> {
        Self::with_keys(config, &flags::General::default(), |_, _| Ok(self.loader.keyring().clone()))
    }

    pub fn masked(&self, value: &Value) -> Value {
        Masked::new((), self.loader.keyring().clone()).masked(value)
    }

    fn with_keys(
        config: Config,
        general: &flags::General,
        keyring: impl FnOnce(&Config, &Notices) -> Result<Arc<Keyring>, Failure>,
    ) -> Result<Self, Failure> {
        let verbosity = if general.verbose > 0 {
            general.verbose
        } else {
            config.int(keys::DEFAULT_VERBOSITY).unwrap_or(0).clamp(0, 6) as u8
        };
        let notices = output::notices(&config, verbosity);
        config.warnings().iter().for_each(|warning| notices.warning(warning));
        let (dialect, _) = callsheet_config::dialect(&config);
        let limit = |name| config.int(name).unwrap_or(0).max(1);
        Limits {
            depth: limit(keys::CALLSHEET_MAX_YAML_DEPTH) as usize,
            aliased_values: limit(keys::CALLSHEET_MAX_YAML_ALIASES) as u64,
        }
        .apply();
        let duplicates = match config.text(keys::DUPLICATE_YAML_DICT_KEY).as_deref() {
            Some("error") => DuplicateKeys::Error,
            Some("ignore") => DuplicateKeys::Ignore,
            _ => DuplicateKeys::Warn,
        };
        let loader = Arc::new(
            Loader::new(keyring(&config, &notices)?, dialect)
                .with_shortcuts(config.flag(keys::CALLSHEET_SHORTCUTS))
                .with_duplicate_keys(duplicates),
        );
        let catalog = Catalog::new(places(&config), loader.clone(), callsheet_engine::native);
        let catalog =
            catalog.suggesting(callsheet_engine::native_names).ignoring(config.list(keys::MODULE_IGNORE_EXTS));
        let catalog = Arc::new(catalog.rejecting(rejected_modules(&config, &loader)?));
        let config = Arc::new(config);
        let python = Python::new(config.clone(), catalog.clone(), loader.keyring().clone(), dialect, verbosity);
        Ok(Self { config, dialect, verbosity, loader, catalog, notices, python })
    }

    /// Explains a failure without the secrets met so far, and writes out what is pending.
    pub fn conclude(&self, exit: Exit) -> Exit {
        let exit = self.python.take_stop().map_or(exit, |stop| Err(Failure::new(stop.exit_code, stop.reason)));
        let code = exit.unwrap_or_else(|failure| {
            let diagnostic = Masked::new((), self.loader.keyring().clone()).diagnostic(&failure.diagnostic);
            // Scripts that wrap Ansible look for its own lead on the error that ends a run.
            let lead = if self.dialect == Dialect::Classic { "ERROR!" } else { "[ERROR]:" };
            let text = explain("", &diagnostic).replacen(':', lead, 1);
            let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
            self.notices.screen.say(Stream::Err, &[(Tone::Error, first), (Tone::Plain, "\n"), (Tone::Plain, rest)]);
            failure.code
        });
        self.notices.screen.flush();
        Ok(code)
    }

    pub fn extra_vars(&self, flags: &flags::Hosts) -> Result<Dict, Failure> {
        let merge = self.config.text(keys::DEFAULT_HASH_BEHAVIOUR).as_deref() == Some("merge");
        let mut all = Dict::new();
        for given in flags.extra_vars.iter().filter(|given| !given.is_empty()) {
            let invalid = |diagnostic| Failure::new(crate::failure::INVALID, diagnostic);
            let value = match given.strip_prefix('@').map(|file| absolute(expand_home(file))) {
                Some(file) if file.is_file() => self.loader.load(&file).map_err(invalid)?,
                Some(file) => self.loader.load(&file)?,
                None if given.starts_with(['/', '.']) => {
                    return Err(Failure::options(format!("Please prepend extra_vars filename '{given}' with '@'")));
                }
                None if given.starts_with(['[', '{']) => {
                    self.loader.load_text("<command line>", given).map_err(invalid)?
                }
                None => parse_pairs(&Str::new(given.as_str(), Trust::Trusted, None), false).map_err(invalid)?.into(),
            };
            match value {
                Value::Dict(more) => all = combine(&all, &more, merge),
                _ => {
                    return Err(Failure::options(format!(
                        "Invalid extra vars option supplied. '{given}' could not be made into a dictionary"
                    )));
                }
            }
        }
        Ok(all)
    }

    pub fn inventory(&self, flags: &flags::Hosts, extra_vars: &Dict) -> Result<Inventory, Failure> {
        let configured =
            || self.config.paths(keys::DEFAULT_HOST_LIST).iter().map(|path| path.display().to_string()).collect();
        let sources: Vec<String> = if flags.inventory.is_empty() { configured() } else { flags.inventory.clone() };
        self.python.add_command_line(&crate::cliargs::of_hosts(flags, &self.config));
        let options = callsheet_inventory::Options {
            loader: self.loader.clone(),
            config: self.config.clone(),
            dialect: self.dialect,
            extra_vars: extra_vars.clone(),
            python: callsheet_config::python(&self.config).map(|_| self.python.clone() as _),
        };
        let facts = callsheet_engine::cached_facts(&self.config, self.dialect);
        let inventory = Inventory::load_with_facts(&sources, &options, facts)?;
        inventory
            .take_warnings()
            .iter()
            .chain(&self.loader.take_warnings())
            .for_each(|warning| self.notices.warning(warning));
        Ok(inventory)
    }

    /// The first line of a file, or what it prints if it is a program. `-` is standard input.
    pub fn password_from(&self, file: &Path) -> Result<String, Diagnostic> {
        if file == Path::new("-") {
            return Ok(std::io::read_to_string(std::io::stdin())
                .unwrap_or_default()
                .trim_end_matches(['\r', '\n'])
                .to_owned());
        }
        Ok(String::from_utf8_lossy(Key::from_file("", file, self.loader.keyring())?.password()).into_owned())
    }
}

/// The modules that the site's `plugin_filters_cfg` forbids.
fn rejected_modules(config: &Config, loader: &Loader) -> Result<Vec<String>, Diagnostic> {
    let file = config.path(keys::PLUGIN_FILTERS_CFG).unwrap_or_else(|| "/etc/ansible/plugin_filters.yml".into());
    let filters = if file.exists() { loader.load(&file)? } else { Value::None };
    let listed = filters.as_dict().and_then(|filters| filters.get("module_rejectlist")?.as_list());
    let rejected: Vec<_> = listed.unwrap_or_default().iter().map(Value::to_text).collect();
    if rejected.iter().any(|name| name == "stat") {
        return Err(Diagnostic::new(format!(
            "The stat module was specified in the module reject list file, {}, but Ansible will not function without \
             the stat module.  Please remove stat from the reject list.",
            file.display()
        )));
    }
    Ok(rejected)
}

fn places(config: &Config) -> Places {
    let settings = [
        ("action", keys::DEFAULT_ACTION_PLUGIN_PATH),
        ("cache", keys::DEFAULT_CACHE_PLUGIN_PATH),
        ("callback", keys::DEFAULT_CALLBACK_PLUGIN_PATH),
        ("connection", keys::DEFAULT_CONNECTION_PLUGIN_PATH),
        ("filter", keys::DEFAULT_FILTER_PLUGIN_PATH),
        ("inventory", keys::DEFAULT_INVENTORY_PLUGIN_PATH),
        ("lookup", keys::DEFAULT_LOOKUP_PLUGIN_PATH),
        ("test", keys::DEFAULT_TEST_PLUGIN_PATH),
        ("vars", keys::DEFAULT_VARS_PLUGIN_PATH),
        ("modules", keys::DEFAULT_MODULE_PATH),
        ("module_utils", keys::DEFAULT_MODULE_UTILS_PATH),
        ("become", keys::BECOME_PLUGIN_PATH),
    ];
    let packages: Option<&PathBuf> = callsheet_config::installed(config).map(|installed| &installed.site_packages);
    let mut collections = config.paths(keys::COLLECTIONS_PATHS);
    if config.flag(keys::COLLECTIONS_SCAN_SYS_PATH) {
        let python_path = std::env::var_os("PYTHONPATH").unwrap_or_default();
        let holds_collections = |dir: &PathBuf| dir.join("ansible_collections").is_dir();
        let dirs = std::env::split_paths(&python_path).filter_map(|dir| std::path::absolute(dir).ok());
        collections.extend(dirs.filter(holds_collections).chain(packages.cloned()));
    }
    Places {
        plugins: settings.into_iter().map(|(kind, setting)| (kind.to_owned(), config.paths(setting))).collect(),
        collections,
        core: packages.map(|packages| packages.join("ansible")),
    }
}
