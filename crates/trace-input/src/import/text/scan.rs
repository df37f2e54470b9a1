//! Reads the parts of a line from its bytes, without allocating.

/// A position in a line. A method that gives `None` or `false` has not moved it.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a>(pub &'a [u8]);

impl<'a> Scanner<'a> {
    #[inline]
    pub fn peek(&self) -> Option<u8> {
        self.0.first().copied()
    }

    #[inline]
    pub fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self.0.iter().position(|&byte| !is_wanted(byte)).unwrap_or(self.0.len());
        let taken;
        (taken, self.0) = self.0.split_at(length);
        taken
    }

    /// Gives the number of blanks that it skipped.
    #[inline]
    pub fn blanks(&mut self) -> usize {
        self.take_while(is_blank).len()
    }

    #[inline]
    pub fn word(&mut self) -> &'a [u8] {
        self.take_while(|byte| !is_blank(byte))
    }

    #[inline]
    pub fn eat(&mut self, text: &[u8]) -> bool {
        self.0.strip_prefix(text).inspect(|rest| self.0 = rest).is_some()
    }

    #[inline]
    pub fn expect(&mut self, text: &[u8]) -> Option<()> {
        self.eat(text).then_some(())
    }

    /// Runs `read`, and moves only if that succeeds.
    #[inline]
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    #[inline]
    fn digits<const RADIX: u32>(&mut self) -> Option<u64> {
        let (mut number, mut length) = (0u64, 0);
        while let Some(digit) =
            self.0.get(length).and_then(|&byte| char::from(byte).to_digit(RADIX))
        {
            number = number.checked_mul(RADIX.into())?.checked_add(digit.into())?;
            length += 1;
        }
        self.0 = &self.0[length..];
        (length > 0).then_some(number)
    }

    #[inline]
    pub fn decimal(&mut self) -> Option<u64> {
        self.digits::<10>()
    }

    /// With or without `0x`.
    #[inline]
    pub fn hex(&mut self) -> Option<u64> {
        self.attempt(|text| {
            text.eat(b"0x");
            text.digits::<16>()
        })
    }

    /// Decimal, or hexadecimal after `0x`. A negative one is in two's complement.
    #[inline]
    pub fn integer(&mut self) -> Option<u64> {
        match self.0 {
            [b'0', b'x', ..] => self.hex(),
            [b'-', ..] => self.attempt(|text| {
                text.eat(b"-");
                text.decimal().filter(|&size| size <= 1 << 63).map(u64::wrapping_neg)
            }),
            _ => self.decimal(),
        }
    }

    /// A number such as `12.345`, times ten to the power of `places`.
    #[inline]
    pub fn scaled(&mut self, places: u32) -> Option<u64> {
        self.attempt(|text| {
            let whole = text.decimal()?.checked_mul(10u64.pow(places))?;
            if !text.eat(b".") {
                return Some(whole);
            }
            let before = text.0.len();
            let fraction = text.decimal()?;
            let missing = places.checked_sub((before - text.0.len()) as u32)?;
            whole.checked_add(fraction * 10u64.pow(missing))
        })
    }
}

#[inline]
pub(super) fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

#[inline]
pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// A function's name may have a suffix such as `.isra.0`.
#[inline]
pub(super) fn is_symbol_byte(byte: u8) -> bool {
    static TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte.is_ascii() {
            table[byte as usize] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$');
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

pub(super) fn contains(text: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(text, part).is_some()
}

/// What is before and after the first `separator`.
#[inline]
pub(super) fn split_once<'a>(text: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let mut starts = memchr::memchr_iter(separator[0], text);
    let at = starts.find(|&at| text[at..].starts_with(separator))?;
    Some((&text[..at], &text[at + separator.len()..]))
}

#[inline]
pub(super) fn first_line(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(b'\n', text).unwrap_or(text.len())]
}
