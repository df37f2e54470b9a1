//! Appends short texts without a call to `memcpy`, which would cost more than the copy.

/// Appends `bytes` by a copy whose size is known when compiling.
#[inline(always)]
pub fn fixed<const N: usize>(out: &mut Vec<u8>, bytes: &[u8; N]) {
    // A slice loses its size wherever the call is not inlined. An array keeps it, but is copied
    // byte by byte in a build without optimisation.
    if cfg!(debug_assertions) { out.extend_from_slice(bytes) } else { out.extend(*bytes) }
}

/// Appends the first `length` of `bytes`.
#[inline(always)]
fn append_start<const N: usize>(out: &mut Vec<u8>, bytes: &[u8; N], length: usize) {
    let end = out.len() + length;
    fixed(out, bytes);
    out.truncate(end);
}

#[inline(always)]
pub fn spaces(out: &mut Vec<u8>, count: usize) {
    match count {
        ..=64 => append_start(out, &[b' '; 64], count),
        _ => out.resize(out.len() + count, b' '),
    }
}

/// Pads what was written since `start` to `width`.
#[inline]
pub fn pad(out: &mut Vec<u8>, start: usize, width: usize) {
    spaces(out, (start + width).saturating_sub(out.len()));
}

/// A text that is appended often, and is quickest if it has at most `N` bytes.
#[derive(Clone)]
pub enum Snippet<const N: usize> {
    Short(u8, [u8; N]),
    Long(Box<[u8]>),
}

impl<const N: usize> Default for Snippet<N> {
    fn default() -> Self {
        Self::new(b"")
    }
}

impl<const N: usize> Snippet<N> {
    pub fn new(text: &[u8]) -> Self {
        let mut bytes = [0; N];
        match (u8::try_from(text.len()), bytes.get_mut(..text.len())) {
            (Ok(length), Some(start)) => {
                start.copy_from_slice(text);
                Self::Short(length, bytes)
            }
            _ => Self::Long(text.into()),
        }
    }

    #[inline(always)]
    pub fn append_to(&self, out: &mut Vec<u8>) {
        match self {
            Self::Short(length, bytes) => append_start(out, bytes, usize::from(*length)),
            Self::Long(text) => out.extend_from_slice(text),
        }
    }
}
