//! The versions and compressions of trace.dat.

use std::fmt;
use std::str::FromStr;

/// A version of the file format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum FileVersion {
    /// One fixed sequence of parts, never compressed.
    V6,
    /// Sections found through an index.
    #[default]
    V7,
}

/// How a version 7 file is compressed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    None,
    /// With zlib.
    Zlib,
    /// With zstd.
    #[default]
    Zstd,
}

/// How a file is written. The default is version 7 with zstd.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Encoding {
    /// The file's version.
    pub version: FileVersion,
    /// Ignored for version 6.
    pub compression: Compression,
}

impl Encoding {
    /// The compression that the file really gets.
    pub(crate) fn codec(self) -> Compression {
        match self.version {
            FileVersion::V6 => Compression::None,
            FileVersion::V7 => self.compression,
        }
    }
}

/// A name that is no [`FileVersion`] or [`Compression`].
#[derive(Debug, thiserror::Error)]
#[error("the choices are {0}")]
pub struct UnknownEncoding(&'static str);

impl FromStr for FileVersion {
    type Err = UnknownEncoding;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "6" => Ok(Self::V6),
            "7" => Ok(Self::V7),
            _ => Err(UnknownEncoding("6 and 7")),
        }
    }
}

impl fmt::Display for FileVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::V6 => "6",
            Self::V7 => "7",
        })
    }
}

impl FromStr for Compression {
    type Err = UnknownEncoding;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "none" => Ok(Self::None),
            "zlib" => Ok(Self::Zlib),
            "zstd" | "any" => Ok(Self::Zstd),
            _ => Err(UnknownEncoding("zstd, zlib, none and any")),
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::None => "none",
            Self::Zlib => "zlib",
            Self::Zstd => "zstd",
        })
    }
}
