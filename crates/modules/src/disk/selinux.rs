//! SELinux labels without libselinux: extended attributes, and the policy's own tool for defaults.

use rustix::fs::{XattrFlags, lgetxattr, lsetxattr};

use crate::prelude::*;

const ATTRIBUTE: &str = "security.selinux";

pub(crate) fn enabled() -> bool {
    Path::new("/sys/fs/selinux/enforce").exists() && Path::new("/etc/selinux/config").exists()
}

pub(crate) fn label(path: &Path) -> Option<String> {
    let mut buffer = [0; 1024];
    let length = enabled().then(|| lgetxattr(path, ATTRIBUTE, &mut buffer[..]).ok())??;
    Some(buffer[..length].to_text().trim_end_matches('\0').to_owned())
}

/// The label that the policy gives a path.
pub(super) fn default_label(host: &Host, path: &Path) -> Option<String> {
    let tool = enabled().then(|| host.tool("matchpathcon").ok())??;
    let output = tool.arg("-n").arg(std::path::absolute(path).ok()?).succeed().ok()?;
    Some(output.stdout.trim().to_owned()).filter(|label| label.contains(':'))
}

/// NFS, FUSE and FAT have one label for the whole mount.
pub(super) fn has_fixed_label(path: &Path) -> bool {
    const KINDS: [u32; 6] = [0x6969, 0x6573_5546, 0x4d44, 0x0102_1997, 0x8584_58f6, 0x786f_4256];
    rustix::fs::statfs(path).is_ok_and(|system| KINDS.contains(&(system.f_type as u32)))
}

pub(super) fn set_label(path: &Path, label: &str) -> Result<()> {
    lsetxattr(path, ATTRIBUTE, format!("{label}\0").as_bytes(), XattrFlags::empty()).context("invalid selinux context")
}

/// Replaces the user, role, type and level of `current` by those that are wanted.
pub(super) fn merge(current: &str, wanted: [Option<&str>; 4], default: impl Fn() -> Option<String>) -> String {
    let part = |(index, (old, new)): (usize, (&str, Option<&str>))| {
        match new {
            Some("_default") => default().and_then(|label| label.splitn(4, ':').nth(index).map(str::to_owned)),
            other => other.map(str::to_owned),
        }
        .unwrap_or_else(|| old.to_owned())
    };
    current.splitn(4, ':').zip(wanted).enumerate().map(part).collect::<Vec<_>>().join(":")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_wanted_parts_change() {
        let wanted = [Some("_default"), None, Some("etc_t"), None];
        let merged = super::merge("u:r:tmp_t:s0:c1,c2", wanted, || Some("system_u:x:y:s1".into()));
        assert_eq!(merged, "system_u:r:etc_t:s0:c1,c2");
    }
}
