//! Cuts the line of keys into bins of about equal load.

use itertools::Itertools;

const COARSE_BITS: u32 = 12;

/// Equal coarse bins, each cut into as many fine ones as it has keys in a sample.
pub(super) struct Bins {
    least: u64,
    span: u64,
    coarse_shift: u32,
    /// For each coarse bin, its first fine bin and the number of low bits that those ignore.
    coarse: Vec<(u32, u32)>,
    pub len: usize,
}

impl Bins {
    pub fn new(sample: &[u64]) -> Self {
        let (&least, &greatest) = sample.iter().minmax().into_option().unwrap_or((&0, &0));
        let span = greatest - least;
        let coarse_shift = (u64::BITS - span.leading_zeros()).saturating_sub(COARSE_BITS);
        let mut loads = vec![0u32; (span >> coarse_shift) as usize + 1];
        sample.iter().for_each(|key| loads[((key - least) >> coarse_shift) as usize] += 1);

        let mut len = 0;
        let cut = |load: u32| {
            let bits = load.next_power_of_two().ilog2().min(coarse_shift);
            len += 1 << bits;
            (len - (1 << bits), coarse_shift - bits)
        };
        let coarse = loads.into_iter().map(cut).collect();
        Self { least, span, coarse_shift, coarse, len: len as usize }
    }

    /// A greater key never has a lesser bin.
    #[inline(always)]
    pub fn of(&self, key: u64) -> usize {
        let offset = key.saturating_sub(self.least).min(self.span);
        let (first, shift) = self.coarse[(offset >> self.coarse_shift) as usize];
        first as usize + ((offset & !(u64::MAX << self.coarse_shift)) >> shift) as usize
    }
}
