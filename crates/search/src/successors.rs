//! What removed modules became, for playbooks that no current Ansible can load.

const RENAMED: [(&str, &str); 2] =
    [("ec2_elb_facts", "elb_classic_lb_info"), ("iam_cert_facts", "iam_server_certificate_info")];

/// The name to try when `name` resolves to nothing.
pub(crate) fn successor(name: &str) -> Option<String> {
    let (collection, short) = name.split_at(name.rfind('.').map_or(0, |dot| dot + 1));
    match RENAMED.iter().find(|(old, _)| *old == short) {
        Some((_, new)) => Some(format!("{collection}{new}")),
        None => short.strip_suffix("_facts").map(|stem| format!("{collection}{stem}_info")),
    }
}
