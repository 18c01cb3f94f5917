use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};

use crate::prelude::*;

choices!(Kind { Directory = "directory", File = "file" });

/// Makes a private file or directory with a new name.
#[derive(Args)]
pub(crate) struct TempFile {
    /// Which of the two.
    #[arg(default = "file")]
    state: Kind,
    /// The directory to make it in; the system's temporary directory when omitted.
    path: Option<HostPath>,
    /// The start of the name.
    #[arg(default = "ansible.")]
    prefix: String,
    /// The end of the name.
    #[arg(default = "")]
    suffix: String,
}

impl Module for TempFile {
    const UNDOABLE: bool = true;
    const CHECK_MODE: bool = false;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        if self.prefix.contains('/') || self.suffix.contains('/') {
            bail!("prefix and suffix must be parts of a file name, without '/'");
        }
        let directory = self.path.as_ref().map_or_else(|| host.temporary_directory(), |path| path.to_path_buf());
        plan.change(move |writer| {
            let (prefix, suffix) = (self.prefix.to_os(), self.suffix.to_os());
            let mut builder = tempfile::Builder::new();
            let make = |path: &Path| match self.state {
                Kind::File => fs::File::options().write(true).create_new(true).mode(0o600).open(path).map(drop),
                Kind::Directory => fs::DirBuilder::new().mode(0o700).create(path),
            };
            let ((), path) =
                writer.create_unique((builder.prefix(&prefix).suffix(&suffix).rand_bytes(8), &directory), make)?;
            writer.set("path", path.to_text());
            Ok(())
        });
        Ok(())
    }
}
