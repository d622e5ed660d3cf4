//! Brings together the rows that have one key.

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::UInt64Type;

/// The rows in order of their group, and otherwise as they came.
pub(in crate::planner) struct Groups {
    pub rows: Vec<u32>,
    /// Where each group starts, and where the last ends.
    pub starts: Vec<u32>,
}

/// The values of a column of hashes.
pub(in crate::planner) fn words(rows: &RecordBatch, column: usize) -> &[u64] {
    rows.column(column).as_primitive::<UInt64Type>().values()
}

impl Groups {
    /// From the number of each row's group, which is below `count`.
    pub fn of_numbers(numbers: impl Iterator<Item = usize> + Clone, count: usize) -> Self {
        let mut starts = vec![0u32; count + 2];
        numbers.clone().for_each(|number| starts[number + 2] += 1);
        (2..starts.len()).for_each(|number| starts[number] += starts[number - 1]);
        let mut rows = vec![0; starts.pop().unwrap_or_default() as usize];
        for (row, number) in numbers.enumerate() {
            rows[starts[number + 1] as usize] = row as u32;
            starts[number + 1] += 1;
        }
        Self { rows, starts }
    }

    /// By a hash in two halves.
    pub fn of_hashes(low: &[u64], high: &[u64]) -> Self {
        let (numbers, count) = Self::number(low, high);
        Self::of_numbers(numbers.iter().map(|&number| number as usize), count)
    }

    /// The number of each row's group, in order of appearance, and how many there are.
    pub fn number(low: &[u64], high: &[u64]) -> (Vec<u32>, usize) {
        let mut slots = vec![u32::MAX; (4 * low.len()).next_power_of_two()];
        let (mut numbers, mut count, mask) = (vec![0; low.len()], 0, slots.len() - 1);
        for row in 0..low.len() {
            let mut slot = low[row] as usize & mask;
            numbers[row] = count;
            // An empty slot leads to the row itself, so that a new key and a known one take the same branches.
            let first = loop {
                let first = row.min(slots[slot] as usize);
                if low[first] == low[row] && high[first] == high[row] {
                    break first;
                }
                slot = (slot + 1) & mask;
            };
            slots[slot] = first as u32;
            numbers[row] = numbers[first];
            count += u32::from(first == row);
        }
        (numbers, count as usize)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut [u32]> {
        let mut rest = self.rows.as_mut_slice();
        self.starts.array_windows().filter_map(move |[start, end]| rest.split_off_mut(..(end - start) as usize))
    }
}
