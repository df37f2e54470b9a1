//! Numbers and strings in a file's byte order.

use crate::format::ByteOrder;

#[inline]
pub(crate) fn u32_from(bytes: [u8; 4], order: ByteOrder) -> u32 {
    match order {
        ByteOrder::Little => u32::from_le_bytes(bytes),
        ByteOrder::Big => u32::from_be_bytes(bytes),
    }
}

/// The number in `bytes`, of which there are at most eight.
pub(crate) fn number_from(bytes: &[u8], order: ByteOrder) -> u64 {
    let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
    match order {
        ByteOrder::Little => bytes.iter().rev().fold(0, append),
        ByteOrder::Big => bytes.iter().fold(0, append),
    }
}

pub(crate) fn byte_order(big_endian: bool) -> ByteOrder {
    if big_endian { ByteOrder::Big } else { ByteOrder::Little }
}

/// The text ahead of the first NUL.
pub(crate) fn text_of(bytes: &[u8]) -> String {
    let end = memchr::memchr(0, bytes).unwrap_or(bytes.len());
    String::from_utf8_lossy(&bytes[..end]).into_owned()
}

/// Takes values off the front of a slice; `None` means that it is too short.
pub(crate) struct Parser<'a> {
    pub rest: &'a [u8],
    order: ByteOrder,
}

impl<'a> Parser<'a> {
    pub fn new(bytes: &'a [u8], order: ByteOrder) -> Self {
        Self { rest: bytes, order }
    }

    pub fn take(&mut self, size: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(size).ok()?)
    }

    pub fn number(&mut self, width: u64) -> Option<u64> {
        Some(number_from(self.take(width)?, self.order))
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.number(2).map(|number| number as u16)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.number(4).map(|number| number as u32)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.number(8)
    }

    /// Bytes that follow their length, itself `width` bytes long.
    pub fn sized(&mut self, width: u64) -> Option<&'a [u8]> {
        let size = self.number(width)?;
        self.take(size)
    }

    /// A string and its NUL.
    pub fn string(&mut self) -> Option<String> {
        self.take(memchr::memchr(0, self.rest)? as u64 + 1).map(text_of)
    }
}

/// The opposite of [`Parser`].
#[derive(Debug, Clone)]
pub(crate) struct Composer {
    pub bytes: Vec<u8>,
    order: ByteOrder,
}

impl Composer {
    pub fn new(order: ByteOrder) -> Self {
        Self { bytes: Vec::new(), order }
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    pub fn number(&mut self, width: usize, number: u64) -> &mut Self {
        match self.order {
            ByteOrder::Little => self.raw(&number.to_le_bytes()[..width]),
            ByteOrder::Big => self.raw(&number.to_be_bytes()[8 - width..]),
        }
    }

    pub fn u16(&mut self, number: u16) -> &mut Self {
        self.number(2, number.into())
    }

    pub fn u32(&mut self, number: u32) -> &mut Self {
        self.number(4, number.into())
    }

    pub fn u64(&mut self, number: u64) -> &mut Self {
        self.number(8, number)
    }

    pub fn sized(&mut self, width: usize, bytes: &[u8]) -> &mut Self {
        self.number(width, bytes.len() as u64).raw(bytes)
    }

    pub fn string(&mut self, text: &str) -> &mut Self {
        self.raw(text.as_bytes()).raw(&[0])
    }
}
