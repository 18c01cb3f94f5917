//! INI files as Python's `configparser` reads them.

pub(crate) type Options = Vec<(String, String)>;

/// The sections in order, with option names in lower case. Nothing if the text is not INI.
pub(crate) fn parse(text: &str) -> Option<Vec<(String, Options)>> {
    let mut sections: Vec<(String, Options)> = Vec::new();
    let mut option_indent = None;
    for line in text.trim_start_matches('\u{feff}').lines() {
        let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        if option_indent.is_some_and(|outer| indent > outer) {
            sections.last_mut()?.1.last_mut()?.1.extend(["\n", content]);
        } else if let Some((name, _)) = content.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
            sections.push((name.to_owned(), Vec::new()));
            option_indent = None;
        } else {
            let (name, value) = content.split_once(['=', ':'])?;
            sections.last_mut()?.1.push((name.trim().to_lowercase(), value.trim().to_owned()));
            option_indent = Some(indent);
        }
    }
    Some(sections)
}
