use std::os::unix::fs::PermissionsExt;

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
    const CHECK_MODE: bool = false;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        if self.prefix.contains('/') || self.suffix.contains('/') {
            bail!("prefix and suffix must be parts of a file name, without '/'");
        }
        let directory = self.path.as_ref().map_or_else(|| host.temporary_directory(), |path| path.to_path_buf());
        plan.change(move |writer| {
            let (prefix, suffix) = (self.prefix.to_os(), self.suffix.to_os());
            let mut builder = tempfile::Builder::new();
            builder.prefix(&prefix).suffix(&suffix).rand_bytes(8).disable_cleanup(true);
            let made = match self.state {
                Kind::File => builder.tempfile_in(&directory).map(|file| file.path().to_text()),
                Kind::Directory => builder
                    .permissions(fs::Permissions::from_mode(0o700))
                    .tempdir_in(&directory)
                    .map(|made| made.path().to_text()),
            };
            writer.set("path", made.at("write in", &directory)?);
            Ok(())
        });
        Ok(())
    }
}
