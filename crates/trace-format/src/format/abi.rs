//! Byte order and word size of the traced kernel.

/// The order of bytes in the traced kernel's integers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ByteOrder {
    /// Least significant byte first.
    Little,
    /// Most significant byte first.
    Big,
}

impl ByteOrder {
    /// The byte order of the running program.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

/// The width of the traced kernel's `long` and pointers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum WordSize {
    /// Four bytes.
    Bits32,
    /// Eight bytes.
    Bits64,
}

impl WordSize {
    /// The word size of the running program, which may be less than its kernel's.
    pub const NATIVE: Self =
        if cfg!(target_pointer_width = "64") { Self::Bits64 } else { Self::Bits32 };

    /// The word size of 4 or 8 bytes.
    pub(crate) const fn from_bytes(bytes: usize) -> Option<Self> {
        match bytes {
            4 => Some(Self::Bits32),
            8 => Some(Self::Bits64),
            _ => None,
        }
    }

    /// 4 or 8.
    #[inline]
    pub const fn bytes(self) -> usize {
        match self {
            Self::Bits32 => 4,
            Self::Bits64 => 8,
        }
    }
}

/// How the traced kernel stores integers. Reads past the end give `None`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Abi {
    /// The kernel's byte order.
    pub byte_order: ByteOrder,
    /// The width of the kernel's `long`.
    pub word_size: WordSize,
}

macro_rules! integer_access {
    ($type:ident, $read:ident, $encode:ident) => {
        #[doc = concat!("Reads the `", stringify!($type), "` at `offset`.")]
        #[inline]
        pub fn $read(self, data: &[u8], offset: usize) -> Option<$type> {
            let bytes = *data.get(offset..)?.first_chunk()?;
            Some(match self.byte_order {
                ByteOrder::Little => $type::from_le_bytes(bytes),
                ByteOrder::Big => $type::from_be_bytes(bytes),
            })
        }

        #[doc = concat!("The bytes that the kernel would store for a `", stringify!($type), "`.")]
        #[inline]
        pub fn $encode(self, value: $type) -> [u8; size_of::<$type>()] {
            match self.byte_order {
                ByteOrder::Little => value.to_le_bytes(),
                ByteOrder::Big => value.to_be_bytes(),
            }
        }
    };
}

impl Abi {
    /// The ABI of the running program.
    pub const NATIVE: Self = Self::new(ByteOrder::NATIVE, WordSize::NATIVE);

    /// An ABI from its parts.
    pub const fn new(byte_order: ByteOrder, word_size: WordSize) -> Self {
        Self { byte_order, word_size }
    }

    /// The size of the kernel's `long`: 4 or 8.
    #[inline]
    pub const fn word_bytes(self) -> usize {
        self.word_size.bytes()
    }

    integer_access!(u16, u16_at, u16_bytes);
    integer_access!(u32, u32_at, u32_bytes);
    integer_access!(u64, u64_at, u64_bytes);

    /// Reads the `unsigned long` at `offset`.
    #[inline]
    pub(crate) fn word_at(self, data: &[u8], offset: usize) -> Option<u64> {
        self.uint_at(data, offset, self.word_bytes())
    }

    /// Reads an unsigned integer of 1, 2, 4 or 8 bytes.
    #[inline]
    pub(crate) fn uint_at(self, data: &[u8], offset: usize, size: usize) -> Option<u64> {
        match size {
            4 => self.u32_at(data, offset).map(u64::from),
            8 => self.u64_at(data, offset),
            2 => self.u16_at(data, offset).map(u64::from),
            1 => data.get(offset).copied().map(u64::from),
            _ => None,
        }
    }
}
