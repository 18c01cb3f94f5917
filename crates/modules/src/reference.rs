//! Renders the reference page from the specs.

use crate::{Kind, OptionSpec, Spec, all};

/// The text of `docs/reference/modules.md`.
pub fn reference() -> String {
    let mut specs: Vec<&Spec> = all().iter().collect();
    specs.sort_by_key(|spec| spec.name);
    let index: Vec<String> = specs.iter().map(|spec| format!("[{0}](#{0})", spec.name)).collect();
    let sections: String = specs.into_iter().map(section).collect();
    format!(
        "# Native modules\n\n\
         Generated from the modules' option structs. [Modules](../concepts/native.md) says how they run.\n\n\
         {}\n{sections}",
        index.join(", ")
    )
}

fn section(spec: &Spec) -> String {
    let mut text = format!("\n## {}\n\n{}\n\nFull name: `{}`.", spec.name, spec.summary, spec.full_name);
    if !spec.aliases.is_empty() {
        text += &format!(" Also called {}.", code(spec.aliases));
    }
    text += if spec.supports_check_mode { "\n" } else { " Skipped in check mode.\n" };
    let rows: String = spec.options.iter().filter(|option| !option.name.starts_with('_')).map(row).collect();
    if !rows.is_empty() {
        text += "\n| Option | Type | Default | Meaning |\n|---|---|---|---|\n";
    }
    text + &rows
}

/// What `callsheet doc` prints.
pub fn page(spec: &Spec) -> String {
    let described = |option: &OptionSpec| {
        let default =
            option.default.filter(|it| !it.is_empty()).map(|it| format!(", default {it}")).unwrap_or_default();
        let mark = if option.required { '=' } else { '-' };
        format!("\n{mark} {} ({}{default})\n    {}\n", option.name, option.kind.name(), meaning(option))
    };
    let options: String = spec.options.iter().filter(|option| !option.name.starts_with('_')).map(described).collect();
    format!("> MODULE {} (native)\n\n  {}\n\nOPTIONS (= is required):\n{options}", spec.full_name, spec.summary)
}

fn meaning(option: &OptionSpec) -> String {
    let mut meaning = option.doc.to_owned();
    for (label, words) in [("One of", option.choices), ("Also spelled", option.aliases)] {
        if !words.is_empty() {
            meaning += &format!(" {label} {}.", code(words));
        }
    }
    if option.no_log {
        meaning += " Masked in results.";
    }
    if option.kind == Kind::NotNative {
        meaning += " Not native: the task goes to Python.";
    }
    meaning
}

fn row(option: &OptionSpec) -> String {
    let default = match option.default {
        _ if option.required => "required".to_owned(),
        Some("") | None => String::new(),
        Some(value) => code(&[value]),
    };
    format!("| `{}` | {} | {default} | {} |\n", option.name, option.kind.name(), meaning(option).replace('|', "\\|"))
}

fn code(words: &[&str]) -> String {
    words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
}
