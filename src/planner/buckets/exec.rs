//! The operators that run a kernel.

use std::fmt::{self, Formatter};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{Distribution, EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::{RecordBatchReceiverStreamBuilder, RecordBatchStreamAdapter};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, InputDistributionRequirements, Partitioning,
    PlanProperties,
};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use tokio::sync::mpsc::Sender;

use super::AnyKernel;
use super::heap::{BITS, BUCKETS, Budget, Heap};
use crate::tasks::spawn;

/// Small buckets are reduced together, up to what suits the cache.
const GROUP_BYTES: usize = 1 << 20;

type Visit<'a> = &'a mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>;

fn properties(schema: SchemaRef, partitions: usize, emission: EmissionType) -> Arc<PlanProperties> {
    let partitioning = Partitioning::UnknownPartitioning(partitions);
    Arc::new(PlanProperties::new(EquivalenceProperties::new(schema), partitioning, emission, Boundedness::Bounded))
}

/// Applies [`Kernel::key`](super::Kernel::key) to one input.
#[derive(Debug)]
pub(crate) struct KeyExec {
    rows: Arc<dyn ExecutionPlan>,
    pub kernel: Arc<AnyKernel>,
    pub input: usize,
    properties: Arc<PlanProperties>,
}

impl KeyExec {
    pub fn try_new(rows: Arc<dyn ExecutionPlan>, kernel: Arc<AnyKernel>, input: usize) -> Result<Self> {
        let schema = kernel.key(input, &RecordBatch::new_empty(rows.schema()))?.schema();
        let properties = properties(schema, rows.output_partitioning().partition_count(), EmissionType::Incremental);
        Ok(Self { rows, kernel, input, properties })
    }
}

impl DisplayAs for KeyExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        write!(f, "KeyExec: input={}", self.input)
    }
}

impl ExecutionPlan for KeyExec {
    fn name(&self) -> &str {
        "KeyExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.rows]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(&self, _visit: Visit) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let [rows] = take_function_args(self.name(), children)?;
        Ok(Arc::new(Self::try_new(rows, Arc::clone(&self.kernel), self.input)?))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (kernel, input) = (Arc::clone(&self.kernel), self.input);
        let keyed = self.rows.execute(partition, context)?.map(move |rows| kernel.key(input, &rows?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), keyed)))
    }
}

/// Scatters its sides into buckets, and applies [`Kernel::reduce`](super::Kernel::reduce) to those.
///
/// In one process it has one partition, whose threads share the buckets. That saves a shuffle.
#[derive(Clone, Debug)]
pub(crate) struct BucketExec {
    sides: Vec<Arc<dyn ExecutionPlan>>,
    pub kernel: Arc<AnyKernel>,
    pub projection: Vec<usize>,
    is_shuffled: bool,
    properties: Arc<PlanProperties>,
}

/// The heaps of each side.
type Heaps = Vec<Vec<Heap>>;
type Output = Sender<Result<RecordBatch>>;

impl BucketExec {
    pub fn try_new(
        sides: Vec<Arc<dyn ExecutionPlan>>,
        kernel: Arc<AnyKernel>,
        projection: Vec<usize>,
        is_shuffled: bool,
    ) -> Result<Self> {
        let empty = sides.iter().map(|side| RecordBatch::new_empty(side.schema())).collect_vec();
        let schema = kernel.reduce(&empty)?.project(&projection)?.schema();
        let partitions = if is_shuffled { sides[0].output_partitioning().partition_count() } else { 1 };
        Ok(Self {
            sides,
            kernel,
            projection,
            is_shuffled,
            properties: properties(schema, partitions, EmissionType::Final),
        })
    }

    async fn run(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let threads = if self.is_shuffled { 1 } else { context.session_config().target_partitions() };
        let budget = Budget::new(Arc::clone(&context), threads.max(2));
        let inputs = self.sides.iter().enumerate().flat_map(|(side, plan)| {
            let all = 0..plan.output_partitioning().partition_count();
            if self.is_shuffled { partition..partition + 1 } else { all }.map(move |partition| (side, partition))
        });
        let inputs = Arc::new(Queue::new(inputs.collect()));
        let scatter = |_| spawn(Arc::clone(&self).scatter(Arc::clone(&inputs), budget.clone(), Arc::clone(&context)));
        let mut heaps: Heaps = self.sides.iter().map(|_| Vec::new()).collect();
        for own in try_join_all((0..threads).map(scatter)).await? {
            heaps.iter_mut().zip(own).for_each(|(side, heap)| side.push(heap));
        }

        let (groups, heaps) = (Arc::new(Queue::new(groups(&heaps, &budget))), Arc::new(heaps));
        let mut results = RecordBatchReceiverStreamBuilder::new(self.schema(), threads);
        for _ in 0..threads {
            let (exec, groups, heaps) = (Arc::clone(&self), Arc::clone(&groups), Arc::clone(&heaps));
            let (budget, output) = (budget.clone(), results.tx());
            results.spawn_blocking(move || {
                std::iter::from_fn(|| groups.next())
                    .try_for_each(|group| exec.reduce(&heaps, group, BITS, &budget, &output))
            });
        }
        Ok(results.build())
    }

