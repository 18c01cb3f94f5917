//! `CALLSHEET_LOG`: what callsheet itself is doing, on standard error.

use callsheet_source::Diagnostic;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// It is no setting of ansible.cfg, since the log starts before that is read.
pub fn start() -> Result<(), Diagnostic> {
    let Some(wanted) = std::env::var("CALLSHEET_LOG").ok().filter(|wanted| !wanted.is_empty()) else { return Ok(()) };
    let targets: Targets = wanted.parse().map_err(|error| {
        Diagnostic::new(format!("CALLSHEET_LOG: {error}")).hint("try `debug`, or `callsheet_transport=debug`")
    })?;
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    // Other crates' events are left out, since nothing keeps secrets out of them.
    let ours = tracing_subscriber::filter::filter_fn(|event| event.target().starts_with("callsheet"));
    tracing_subscriber::registry().with(lines.with_filter(targets).with_filter(ours)).init();
    Ok(())
}
