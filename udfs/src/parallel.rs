//! Shares out the last step of an aggregate, which DataFusion runs on one thread.

use rayon::prelude::*;

/// Less work than this is done before another thread could be woken.
const MIN_ITEMS: usize = 1 << 12;

/// `work(0)` and `work(1)`, which together go through `items`.
pub(crate) fn on_both_sides<T: Send>(items: usize, work: impl Fn(usize) -> T + Sync) -> [T; 2] {
    if items < 16 * MIN_ITEMS { [work(0), work(1)] } else { rayon::join(|| work(0), || work(1)).into() }
}

/// `work` of each number below `items`, where each takes a microsecond or so.
pub(crate) fn map_range<T: Send>(items: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    if items < MIN_ITEMS { (0..items).map(work).collect() } else { (0..items).into_par_iter().map(&work).collect() }
}
