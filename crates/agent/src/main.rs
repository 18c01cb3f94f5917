//! The program on a managed host. It serves its standard input, listens on no port, and ends with its connection.

mod become_agent;
mod become_start;
mod exchange;
mod external;
mod freshness;
mod install_dir;
mod jobs;
mod server;
mod worker_pool;

use std::process::ExitCode;

/// This program, even after its file is gone.
const SELF: &str = "/proc/self/exe";

fn main() -> ExitCode {
    avoid_nss();
    share_one_heap();
    let arguments: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [_, "probe"] => Ok(()),
        [path, "serve", name, sum, install_kind] => {
            install_dir::clean_up(path.as_ref(), install_kind);
            server::serve(name, sum)
        }
        [_, "job"] => jobs::work(),
        [_, "on-terminal", terminal, program, ref rest @ ..] => become_start::on_terminal(terminal, program, rest),
        _ => Err(std::io::Error::other("callsheet starts this program; it has no use on its own")),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("callsheet-agent: {error}");
            ExitCode::FAILURE
        }
    }
}

/// glibc would give each thread a heap that grows a page, and a system call, at a time.
#[allow(unsafe_code)]
fn share_one_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets a number, and no other thread exists yet.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
}

/// A static glibc crashes when it loads the host's NSS plugins, so it gets only those that are built in.
#[allow(unsafe_code)]
fn avoid_nss() {
    #[cfg(target_env = "gnu")]
    for (database, services) in [(c"passwd", c"files"), (c"group", c"files"), (c"hosts", c"files dns")] {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        // SAFETY: both are static C strings, and no other thread exists yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
