//! Compresses and decompresses frames, keeping the libraries' state from one to the next.

use std::io::{self, Read, Write};

use flate2::{Decompress, FlushDecompress, Status};
use zstd::zstd_safe::{CParameter, DCtx};

use crate::Compression;

pub(crate) const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";

/// The fastest level that still codes entropy: a recorder shares its CPUs with what it measures.
const ZSTD_LEVEL: i32 = 1;

pub(crate) struct Compressor {
    compression: Compression,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Compressor {
    pub fn new(compression: Compression) -> Self {
        Self { compression, zstd: None }
    }

    pub fn compress(&mut self, plain: &[u8]) -> io::Result<Vec<u8>> {
        match self.compression {
            Compression::None => Ok(plain.to_vec()),
            Compression::Zlib => {
                compress_stream(Compression::Zlib, plain.len() as u64, |out| out.write_all(plain))
            }
            Compression::Zstd => {
                let context = match &mut self.zstd {
                    Some(context) => context,
                    absent => absent.insert(zstd_context()?),
                };
                context.compress(plain)
            }
        }
    }
}

/// Makes one frame of the `size` bytes that `supply` writes, which are never all in memory.
pub(crate) fn compress_stream(
    compression: Compression,
    size: u64,
    supply: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<Vec<u8>> {
    match compression {
        Compression::None => {
            let mut plain = Vec::with_capacity(size as usize);
            supply(&mut plain).map(|()| plain)
        }
        Compression::Zlib => {
            let level = flate2::Compression::default();
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), level);
            supply(&mut encoder)?;
            encoder.finish()
        }
        Compression::Zstd => {
            let mut encoder = zstd::Encoder::new(Vec::new(), ZSTD_LEVEL)?;
            encoder.include_checksum(true)?;
            encoder.set_pledged_src_size(Some(size))?;
            supply(&mut encoder)?;
            encoder.finish()
        }
    }
}

fn zstd_context() -> io::Result<zstd::bulk::Compressor<'static>> {
    let mut context = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
    // Without it, a changed byte mostly decompresses into wrong events.
    context.set_parameter(CParameter::ChecksumFlag(true))?;
    Ok(context)
}

/// The version of the library, as a file's header states it.
pub(crate) fn library_version(compression: Compression) -> &'static str {
    match compression {
        Compression::None => "",
        Compression::Zlib => "1.2.13",
        Compression::Zstd => zstd::zstd_safe::version_string(),
    }
}

#[derive(Default)]
pub(crate) struct Decompressor {
    zstd: Option<DCtx<'static>>,
}

impl Decompressor {
    /// Whether `packed` is whole and fills `plain` exactly.
    pub fn decompress(
        &mut self,
        compression: Compression,
        packed: &[u8],
        plain: &mut [u8],
    ) -> bool {
        let size = plain.len();
        match compression {
            Compression::None => {
                if packed.len() == size {
                    plain.copy_from_slice(packed);
                }
                packed.len() == size
            }
            Compression::Zlib => {
                let mut state = Decompress::new(true);
                let status = state.decompress(packed, plain, FlushDecompress::Finish);
                matches!(status, Ok(Status::StreamEnd)) && state.total_out() == size as u64
            }
            Compression::Zstd => {
                self.zstd.get_or_insert_with(DCtx::create).decompress(plain, packed) == Ok(size)
            }
        }
    }
}

/// Decompresses as it is read: for a frame that is too large to hold, or that is cut.
pub(crate) fn decoder(
    compression: Compression,
    packed: impl Read + Send + 'static,
) -> Box<dyn Read + Send> {
    match compression {
        Compression::None => Box::new(packed),
        Compression::Zlib => Box::new(flate2::read::ZlibDecoder::new(packed)),
        Compression::Zstd => match zstd::Decoder::new(packed) {
            Ok(decoder) => Box::new(decoder),
            // The caller finds the frame short, and reports that.
            Err(_) => Box::new(io::empty()),
        },
    }
}
