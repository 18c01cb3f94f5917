//! What the built-in client does about each keyword of `ssh_config`. One that is not allowed here needs OpenSSH.

/// Read by `settings`, which may still decline a value.
const HONOURED: &str = "addressfamily batchmode casignaturealgorithms certificatefile ciphers connecttimeout \
    controlpath globalknownhostsfile gssapiauthentication gssapikeyexchange hashknownhosts hostkeyalgorithms \
    hostkeyalias hostname identitiesonly identityagent identityfile ignoreunknown kbdinteractiveauthentication \
    kexalgorithms macs numberofpasswordprompts passwordauthentication port preferredauthentications proxyjump \
    pubkeyacceptedalgorithms pubkeyauthentication requiredrsasize sendenv serveralivecountmax serveraliveinterval \
    setenv stricthostkeychecking tcpkeepalive user userknownhostsfile";

/// These tune speed or messages, are overridden by our own flags, or matter only beside an option that needs OpenSSH.
const HARMLESS: &str = "addkeystoagent canonicaldomains canonicalizefallbacklocal canonicalizemaxdots \
    canonicalizepermittedcnames clearallforwardings compression controlmaster controlpersist enableescapecommandline \
    enablesshkeysign escapechar exitonforwardfailure fingerprinthash forwardx11timeout forwardx11trusted gatewayports \
    gssapiclientidentity gssapidelegatecredentials gssapikexalgorithms gssapirenewalforcesrekey gssapiserveridentity \
    gssapitrustdns hostbasedacceptedalgorithms ipqos localcommand loglevel logverbose obscurekeystroketiming \
    permitremoteopen proxyusefdpass requesttty streamlocalbindmask streamlocalbindunlink syslogfacility tunneldevice \
    visualhostkey xauthlocation \
    cipher compressionlevel protocol rhostsrsaauthentication rsaauthentication useprivilegedport useroaming";

/// Allowed with the value that asks for nothing.
const WHEN_OFF: &str = "canonicalizehostname=no channeltimeout=none checkhostip=no connectionattempts=1 \
    forkafterauthentication=no forwardagent=no forwardx11=no hostbasedauthentication=no knownhostscommand=none \
    nohostauthenticationforlocalhost=no permitlocalcommand=no pkcs11provider=none proxycommand=none \
    rekeylimit=default remotecommand=none revokedhostkeys=none securitykeyprovider=internal sessiontype=default \
    stdinnull=no tunnel=no updatehostkeys=no verifyhostkeydns=no";

const NEVER: &str = "bindaddress bindinterface dynamicforward kbdinteractivedevices localforward refuseconnection \
    remoteforward tag versionaddendum warnweakcrypto";

const OLDER_NAMES: [(&str, &str); 4] = [
    ("challengeresponseauthentication", "kbdinteractiveauthentication"),
    ("hostbasedkeytypes", "hostbasedacceptedalgorithms"),
    ("keepalive", "tcpkeepalive"),
    ("pubkeyacceptedkeytypes", "pubkeyacceptedalgorithms"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Support {
    Honoured,
    Harmless,
    OnlyAs(&'static str),
    Never,
    /// ssh refuses a file that holds it, even for other hosts.
    Unknown,
}

/// A keyword's present name in lower case, and what becomes of it.
pub fn look_up(written: &str) -> (String, Support) {
    let lower = written.to_ascii_lowercase();
    let name = OLDER_NAMES.iter().find(|(old, _)| *old == lower).map_or(lower.as_str(), |(_, new)| new);
    let is_among = |names: &str| names.split(' ').any(|known| known == name);
    let off = || WHEN_OFF.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    let support = if is_among(HONOURED) {
        Support::Honoured
    } else if is_among(HARMLESS) {
        Support::Harmless
    } else if is_among(NEVER) {
        Support::Never
    } else {
        off().map_or(Support::Unknown, Support::OnlyAs)
    };
    (name.to_owned(), support)
}
