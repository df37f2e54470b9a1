//! The flags that say how a trace file is written.

use std::path::PathBuf;

use trace_format::{Compression, Encoding, FileVersion};
use trace_record::local::Storage;

use crate::exit::UsageError;
use crate::input::DEFAULT_TRACE;

#[derive(Debug, clap::Args)]
pub struct FileArgs {
    /// The file to write; one that is there becomes FILE.old
    #[arg(short = 'o', long, value_name = "FILE", default_value = DEFAULT_TRACE)]
    pub output: PathBuf,

    /// Spool in this folder instead of beside the file
    #[arg(long, value_name = "DIR")]
    temp: Option<PathBuf>,

    /// The trace.dat version: 6 or 7 [default: 7]
    #[arg(long, value_name = "VERSION")]
    file_version: Option<FileVersion>,

    /// zstd, zlib, none, or any for the best [default: zstd]
    #[arg(long, value_name = "NAME")]
    compression: Option<String>,
}

impl FileArgs {
    pub fn storage(&self) -> Result<Storage, UsageError> {
        Ok(Storage { encoding: self.encoding()?, temp: self.temp.clone(), ..Storage::default() })
    }

    fn encoding(&self) -> Result<Encoding, UsageError> {
        let version = self.file_version.unwrap_or(FileVersion::V7);
        let compression = match (version, self.compression.as_deref()) {
            (FileVersion::V6, None | Some("any" | "none")) => Compression::None,
            (FileVersion::V6, Some(_)) => {
                return Err(UsageError::new(
                    "a version 6 file cannot be compressed\n  use --file-version 7",
                ));
            }
            (_, None) => Compression::Zstd,
            (_, Some(name)) => name.parse().map_err(|error| UsageError::new(format!("{error}")))?,
        };
        Ok(Encoding { version, compression })
    }
}
