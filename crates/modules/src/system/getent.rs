use crate::prelude::*;
use crate::text::non_empty;

/// Reads a name service database into the fact `getent_<database>`.
#[derive(Args)]
pub(crate) struct Getent {
    /// The database, such as `passwd` or `hosts`.
    database: String,
    /// The entry to read; all of them when omitted.
    key: Option<String>,
    /// The one service to ask.
    service: Option<String>,
    /// What separates the fields; by default, what the database uses.
    split: Option<String>,
    /// Fail if there is no such key.
    #[arg(default = "true")]
    fail_key: bool,
}

impl Module for Getent {
    const UNDOABLE: bool = true;
    const GIVES_FACTS: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, _: &mut Plan<'a>) -> Result<()> {
        const NOT_FOUND: &str = "One or more supplied key could not be found in the database.";
        if host.rules.getent_needs_separator && self.split.as_deref() == Some("") {
            bail!("Invalid split value. The value must be a non-empty string");
        }
        let getent = host.tool("getent")?.option("-s", self.service.as_ref());
        let output = getent.args(["--", &self.database]).args(&self.key).run()?;
        let entries = match output.rc {
            0 => self.entries(&output.stdout),
            1 => bail!("Missing arguments, or database unknown."),
            2 if self.fail_key => bail!("{NOT_FOUND}"),
            2 => {
                host.set("msg", NOT_FOUND);
                object(json!({self.key.clone().unwrap_or_default(): null}))
            }
            3 => bail!("Enumeration not supported on this database."),
            _ => bail!("Unexpected failure!"),
        };
        host.set("ansible_facts", json!({format!("getent_{}", self.database): entries}));
        Ok(())
    }
}

impl Getent {
    /// A key that comes more than once gets a list of its records.
    fn entries(&self, text: &str) -> Map {
        let by_colon = ["passwd", "shadow", "group", "gshadow"].contains(&&*self.database);
        let mut entries = Map::new();
        for line in text.lines() {
            let fields: Vec<&str> = match non_empty(&self.split).or(by_colon.then_some(":")) {
                Some(separator) => line.split(separator).collect(),
                None => line.split_whitespace().collect(),
            };
            let Some((key, record)) = fields.split_first() else { continue };
            match entries.get_mut(*key) {
                Some(Json::Array(records)) if records.first().is_some_and(Json::is_array) => {
                    records.push(json!(record))
                }
                Some(first) => *first = json!([first, record]),
                None => drop(entries.insert((*key).to_owned(), json!(record))),
            }
        }
        entries
    }
}
