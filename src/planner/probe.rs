//! The aggregate that says which of some strings have a near twin in a column.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock, OnceLock};

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature, Volatility};
use itertools::Itertools;
use lakediff_udfs::parts::NearIndex;
use lakediff_udfs::value::{Text, for_each_count};
use serde::{Deserialize, Serialize};

use crate::wire;

/// Its result is the encoded positions of the strings that were found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Probe {
    strings: Arc<[Arc<str>]>,
    max_distance: usize,
    /// Built once in each process.
    #[serde(skip)]
    index: Arc<OnceLock<NearIndex<Arc<str>>>>,
}

impl Probe {
    pub const NAME: &str = "lakediff_probe";

    pub fn new(strings: Vec<Arc<str>>, max_distance: usize) -> Self {
        Self { strings: strings.into(), max_distance, index: Arc::default() }
    }
}

impl PartialEq for Probe {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.strings, &other.strings)
    }
}

impl Eq for Probe {}

impl Hash for Probe {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.strings.len().hash(state);
    }
}

impl AggregateUDFImpl for Probe {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn signature(&self) -> &Signature {
        static SIGNATURE: LazyLock<Signature> = LazyLock::new(|| Signature::any(1, Volatility::Immutable));
        &SIGNATURE
    }

    fn return_type(&self, _arg_types: &[DataType]) -> Result<DataType> {
        Ok(DataType::Binary)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format_state_name(args.name, "found"), DataType::Binary, true))])
    }

    fn accumulator(&self, _args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(ProbeAccumulator { probe: self.clone(), found: vec![false; self.strings.len()] }))
    }
}

#[derive(Debug)]
struct ProbeAccumulator {
    probe: Probe,
    found: Vec<bool>,
}

impl Accumulator for ProbeAccumulator {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let Probe { strings, max_distance, index } = &self.probe;
        let index = index.get_or_init(|| NearIndex::new(strings.to_vec(), *max_distance));
        for_each_count(&values[0], Text::Verbatim, |value, _| {
            index.mark_near(&String::from_utf8_lossy(&value.to_text()), &mut self.found)
        })
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for state in states[0].as_binary::<i32>().iter().flatten() {
            wire::decode::<Vec<usize>>(state)?.into_iter().for_each(|position| self.found[position] = true);
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::Binary(Some(wire::encode(&self.found.iter().positions(|&found| found).collect_vec())?)))
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.found.capacity()
    }
}
