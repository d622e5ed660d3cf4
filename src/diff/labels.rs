//! Completes a code table with the labels that are too rare for the sample to have.

use datafusion::common::Result;
use hashbrown::HashMap;
use itertools::Itertools;

use super::lineage::{Lineage, Support};
use super::rule::{Codes, Fit, Rule};
use crate::planner::{ColumnRef, Planner, SampleRequest};

const MAX_ROWS: usize = 1 << 16;

pub(super) async fn complete(planner: &Planner, lineage: &mut Lineage, key: &[[ColumnRef; 2]]) -> Result<()> {
    let (Lineage { source, target, .. }, Some(fit @ Fit { rule: Rule::Codes(codes), .. })) = (&*lineage, lineage.fit())
    else {
        return Ok(());
    };
    let missing = source.sketch.sample().iter().map(|&(hash, _)| hash).filter(|&hash| !codes.knows(hash)).collect_vec();
    if missing.is_empty() {
        return Ok(());
    }
    let [old_key, new_key] = [0, 1].map(|side| key.iter().map(|pair| pair[side].clone()).collect_vec());
    let paths = |columns: &[ColumnRef]| columns.iter().map(|column| column.path.clone()).collect_vec();
    let request = |by: &[ColumnRef], wanted, key: &[ColumnRef], label: &ColumnRef| SampleRequest {
        wanted: Some(wanted),
        ..SampleRequest::new(paths(by), [paths(key), vec![label.path.clone()]].concat(), MAX_ROWS)
    };
    let old =
        planner.sample_one(&source.table, request(std::slice::from_ref(source), missing, &old_key, source)).await?;
    let rows: HashMap<u64, usize> = (0..old.len()).map(|row| (old.key_of(&old_key, row), row)).collect();
    let new = planner
        .sample_one(&target.table, request(&new_key, rows.keys().copied().sorted().collect(), &new_key, target))
        .await?;

    let pair = |row: usize| Some((&old.cells(source)[*rows.get(&new.key_of(&new_key, row))?], &new.cells(target)[row]));
    let mut codes = Codes::clone(codes);
    codes.learn(&(0..new.len()).filter_map(pair).collect_vec(), lineage.keeps_name());
    lineage.support = Support::Rows(Fit { agreement: fit.agreement, ..Fit::by_codes(codes) });
    Ok(())
}
