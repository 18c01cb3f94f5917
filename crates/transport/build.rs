//! Builds the static agent with a nested cargo, or takes prebuilt ones, and writes the table that embeds them.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A directory of files named `callsheet-agent-ARCH`, where ARCH is what `uname -m` prints.
const PREBUILT: &str = "CALLSHEET_PREBUILT_AGENTS";

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let is_release = env::var("PROFILE")? == "release";
    let own = env::var("CARGO_CFG_TARGET_ARCH")?;
    let mut agents = prebuilt()?;
    // The agent is a Linux program, so a controller for another system holds only those that it is given.
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" && !agents.iter().any(|(architecture, _)| *architecture == own) {
        agents.push((own, build(&out, is_release)?));
    }
    let mut table = String::from("&[");
    for (architecture, path) in agents {
        let plain = fs::read(&path)?;
        let hash = hex::encode(&Sha256::digest(&plain)[..12]);
        // Above 19, an older zstd needs a flag to unpack it.
        let zstd = zstd::bulk::compress(&plain, if is_release { 19 } else { 1 })?;
        let sum = format!("{} {}", cksum(&plain), plain.len());
        write!(table, "Agent {{ architecture: {architecture:?}, name: \"agent-{hash}\", sum: {sum:?}, ")?;
        for (form, bytes) in [("plain", &plain), ("zstd", &zstd)] {
            let path = out.join(format!("{architecture}.{form}"));
            fs::write(&path, bytes)?;
            write!(table, "{form}: include_bytes!({path:?}), ")?;
        }
        table += "},";
    }
    Ok(fs::write(out.join("agents.rs"), table + "]")?)
}

fn prebuilt() -> Result<Vec<(String, PathBuf)>> {
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    let Some(dir) = env::var_os(PREBUILT) else { return Ok(Vec::new()) };
    println!("cargo::rerun-if-changed={}", dir.display());
    let entries = fs::read_dir(&dir).map_err(|error| format!("{PREBUILT}: {error}; it must be an absolute path"))?;
    let named = |path: PathBuf| Some((path.file_name()?.to_str()?.strip_prefix("callsheet-agent-")?.to_owned(), path));
    let mut agents: Vec<_> = entries.flatten().filter_map(|entry| named(entry.path())).collect();
    agents.sort();
    Ok(agents)
}

fn build(out: &Path, is_release: bool) -> Result<PathBuf> {
    let workspace = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..").canonicalize()?;
    let (target, profile) = (env::var("TARGET")?, if is_release { "agent" } else { "agent-dev" });
    // Beside the outer build's directories, so that check, test and build share one.
    let target_dir = out.ancestors().find(|dir| dir.join("CACHEDIR.TAG").exists()).unwrap_or(out).join("agent");
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--quiet", "--package", "callsheet-agent", "--profile", profile, "--target", &target])
        .current_dir(&workspace)
        .env("CARGO_TARGET_DIR", &target_dir)
        .env("CARGO_BUILD_BUILD_DIR", &target_dir)
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static\x1f-Crelocation-model=static")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err(
            format!("the static agent did not build; install the C library's static form, or set {PREBUILT}").into()
        );
    }
    let agent = target_dir.join(target).join(profile).join("callsheet-agent");
    let sources = fs::read_to_string(agent.with_extension("d"))?.replace("\\ ", "\0");
    for source in sources.split_whitespace().skip(1) {
        println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
    }
    for manifest in ["Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(manifest).display());
    }
    Ok(agent)
}

/// As POSIX's `cksum`, which also takes in the length.
fn cksum(plain: &[u8]) -> u32 {
    let length = plain.len().to_le_bytes();
    let significant = length.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    crc::Crc::<u32>::new(&crc::CRC_32_CKSUM).checksum(&[plain, &length[..significant]].concat())
}
