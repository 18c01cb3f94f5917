//! Checksums of files, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

use sha2::Digest;

use crate::prelude::*;

choices!(pub(crate) Algorithm {
    Md5 = "md5", Sha1 = "sha1", Sha224 = "sha224", Sha256 = "sha256", Sha384 = "sha384", Sha512 = "sha512"
});

impl Algorithm {
    pub fn of_file(self, path: &Path) -> Result<String> {
        fs::File::open(path).and_then(|mut file| self.of(&mut file)).at("read", path)
    }

    pub fn of(self, source: &mut dyn Read) -> io::Result<String> {
        let digest = match self {
            Self::Md5 => digest::<md5::Md5>,
            Self::Sha1 => digest::<sha1::Sha1>,
            Self::Sha224 => digest::<sha2::Sha224>,
            Self::Sha256 => digest::<sha2::Sha256>,
            Self::Sha384 => digest::<sha2::Sha384>,
            Self::Sha512 => digest::<sha2::Sha512>,
        };
        digest(source)
    }
}

fn digest<D: Digest>(source: &mut dyn Read) -> io::Result<String> {
    let (mut hasher, mut reader) = (D::new(), BufReader::with_capacity(1 << 16, source));
    loop {
        let piece = reader.fill_buf()?;
        let length = piece.len();
        if length == 0 {
            return Ok(crate::text::hex(&hasher.finalize()));
        }
        hasher.update(piece);
        reader.consume(length);
    }
}
