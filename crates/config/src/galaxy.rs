//! The options of Galaxy's servers, whose sections the user names. They are only shown: `ansible-galaxy` reads them itself.

use callsheet_value::{Dialect, Value};

use crate::convert::unquote;
use crate::{Config, Kind, dialect, keys};

/// Each option, and the one dialect that has it, if not both.
const OPTIONS: [(&str, Kind, Option<Dialect>); 10] = [
    ("url", Kind::Text, None),
    ("username", Kind::Text, None),
    ("password", Kind::Text, None),
    ("token", Kind::Text, None),
    ("auth_url", Kind::Text, None),
    ("api_version", Kind::Int, Some(Dialect::Classic)),
    ("validate_certs", Kind::Bool, None),
    ("client_id", Kind::Text, None),
    ("client_secret", Kind::Text, Some(Dialect::Modern)),
    ("timeout", Kind::Int, None),
];

pub struct ServerOption {
    pub name: &'static str,
    pub value: Value,
    /// As `ansible-config dump` words it.
    pub origin: String,
    pub is_set: bool,
}

/// The servers that `server_list` names, each with its options.
pub fn galaxy_servers(config: &Config) -> Vec<(String, Vec<ServerOption>)> {
    let (dialect, _) = dialect(config);
    let options = OPTIONS.iter().filter(|(.., only)| only.is_none_or(|only| only == dialect));
    let with_options = |server: String| {
        let options = options.clone().map(|(name, kind, _)| option(config, &server, name, *kind)).collect();
        (server, options)
    };
    config.list(keys::GALAXY_SERVER_LIST).into_iter().map(with_options).collect()
}

fn option(config: &Config, server: &str, name: &'static str, kind: Kind) -> ServerOption {
    let variable = format!("ANSIBLE_GALAXY_SERVER_{server}_{name}").to_uppercase();
    let in_environment = config.environment.variable(&variable).map(|text| (text, format!("env: {variable}")));
    let entry = config.ini.get(&format!("galaxy_server.{server}"), name);
    let in_file = entry.map(|entry| (unquote(&entry.text), entry.span.path().display().to_string()));
    let Some((text, origin)) = in_environment.or(in_file) else {
        let value = if name == "timeout" { config.value(keys::GALAXY_SERVER_TIMEOUT) } else { Value::None };
        let origin = if name == "url" { "REQUIRED" } else { "default" };
        return ServerOption { name, value, origin: origin.into(), is_set: false };
    };
    let value = match kind {
        Kind::Bool => (Value::from(text).as_bool_like() == Some(true)).into(),
        Kind::Int => text.parse().map_or_else(|_| text.into(), Value::Int),
        _ => text.into(),
    };
    ServerOption { name, value, origin, is_set: true }
}
