//! Bounds-checked reading of integers and strings in the file's byte order.

/// Every read gives `None` past the end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor<'a> {
    rest: &'a [u8],
    big_endian: bool,
}

macro_rules! read_integer {
    ($($name:ident),*) => {$(
        #[inline]
        pub(crate) fn $name(&mut self) -> Option<$name> {
            let (bytes, rest) = self.rest.split_first_chunk()?;
            self.rest = rest;
            Some(if self.big_endian { $name::from_be_bytes(*bytes) } else { $name::from_le_bytes(*bytes) })
        }
    )*};
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(bytes: &'a [u8], big_endian: bool) -> Self {
        Self { rest: bytes, big_endian }
    }

    read_integer!(u8, u16, u32, i32, u64);

    pub(crate) fn is_big_endian(&self) -> bool {
        self.big_endian
    }

    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub(crate) fn bytes(&mut self, count: u64) -> Option<&'a [u8]> {
        let (bytes, rest) = self.rest.split_at_checked(usize::try_from(count).ok()?)?;
        self.rest = rest;
        Some(bytes)
    }

    /// The next `count` bytes, as a cursor of their own.
    #[inline]
    pub(crate) fn part(&mut self, count: u64) -> Option<Self> {
        Some(Self::new(self.bytes(count)?, self.big_endian))
    }

    /// The next `count` 64-bit words.
    #[inline]
    pub(crate) fn words(&mut self, count: u64) -> Option<Self> {
        self.part(count.checked_mul(8)?)
    }

    /// A cursor `offset` bytes further on.
    #[inline]
    pub(crate) fn at(mut self, offset: u64) -> Option<Self> {
        self.bytes(offset)?;
        Some(self)
    }

    /// The text up to a NUL or the end.
    pub(crate) fn c_string(&mut self) -> String {
        let length = self.rest.iter().position(|&byte| byte == 0).unwrap_or(self.rest.len());
        let text = String::from_utf8_lossy(&self.rest[..length]).into_owned();
        self.rest = self.rest.get(length + 1..).unwrap_or_default();
        text
    }
}

/// Appends values in this machine's byte order, which is the order of the kernel's records.
pub(crate) trait Put {
    fn put_u16(&mut self, value: u16);
    fn put_u32(&mut self, value: u32);
    fn put_u64(&mut self, value: u64);
    /// Appends `text` and at least one NUL, to a multiple of `alignment` bytes.
    fn put_padded(&mut self, text: &[u8], alignment: usize);
}

impl Put for Vec<u8> {
    fn put_u16(&mut self, value: u16) {
        self.extend(value.to_ne_bytes());
    }

    fn put_u32(&mut self, value: u32) {
        self.extend(value.to_ne_bytes());
    }

    fn put_u64(&mut self, value: u64) {
        self.extend(value.to_ne_bytes());
    }

    fn put_padded(&mut self, text: &[u8], alignment: usize) {
        let end = self.len() + (text.len() + 1).next_multiple_of(alignment);
        self.extend(text);
        self.resize(end, 0);
    }
}

pub(crate) const NATIVE_BIG_ENDIAN: bool = cfg!(target_endian = "big");
