//! The `url` lookup.

use std::io::{self, Write};

use callsheet_protocol::{Channel, ModuleCall, Program};
use callsheet_templar::Error;
use callsheet_value::{Value, dict, json};

use super::Query;
use crate::{Reply, blocking};

/// Options that can be set outside the call, each with the ending of its variable and its key under `[url_lookup]`.
const SETTINGS: [(&str, &str, &str); 11] = [
    ("ca_path", "ca_path", "ca_path"),
    ("ciphers", "ciphers", "ciphers"),
    ("follow_redirects", "follow_redirects", "follow_redirects"),
    ("force", "force", "force"),
    ("force_basic_auth", "force_basic_auth", "force_basic_auth"),
    ("http_agent", "agent", "agent"),
    ("timeout", "timeout", "timeout"),
    ("unix_socket", "unix_socket", "unix_socket"),
    ("unredirected_headers", "unredir_headers", "unredirected_headers"),
    ("use_gssapi", "use_gssapi", "use_gssapi"),
    ("use_netrc", "use_netrc", "use_netrc"),
];

/// Gives each option that the call lacks from a variable, the environment or ansible.cfg, in that order.
fn add_settings(query: &mut Query<'_>) -> Result<(), Error> {
    let config = &query.engine.config;
    for (option, ending, key) in SETTINGS {
        if query.options.get(option).is_none() {
            let name = format!("ansible_lookup_url_{ending}");
            let written = config.environment().variable(&name.to_uppercase()).or(config.raw("url_lookup", key));
            let value = query.scope.variable(&name)?.or(written.map(Value::from));
            query.options.0.extend(value.map(|value| (option, value)));
        }
    }
    Ok(())
}

/// A module that runs in the controller has nobody to talk to.
struct Unconnected;

impl Channel for Unconnected {
    fn receive(&mut self, _: usize, _: &mut dyn Write) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn send(&mut self, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn cancelled(&self) -> bool {
        false
    }
}

/// The `uri` module does the work, so that both speak HTTP alike.
pub(super) fn url(mut query: Query<'_>) -> Result<Vec<Value>, Error> {
    let splits = query.options.flag("split_lines", true)?;
    query.options.take("split_lines");
    add_settings(&mut query)?;
    let mut args = dict! { "return_content" => true, "timeout" => 10, "follow_redirects" => "urllib2", "status_code" => Value::list(200..300) };
    for (name, value) in query.options.0.iter().filter(|(_, value)| !value.is_none()) {
        args.insert(
            if matches!(name.as_str(), Some("username" | "password")) {
                format!("url_{name}").into()
            } else {
                name.clone()
            },
            value,
        );
    }
    // The module counts whole seconds.
    args.extend(query.options.number("timeout")?.map(|seconds| ("timeout", seconds.ceil() as i64)));
    let mut values = Vec::new();
    for address in query.texts() {
        args.insert("url", address.as_str());
        let call =
            ModuleCall::new(Program::Native("uri".into()), json::dump(&args.clone().into(), &json::Options::default()));
        let result = blocking(|| callsheet_modules::run("uri", &call, &mut Unconnected))
            .map_err(|why| Error::lookup(format!("Failed lookup url for {address} : {why}")))?;
        let reply = Reply::of_module(serde_json::Value::from(result).to_string().as_bytes());
        let text = |key| reply.result.get(key).map(Value::to_text).unwrap_or_default();
        match (reply.is_failed(), splits) {
            (true, _) => return Err(Error::lookup(format!("Failed lookup url for {address} : {}", text("msg")))),
            (false, true) => values.extend(text("content").lines().map(Value::from)),
            (false, false) => values.push(text("content").into()),
        }
    }
    Ok(values)
}
