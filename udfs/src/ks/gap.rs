//! The widest gap between two cumulative distributions.

/// It is kept as a whole number, so that no rounding enters before the result.
#[derive(Clone, Copy, Debug)]
pub struct Gap {
    pub(super) totals: [u64; 2],
    /// The gap times both totals.
    pub(super) widest: u128,
}

impl Gap {
    /// For samples of these sizes.
    pub fn new(totals: [u64; 2]) -> Self {
        Self { totals, widest: 0 }
    }

    /// Notes a point up to which each sample has so many values.
    #[inline]
    pub fn note(&mut self, passed: [u64; 2]) {
        self.widest = self.widest.max(self.at(passed));
    }

    #[inline]
    pub(super) fn at(&self, [a, b]: [u64; 2]) -> u128 {
        (u128::from(a) * u128::from(self.totals[1])).abs_diff(u128::from(b) * u128::from(self.totals[0]))
    }

    /// The Kolmogorov-Smirnov statistic, unless a sample is empty.
    pub fn statistic(&self) -> Option<f64> {
        let pairs = u128::from(self.totals[0]) * u128::from(self.totals[1]);
        (pairs > 0).then(|| self.widest as f64 / pairs as f64)
    }
}
