//! Ctrl-C and its kin: the run stops its hosts' commands, and the program ends soon whatever the run does.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use callsheet_engine::Engine;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::setup::Setup;
use crate::{console, failure};

static SIGNALLED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn were_received() -> bool {
    SIGNALLED.load(Ordering::SeqCst)
}

pub fn stop(engine: &Arc<Engine>, setup: &Setup) {
    const STOPPING: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];
    let Ok(mut signals) = signal_hook::iterator::Signals::new(STOPPING) else { return };
    // Ctrl-C ends the ssh clients too, and the run may notice that before the thread below has woken.
    for flag in [engine.interrupt_flag(), SIGNALLED.clone()] {
        STOPPING.into_iter().for_each(|signal| drop(signal_hook::flag::register(signal, flag.clone())));
    }
    let (engine, screen) = (engine.clone(), setup.notices.screen.clone());
    std::thread::spawn(move || {
        signals.forever().next();
        console::restore_echo();
        engine.interrupt();
        // The run ends by itself unless it is waiting for input or a lookup.
        std::thread::sleep(std::time::Duration::from_secs(2));
        screen.flush();
        std::process::exit(failure::INTERRUPTED.into());
    });
}
