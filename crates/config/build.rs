//! Writes a typed constant for each setting in `src/settings.txt`, which `keys.rs` includes.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src/settings.txt");
    let table = std::fs::read_to_string("src/settings.txt")?;
    let mut names = Vec::new();
    let mut modules = BTreeMap::<&str, String>::new();
    for row in table.lines().filter(|row| !row.starts_with('#')) {
        let [name, _, kind, .., description] = row.split('|').collect::<Vec<_>>()[..] else {
            return Err(format!("settings.txt has too few cells in: {row}").into());
        };
        // A setting may have a row for each dialect.
        if names.contains(&name) {
            continue;
        }
        let kind = match kind {
            "bool" => "bool",
            "int" => "i64",
            "float" => "f64",
            "text" => "String",
            "list" => "Vec<String>",
            "path" => "std::path::PathBuf",
            _ => "Vec<std::path::PathBuf>",
        };
        let (module, option) = name.split_once('.').unwrap_or(("", name));
        let (constant, index) = (option.trim_start_matches('_').to_uppercase(), names.len());
        let code = modules.entry(module).or_default();
        writeln!(code, "#[doc = {description:?}] pub const {constant}: Key<{kind}> = Key::new({index});")?;
        names.push(name);
    }
    let mut code = format!("pub(crate) const NAMES: &[&str] = &{names:?};\n");
    for (module, constants) in modules {
        match module {
            "" => code += &constants,
            _ => writeln!(
                code,
                "/// Options of the plugin `{module}`.\npub mod {module} {{ use super::Key; {constants} }}"
            )?,
        }
    }
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("keys.rs"), code)?)
}
