//! Whatever a host sends gives the same frames however it is cut into reads.
#![no_main]

use callsheet_protocol::bootstrap::BootstrapOutput;
use callsheet_protocol::frame::Decoder;
use callsheet_protocol::{FromAgent, ToAgent};

const LARGEST: usize = 1 << 16;

fn frames(bytes: &[u8], read_size: usize) -> Vec<String> {
    let (mut decoder, mut found) = (Decoder::new(LARGEST), Vec::new());
    for read in bytes.chunks(read_size) {
        decoder.push(read);
        loop {
            match decoder.frame::<FromAgent>() {
                Ok(Some(frame)) => found.push(format!("{frame:?}")),
                Ok(None) => break,
                Err(_) => return found,
            }
        }
    }
    found
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert_eq!(frames(bytes, 7), frames(bytes, LARGEST));

    let mut agent = Decoder::new(LARGEST);
    agent.push(bytes);
    while let Ok(Some(_)) = agent.frame::<ToAgent>() {}

    let mut output = BootstrapOutput::default();
    output.push(bytes);
    while output.signal().is_some() {}
});
