//! Finds the few bytes that give a text its structure.

use wide::u8x16;

/// The positions of some ASCII characters, in order.
///
/// They lie a few bytes apart, which is too close for a call to `memchr` for each to pay.
#[derive(Clone, Copy)]
pub(super) struct Marks<'a, const N: usize> {
    text: &'a [u8],
    wanted: [u8; N],
    /// One bit for each of the 64 bytes before `scanned` that is wanted and not yet returned.
    pending: u64,
    scanned: usize,
}

impl<'a, const N: usize> Marks<'a, N> {
    pub fn new(text: &'a str, wanted: [u8; N]) -> Self {
        Self { text: text.as_bytes(), wanted, pending: 0, scanned: 0 }
    }

    #[inline(always)]
    fn hits(&self, bytes: &[u8; 64]) -> u64 {
        let hits = |&sixteen: &[u8; 16]| {
            let each = self.wanted.map(|wanted| u8x16::from_array(sixteen).simd_eq(u8x16::splat(wanted)));
            u64::from(each.into_iter().fold(u8x16::ZERO, |any, one| any | one).to_bitmask())
        };
        bytes.as_chunks().0.iter().enumerate().fold(0, |bits, (index, sixteen)| bits | hits(sixteen) << (16 * index))
    }

    #[inline(always)]
    fn next_hits(&self) -> u64 {
        let rest = &self.text[self.scanned..];
        match rest.first_chunk() {
            Some(bytes) => self.hits(bytes),
            None => self.hits(&padded(rest)),
        }
    }

    #[inline(always)]
    pub fn peek(&mut self) -> Option<usize> {
        while self.pending == 0 {
            if self.scanned >= self.text.len() {
                return None;
            }
            (self.pending, self.scanned) = (self.next_hits(), self.scanned + 64);
        }
        Some(self.scanned - 64 + self.pending.trailing_zeros() as usize)
    }
}

impl<const N: usize> Iterator for Marks<'_, N> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let position = self.peek()?;
        self.pending &= self.pending - 1;
        Some(position)
    }
}

#[cold]
fn padded(rest: &[u8]) -> [u8; 64] {
    std::array::from_fn(|index| rest.get(index).copied().unwrap_or_default())
}
