//! The distribution of the Kolmogorov-Smirnov statistic.
//!
//! Each range of the arguments uses the method that SciPy uses there, or an exact one.

use std::f64::consts::PI;

use super::Gap;

const MAX_EXACT: u64 = 10_000;

pub(super) fn two_sample(gap: &Gap) -> Option<f64> {
    let (statistic, [m, n]) = (gap.statistic()?, gap.totals);
    let chance = match gap.widest {
        0 => 1.0,
        _ if m.max(n) <= MAX_EXACT => escape_chance(m as usize, n as usize, gap.widest as usize),
        _ => one_sample((m as f64 * n as f64 / (m + n) as f64).round_ties_even(), statistic),
    };
    Some(chance.clamp(0.0, 1.0))
}

/// The share of the lattice paths from (0, 0) to (m, n) that reach |i·n − j·m| ≥ `width`.
///
/// Following the paths that have left the band, not those inside, keeps tiny shares precise.
fn escape_chance(m: usize, n: usize, width: usize) -> f64 {
    let mut escaped = vec![1.0; n + 1];
    let mut previous_start = 0;
    for i in 0..=m {
        let start = (i * n).checked_sub(width).map_or(0, |below| below / m + 1).min(n + 1);
        let end = (i * n + width).div_ceil(m).min(n + 1);
        escaped[previous_start..start].fill(1.0);
        let mut left = 1.0;
        for (j, chance) in escaped.iter_mut().enumerate().take(end).skip(start) {
            let share = 1.0 / (i + j).max(1) as f64;
            left = i as f64 * share * *chance + j as f64 * share * left;
            // Subnormal numbers would slow each step a hundredfold.
            left = if left < f64::MIN_POSITIVE { 0.0 } else { left };
            *chance = left;
        }
        previous_start = start;
    }
    escaped[n]
}

/// The chance that `n` values stray by `x` or more from their own distribution.
fn one_sample(n: f64, x: f64) -> f64 {
    let spread = n * x * x;
    if x >= 1.0 || spread >= 370.0 {
        0.0
    } else if n * x <= 0.5 {
        1.0
    } else if x >= 0.5 || spread > if n <= 140.0 { 4.0 } else { 2.2 } {
        // So wide a gap hardly ever opens to both sides.
        2.0 * one_sided(n, x)
    } else if n <= 140.0 || (n <= MAX_EXACT as f64 && n * x.powf(1.5) <= 1.4) {
        1.0 - durbin(n as usize, x)
    } else {
        1.0 - pelz_good(n, x)
    }
}

/// The sum of Birnbaum and Tingey, or its limit for a huge sample.
fn one_sided(n: f64, x: f64) -> f64 {
    if n > 1e6 {
        return (-(6.0 * n * x + 1.0).powi(2) / (18.0 * n)).exp();
    }
    let ln_factorial = |k: f64| libm::lgamma(k + 1.0);
    let (ln_all, steps) = (ln_factorial(n), (0..n as u64).map(|j| j as f64));
    let terms = steps.map(|j| (j, x + j / n)).take_while(|&(_, reach)| reach < 1.0).map(|(j, reach)| {
        (ln_all - ln_factorial(j) - ln_factorial(n - j) + (n - j) * (-reach).ln_1p() + (j - 1.0) * reach.ln()).exp()
    });
    x * terms.sum::<f64>()
}

/// The chance of staying within `x`: the middle of the `n`th power of Durbin's matrix, times n!/nⁿ.
fn durbin(n: usize, x: f64) -> f64 {
    let k = (n as f64 * x).ceil() as usize;
    let (size, h) = (2 * k - 1, k as f64 - n as f64 * x);
    let entry = |row: usize, column: usize| {
        let steps = (row + 1 - column) as i32;
        let (is_first, is_last) = (f64::from(column == 0), f64::from(row == size - 1));
        let corner = is_first * is_last * (2.0 * h - 1.0).max(0.0).powi(steps);
        (1.0 - (is_first + is_last) * h.powi(steps) + corner) / libm::tgamma(f64::from(steps) + 1.0)
    };
    let matrix: Vec<Vec<f64>> =
        (0..size).map(|row| (0..size.min(row + 2)).map(|column| entry(row, column)).collect()).collect();

    let (mut vector, mut ln_scale) = (vec![0.0; size], 0.0);
    vector[k - 1] = 1.0;
    for step in 1..=n {
        let product = matrix.iter().map(|row| row.iter().zip(&vector).map(|(a, b)| a * b).sum::<f64>());
        vector = product.collect();
        let largest = vector.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        vector.iter_mut().for_each(|entry| *entry /= largest);
        ln_scale += (largest * step as f64 / n as f64).ln();
    }
    vector[k - 1] * ln_scale.exp()
}

/// The chance of staying within `x`, by the series of Pelz and Good in powers of 1/√n.
fn pelz_good(n: f64, x: f64) -> f64 {
    let (z, v) = (n.sqrt() * x, n * x * x);
    // Sums a polynomial in w = (π·k)² under a Gaussian weight, for k = `first`, `first` + 1, …
    let theta = |first: f64, coefficients: &[f64]| {
        let squares = (0..16).map(|k| (PI * (first + f64::from(k))).powi(2));
        squares.map(|w| coefficients.iter().rfold(0.0, |sum, c| sum * w + c) * (-w / (2.0 * v)).exp()).sum::<f64>()
    };
    let second = [6.0 * v.powi(3) + 2.0 * v * v, 2.0 * v * v - 5.0 * v, 1.0 - 2.0 * v];
    let third = [
        -30.0 * v.powi(3) - 90.0 * v.powi(4),
        135.0 * v * v - 96.0 * v.powi(3),
        212.0 * v * v - 60.0 * v,
        5.0 - 30.0 * v,
    ];
    let terms = [
        theta(0.5, &[1.0]) / z,
        theta(0.5, &[-v, 1.0]) / (6.0 * v * v),
        theta(0.5, &second) / (72.0 * z.powi(7)) - theta(1.0, &[0.0, 1.0]) / (36.0 * z.powi(3)),
        theta(0.5, &third) / (6480.0 * v.powi(5)) + theta(1.0, &[0.0, 3.0 * v, -1.0]) / (216.0 * v.powi(3)),
    ];
    (2.0 * PI).sqrt() * terms.iter().rfold(0.0, |sum, term| sum / n.sqrt() + term)
}
