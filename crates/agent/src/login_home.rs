//! `~` in the paths that Ansible's actions expand before the module runs, and so before the task's `environment`
//! applies.

use callsheet_protocol::{ModuleCall, Program};
use serde_json::{Map, Value};

/// Gives those paths the user's own home, where the task sets another `HOME`.
pub fn expand(call: &mut ModuleCall) {
    if call.environment.iter().all(|(name, _)| name != "HOME") {
        return;
    }
    let (Program::Native(module), Some(home)) = (&call.program, std::env::var_os("HOME")) else { return };
    let Ok(mut args) = serde_json::from_str::<Map<String, Value>>(&call.args) else { return };
    let options: &[&str] = match module.as_str() {
        // With `remote_src` the action only passes the task on.
        "copy" if !args.contains_key("src") || !call.offers.is_empty() => &["dest"],
        "unarchive" => &["dest", "creates"],
        "fetch" => &["src"],
        _ => return,
    };
    for option in options {
        if let Some(Value::String(path)) = args.get_mut(*option)
            && (path == "~" || path.starts_with("~/"))
        {
            path.replace_range(..1, &callsheet_bytes::from_os(&home));
        }
    }
    call.args = Value::Object(args).to_string();
}
