//! The one place where a diagnostic becomes text.

use std::fmt::Write;

use callsheet_source::Diagnostic;

/// Past this, a source line is cut around the place meant.
const WIDEST: usize = 160;

/// `label` is `error` or `warning`.
pub fn explain(label: &str, diagnostic: &Diagnostic) -> String {
    let mut text = format!("{label}: {}\n", diagnostic.message);
    let pad = " ".repeat(diagnostic.span.map_or(1, |span| span.line.to_string().len()) + 1);
    if let Some(span) = diagnostic.span {
        let line: Vec<char> = span.line_text().unwrap_or_default().replace('\t', " ").chars().collect();
        let word: Vec<char> = diagnostic.highlight.iter().flat_map(|word| word.chars()).collect();
        let from = (span.column.saturating_sub(1) as usize).min(line.len());
        let found = (from..line.len()).find(|at| !word.is_empty() && line[*at..].starts_with(&word));
        let (start, width) = found.map_or((from, 1), |at| (at, word.len()));
        let _ = writeln!(text, "{pad}--> {span}:{}", if line.is_empty() { span.column as usize } else { start + 1 });
        if !line.is_empty() {
            let cut = if line.len() > WIDEST { start.saturating_sub(WIDEST / 2) } else { 0 };
            let shown: String = line[cut..].iter().take(WIDEST).collect();
            let _ = writeln!(
                text,
                "{pad} |\n {} | {shown}\n{pad} | {}{}",
                span.line,
                " ".repeat(start - cut),
                "^".repeat(width)
            );
        }
    }
    for note in &diagnostic.notes {
        let _ = writeln!(text, "{pad} = {note}");
    }
    if let Some(hint) = &diagnostic.hint {
        let _ = writeln!(text, "\nhint: {hint}");
    }
    text
}

#[cfg(test)]
mod tests {
    use callsheet_source::SourceId;

    use super::*;

    #[test]
    fn shows_the_line_and_underlines_the_word() {
        let source = SourceId::register("main.yml", Some("a: 1\nlisten: \"*:{{ http_prot }}\"\n".into()));
        let error = Diagnostic::new("`http_prot` is undefined")
            .at(source.at(2, 9))
            .highlighting("http_prot")
            .note("on web1")
            .hint("spell it");
        let expected = "error: `http_prot` is undefined\n  --> main.yml:2:15\n   |\n 2 | listen: \"*:{{ http_prot }}\"\n   |               ^^^^^^^^^\n   = on web1\n\nhint: spell it\n";
        assert_eq!(explain("error", &error), expected);
    }
}
