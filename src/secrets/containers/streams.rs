//! One compressed file.

use std::io::{self, Read, Write};

use lzma_rust2::{XzOptions, XzReader, XzWriter};

use super::{Repacked, Unpacker, if_changed};
use crate::base::limits;

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    /// Git keeps each loose object so.
    Zlib,
    Zstd,
    Xz,
    Bzip2,
}

impl Compression {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        use infer::archive::*;
        if is_gz(bytes) {
            Some(Self::Gzip)
        } else if matches!(bytes, [0x78, 0x01 | 0x9c | 0xda, ..]) {
            Some(Self::Zlib)
        } else if is_zst(bytes) {
            Some(Self::Zstd)
        } else if is_xz(bytes) {
            Some(Self::Xz)
        } else {
            is_bz2(bytes).then_some(Self::Bzip2)
        }
    }

    /// `packed` is left with what the reader has not taken.
    fn reader<'a>(self, packed: &'a mut &[u8]) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(packed)),
            Self::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
            Self::Zstd => Box::new(zstd::Decoder::new(packed)?),
            Self::Xz => {
                Box::new(XzReader::new_mem_limit(packed, true, (limits::BODY >> 10) as u32))
            }
            Self::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(packed)),
        })
    }

    fn pack(self, plain: &[u8]) -> io::Result<Vec<u8>> {
        let mut packed = Vec::new();
        match self {
            Self::Gzip => {
                flate2::read::GzEncoder::new(plain, Default::default()).read_to_end(&mut packed)?;
            }
            Self::Zlib => {
                flate2::read::ZlibEncoder::new(plain, Default::default())
                    .read_to_end(&mut packed)?;
            }
            Self::Zstd => zstd::stream::copy_encode(plain, &mut packed, 0)?,
            Self::Xz => {
                let mut writer = XzWriter::new(&mut packed, XzOptions::with_preset(1))?;
                writer.write_all(plain)?;
                writer.finish()?;
            }
            Self::Bzip2 => {
                bzip2::read::BzEncoder::new(plain, Default::default()).read_to_end(&mut packed)?;
            }
        }
        Ok(packed)
    }
}

impl Unpacker<'_> {
    pub(super) fn stream(&mut self, compression: Compression, bytes: &[u8]) -> Repacked {
        let mut rest = bytes;
        let plain = self.read(compression.reader(&mut rest)?)?;
        // Zlib's header is only two bytes, and its reader stops after one stream.
        if matches!(compression, Compression::Zlib) && !rest.is_empty() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if_changed(self.content("", &plain)).map(|plain| compression.pack(&plain)).transpose()
    }
}
