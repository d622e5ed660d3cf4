//! The formulas of the measures that depend only on how often each value occurs on each side.

use std::collections::BTreeMap;

/// For each pair of counts in `a` and in `b`, how many distinct values have it.
///
/// It is small however many values there are. Being sorted, it also makes sums come out the same
/// to the last bit however the input was partitioned.
#[derive(Clone, Debug, Default)]
pub struct Spectrum(BTreeMap<[u64; 2], u64>);

impl FromIterator<[u64; 2]> for Spectrum {
    /// Takes the two counts of each distinct value.
    fn from_iter<I: IntoIterator<Item = [u64; 2]>>(values: I) -> Self {
        const FEW: u64 = 8;
        let (mut spectrum, mut rare) = (Self::default(), [0; (FEW * FEW) as usize]);
        for [a, b] in values {
            if a | b < FEW { rare[(a * FEW + b) as usize] += 1 } else { spectrum.add([a, b], 1) }
        }
        (0..).zip(rare).for_each(|(index, values)| spectrum.add([index / FEW, index % FEW], values));
        spectrum
    }
}

impl Spectrum {
    /// Notes so many more distinct values with these counts.
    pub fn add(&mut self, counts: [u64; 2], values: u64) {
        if values > 0 && counts != [0, 0] {
            *self.0.entry(counts).or_default() += values;
        }
    }

    pub(super) fn remove(&mut self, counts: [u64; 2], values: u64) {
        match self.0.get_mut(&counts) {
            Some(known) if *known > values => *known -= values,
            _ => drop(self.0.remove(&counts)),
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = ([u64; 2], u64)> {
        self.0.iter().map(|(&counts, &values)| (counts, values))
    }

    /// As the SQL function.
    pub fn jaccard(&self) -> Option<f64> {
        self.share(|_| 1, |[a, b]| a > 0 && b > 0)
    }

    pub(super) fn containment(&self) -> Option<f64> {
        self.share(|[a, _]| a.min(1), |[_, b]| b > 0)
    }

    pub(super) fn inclusion(&self) -> Option<f64> {
        self.share(|[a, _]| a, |[_, b]| b > 0)
    }

    /// As the SQL function.
    pub fn kl_divergence(&self, smoothing: f64) -> Option<f64> {
        self.sum_over_shares(smoothing, surprise)
    }

    /// As the SQL function.
    pub fn js_distance(&self) -> Option<f64> {
        let nats = self.sum_over_shares(0.0, |p, q| surprise(p, p.midpoint(q)).midpoint(surprise(q, p.midpoint(q))))?;
        Some((nats / std::f64::consts::LN_2).sqrt().min(1.0))
    }

    /// As the SQL function.
    pub fn rank_kl_divergence(&self, ranks: usize) -> Option<f64> {
        let mut matched = self.by_rank(ranks);
        matched.0.retain(|counts, _| !counts.contains(&0));
        matched.sum_over_shares(0.0, |p, q| surprise(p, q) + surprise(q, p))
    }

    /// The spectrum of the most frequent values, if those of equal rank had the same label.
    pub fn by_rank(&self, ranks: usize) -> Self {
        let [a, b] = [0, 1].map(|side| {
            let mut counts: Vec<_> = self.iter().map(|(counts, values)| (counts[side], values)).collect();
            counts.sort_unstable();
            counts.into_iter().rev().flat_map(|(count, values)| std::iter::repeat_n(count, values as usize))
        });
        a.zip(b).take(ranks).map(Into::into).collect()
    }

    /// The share of the total weight that lies on the values which are `counted`.
    fn share(&self, weight: fn([u64; 2]) -> u64, counted: fn([u64; 2]) -> bool) -> Option<f64> {
        let (part, total) = self.iter().fold((0, 0), |(part, total), (counts, values)| {
            let weight = values * weight(counts);
            (part + weight * u64::from(counted(counts)), total + weight)
        });
        (total > 0).then(|| part as f64 / total as f64)
    }

    /// Sums `term` of each value's two shares, unless a side has no values.
    fn sum_over_shares(&self, smoothing: f64, term: impl Fn(f64, f64) -> f64) -> Option<f64> {
        let distinct: u64 = self.0.values().sum();
        let rows = [0, 1].map(|side| self.iter().map(|(counts, values)| counts[side] * values).sum::<u64>());
        let terms = self.iter().map(|(counts, values)| {
            let share =
                |side: usize| (counts[side] as f64 + smoothing) / (rows[side] as f64 + smoothing * distinct as f64);
            values as f64 * term(share(0), share(1))
        });
        (!rows.contains(&0)).then(|| terms.sum::<f64>().max(0.0))
    }
}

fn surprise(p: f64, q: f64) -> f64 {
    if p > 0.0 { p * (p / q).ln() } else { 0.0 }
}