    async fn scatter(
        self: Arc<Self>,
        inputs: Arc<Queue<(usize, usize)>>,
        budget: Budget,
        context: Arc<TaskContext>,
    ) -> Result<Vec<Heap>> {
        let mut heaps = self.sides.iter().map(|side| Heap::new(side.schema(), 0, budget.clone())).collect_vec();
        while let Some((side, partition)) = inputs.next() {
            let mut batches = self.sides[side].execute(partition, Arc::clone(&context))?;
            while let Some(rows) = batches.try_next().await? {
                heaps[side].push(rows)?;
            }
        }
        heaps.iter_mut().try_for_each(Heap::flush)?;
        Ok(heaps)
    }

    /// A bucket that is too large is scattered again, by the bits after the first `shift`.
    fn reduce(&self, heaps: &Heaps, group: Group, shift: u32, budget: &Budget, output: &Output) -> Result<()> {
        let pieces = |side: usize| heaps[side].iter().flat_map(|heap| heap.read(group.buckets.clone()));
        if output.is_closed() {
            return Ok(());
        }
        if group.bytes > budget.work && shift < u64::BITS {
            let scatter = |(side, plan): (usize, &Arc<dyn ExecutionPlan>)| {
                let mut heap = Heap::new(plan.schema(), shift, budget.clone());
                pieces(side).try_for_each(|rows| heap.push(rows?))?;
                heap.flush().map(|()| vec![heap])
            };
            let finer: Heaps = self.sides.iter().enumerate().map(scatter).try_collect()?;
            return groups(&finer, budget).into_iter().try_for_each(|part| {
                // What has not shrunk is mostly one key, and no bits will part that.
                let shift = if 2 * part.bytes > group.bytes { u64::BITS } else { shift + BITS };
                self.reduce(&finer, part, shift, budget, output)
            });
        }
        let whole = |(side, plan): (usize, &Arc<dyn ExecutionPlan>)| {
            Ok(concat_batches(&plan.schema(), &pieces(side).collect::<Result<Vec<_>>>()?)?)
        };
        let result = self.kernel.reduce(&self.sides.iter().enumerate().map(whole).collect::<Result<Vec<_>>>()?)?;
        if result.num_rows() > 0 {
            output.blocking_send(Ok(result.project(&self.projection)?)).ok();
        }
        Ok(())
    }
}

/// Neighbouring buckets that are reduced at once.
#[derive(Clone)]
struct Group {
    buckets: Range<usize>,
    bytes: usize,
}

fn groups(heaps: &Heaps, budget: &Budget) -> Vec<Group> {
    let bytes = |bucket: usize| heaps.iter().flatten().map(|heap| heap.sizes[bucket]).sum();
    let join = |a: Group, b: Group| match a.bytes + b.bytes {
        bytes if bytes <= GROUP_BYTES.min(budget.work) => Ok(Group { buckets: a.buckets.start..b.buckets.end, bytes }),
        _ => Err((a, b)),
    };
    let single = (0..BUCKETS).map(|bucket| Group { buckets: bucket..bucket + 1, bytes: bytes(bucket) });
    single.coalesce(join).filter(|group| group.bytes > 0).collect()
}

/// Work that several threads take from.
struct Queue<T> {
    items: Vec<T>,
    taken: AtomicUsize,
}

impl<T: Clone> Queue<T> {
    fn new(items: Vec<T>) -> Self {
        Self { items, taken: AtomicUsize::new(0) }
    }

    fn next(&self) -> Option<T> {
        self.items.get(self.taken.fetch_add(1, Ordering::Relaxed)).cloned()
    }
}

impl DisplayAs for BucketExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        write!(f, "BucketExec: shuffled={}", self.is_shuffled)
    }
}

impl ExecutionPlan for BucketExec {
    fn name(&self) -> &str {
        "BucketExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.sides.iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.sides.len()]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let by_hash = |side: &Arc<dyn ExecutionPlan>| {
            Distribution::KeyPartitioned(vec![Arc::new(Column::new(side.schema().field(0).name(), 0))])
        };
        match self.sides.as_slice() {
            sides if !self.is_shuffled => {
                InputDistributionRequirements::new(vec![Distribution::UnspecifiedDistribution; sides.len()])
            }
            [only] => InputDistributionRequirements::new(vec![by_hash(only)]),
            sides => InputDistributionRequirements::co_partitioned(sides.iter().map(by_hash).collect()),
        }
    }

    fn apply_expressions(&self, _visit: Visit) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, sides: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::try_new(sides, Arc::clone(&self.kernel), self.projection.clone(), self.is_shuffled)?))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let results = stream::once(Arc::new(self.clone()).run(partition, context)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), results)))
    }
}
