//! Frames: three little-endian `u32` (exchange, message length, body length), a message, and a body of plain bytes.

use std::io::{self, ErrorKind};

use serde::Serialize;
use serde::de::DeserializeOwned;

const HEADER: usize = 12;

#[derive(Debug)]
pub struct Frame<M> {
    pub exchange: u32,
    pub message: M,
    pub body: Vec<u8>,
}

fn invalid(why: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why)
}

pub fn encode(exchange: u32, message: &impl Serialize, body: &[u8]) -> io::Result<Vec<u8>> {
    let message = postcard::to_stdvec(message).map_err(invalid)?;
    let length = |part: &[u8]| u32::try_from(part.len()).map(u32::to_le_bytes).map_err(invalid);
    Ok([&exchange.to_le_bytes()[..], &length(&message)?, &length(body)?, &message, body].concat())
}

/// Finds frames in bytes as they arrive.
pub struct Decoder {
    buffer: Vec<u8>,
    start: usize,
    largest: usize,
}

impl Decoder {
    /// Refuses frames of more than `largest` bytes.
    pub fn new(largest: usize) -> Self {
        Self { buffer: Vec::new(), start: 0, largest }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.start));
        self.buffer.extend_from_slice(bytes);
    }

    /// The next frame, if all of it is here.
    pub fn frame<M: DeserializeOwned>(&mut self) -> io::Result<Option<Frame<M>>> {
        let Some((header, rest)) = self.buffer[self.start..].split_first_chunk::<HEADER>() else { return Ok(None) };
        let [exchange, message, body] = [0, 1, 2].map(|field| u32::from_le_bytes(header.as_chunks().0[field]));
        let length = (message as usize).saturating_add(body as usize);
        if length > self.largest {
            return Err(invalid("a frame is too large"));
        }
        let Some((message, body)) = rest.get(..length).map(|whole| whole.split_at(message as usize)) else {
            return Ok(None);
        };
        let frame = Frame { exchange, message: postcard::from_bytes(message).map_err(invalid)?, body: body.to_vec() };
        self.start += HEADER + length;
        if self.start == self.buffer.len() {
            // Ten thousand idle connections should hold nothing.
            (self.buffer, self.start) = (Vec::new(), 0);
        }
        Ok(Some(frame))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FromAgent;

    #[test]
    fn frames_survive_any_split() {
        let bytes = [7, 8].map(|exchange| encode(exchange, &FromAgent::Piece, b"body").unwrap()).concat();
        for size in 1..=bytes.len() {
            let (mut decoder, mut seen) = (Decoder::new(64), Vec::new());
            for chunk in bytes.chunks(size) {
                decoder.push(chunk);
                while let Some(frame) = decoder.frame::<FromAgent>().unwrap() {
                    seen.push((frame.exchange, frame.body));
                }
            }
            assert_eq!(seen, [(7, b"body".to_vec()), (8, b"body".to_vec())]);
        }
    }

    #[test]
    fn text_is_refused_before_it_is_buffered() {
        let mut decoder = Decoder::new(1 << 20);
        decoder.push(b"Welcome to the cluster\n");
        assert!(decoder.frame::<FromAgent>().is_err());
    }
}
