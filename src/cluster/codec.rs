//! Carries lakediff's scans and internal functions between the nodes of a cluster.

use std::sync::Arc;

use ballista_core::serde::{BallistaLogicalExtensionCodec, BallistaPhysicalExtensionCodec};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::{DataFusionError, Result, TableReference, not_impl_err};
use datafusion::datasource::file_format::FileFormatFactory;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, Expr, Extension, LogicalPlan, ScalarUDF};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use datafusion_proto::bytes::{
    logical_plan_from_bytes_with_extension_codec, logical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use datafusion_proto::logical_plan::from_proto::parse_expr;
use datafusion_proto::logical_plan::to_proto::serialize_expr;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf::LogicalExprNode;
use lakediff_udfs::sketch::{brief_sketch_udaf, gram_sketch_udaf};
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::lake::{LakeTable, ReadExec, Reading};
use crate::planner::{Among, AnyItem, AnyKernel, BucketExec, Bucketed, KeyExec, LeafValues, Probe, Sampler, ValueKey};
use crate::wire;

/// Starts an encoded [`Operator`]. No Protobuf message, and so none of Ballista's, starts with zero.
const OPERATOR: &[u8] = b"\0lakediff";

#[derive(Serialize, Deserialize)]
enum Provider<L> {
    Lake(L),
    /// With the encoded plans of each side.
    Bucketed(Arc<AnyKernel>, Vec<Vec<Vec<u8>>>),
}

#[derive(Serialize, Deserialize)]
enum Operator {
    /// A scan's predicate is only a hint, and stays behind: no stage has one.
    Read {
        reading: Arc<Reading>,
        projection: Vec<usize>,
    },
    Key {
        kernel: Arc<AnyKernel>,
        input: usize,
    },
    Bucket {
        kernel: Arc<AnyKernel>,
        projection: Vec<usize>,
    },
}

/// Leaves to Ballista's own codecs whatever is not lakediff's.
#[derive(Debug, Default)]
pub(super) struct Codec {
    logical: BallistaLogicalExtensionCodec,
    physical: BallistaPhysicalExtensionCodec,
}

fn append(value: &impl Serialize, buffer: &mut Vec<u8>) -> Result<()> {
    buffer.extend(wire::encode(value)?);
    Ok(())
}

fn encode_expr(expr: &Expr) -> Result<Vec<u8>> {
    Ok(serialize_expr(expr, &Codec::default())?.encode_to_vec())
}

fn decode_expr(bytes: &[u8]) -> Result<Expr> {
    let encoded = LogicalExprNode::decode(bytes).map_err(|error| DataFusionError::External(error.into()))?;
    Ok(parse_expr(&encoded, &SessionContext::new().task_ctx(), &Codec::default())?)
}

/// The two traits have the same four methods for functions. One that leaves the buffer empty
/// travels by name.
macro_rules! function_methods {
    () => {
        fn try_encode_udf(&self, function: &ScalarUDF, buffer: &mut Vec<u8>) -> Result<()> {
            function.inner().downcast_ref::<LeafValues>().map_or(Ok(()), |leaf| append(leaf, buffer))?;
            function.inner().downcast_ref::<Among>().map_or(Ok(()), |among| append(among, buffer))?;
            if let Some(AnyItem { predicate, .. }) = function.inner().downcast_ref() {
                buffer.extend(encode_expr(predicate)?);
            }
            function.inner().downcast_ref::<ValueKey>().map_or(Ok(()), |key| append(key, buffer))
        }

        fn try_decode_udf(&self, name: &str, buffer: &[u8]) -> Result<Arc<ScalarUDF>> {
            match name {
                LeafValues::NAME => Ok(Arc::new(wire::decode::<LeafValues>(buffer)?.into())),
                ValueKey::NAME => Ok(Arc::new(wire::decode::<ValueKey>(buffer)?.into())),
                Among::NAME => Ok(Arc::new(wire::decode::<Among>(buffer)?.into())),
                AnyItem::NAME => Ok(Arc::new(AnyItem::new(decode_expr(buffer)?).into())),
                _ => not_impl_err!("this node has no function {name}"),
            }
        }

        fn try_encode_udaf(&self, function: &AggregateUDF, buffer: &mut Vec<u8>) -> Result<()> {
            function.inner().downcast_ref::<Sampler>().map_or(Ok(()), |sampler| append(sampler, buffer))?;
            function.inner().downcast_ref::<Probe>().map_or(Ok(()), |probe| append(probe, buffer))
        }

        fn try_decode_udaf(&self, name: &str, buffer: &[u8]) -> Result<Arc<AggregateUDF>> {
            match name {
                Sampler::NAME => Ok(Arc::new(wire::decode::<Sampler>(buffer)?.into())),
                Probe::NAME => Ok(Arc::new(wire::decode::<Probe>(buffer)?.into())),
                _ => match [brief_sketch_udaf(), gram_sketch_udaf()].into_iter().find(|known| known.name() == name) {
                    Some(function) => Ok(function),
                    None => not_impl_err!("this node has no function {name}"),
                },
            }
        }
    };
}

impl LogicalExtensionCodec for Codec {
    function_methods!();

    fn try_encode_table_provider(
        &self,
        name: &TableReference,
        provider: Arc<dyn TableProvider>,
        buffer: &mut Vec<u8>,
    ) -> Result<()> {
        if let Some(Bucketed { kernel, sides, .. }) = provider.downcast_ref() {
            let encode = |plan| logical_plan_to_bytes_with_extension_codec(plan, self).map(Vec::from);
            let sides = sides.iter().map(|plans| plans.iter().map(encode).collect()).collect::<Result<_>>()?;
            return append(&Provider::<()>::Bucketed(Arc::clone(kernel), sides), buffer);
        }
        match provider.downcast_ref::<LakeTable>() {
            Some(table) => append(&Provider::Lake(table), buffer),
            None => not_impl_err!("the table {name} cannot be sent to a cluster"),
        }
    }

    fn try_decode_table_provider(
        &self,
        buffer: &[u8],
        _name: &TableReference,
        _schema: SchemaRef,
        ctx: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        Ok(match wire::decode::<Provider<LakeTable>>(buffer)? {
            Provider::Lake(table) => Arc::new(table),
            Provider::Bucketed(kernel, sides) => {
                let decode = |plan: &Vec<u8>| logical_plan_from_bytes_with_extension_codec(plan, ctx, self);
                let sides = sides.iter().map(|plans| plans.iter().map(decode).collect()).collect::<Result<_>>()?;
                Arc::new(Bucketed::try_new(kernel, sides, true)?)
            }
        })
    }

    fn try_encode(&self, node: &Extension, buffer: &mut Vec<u8>) -> Result<()> {
        self.logical.try_encode(node, buffer)
    }

    fn try_decode(&self, buffer: &[u8], inputs: &[LogicalPlan], ctx: &TaskContext) -> Result<Extension> {
        self.logical.try_decode(buffer, inputs, ctx)
    }

    fn try_encode_file_format(&self, buffer: &mut Vec<u8>, format: Arc<dyn FileFormatFactory>) -> Result<()> {
        self.logical.try_encode_file_format(buffer, format)
    }

    fn try_decode_file_format(&self, buffer: &[u8], ctx: &TaskContext) -> Result<Arc<dyn FileFormatFactory>> {
        self.logical.try_decode_file_format(buffer, ctx)
    }
}

impl PhysicalExtensionCodec for Codec {
    function_methods!();

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        buffer: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let operator = if let Some(ReadExec { reading, projection, .. }) = node.downcast_ref() {
            Operator::Read { reading: Arc::clone(reading), projection: projection.clone() }
        } else if let Some(KeyExec { kernel, input, .. }) = node.downcast_ref() {
            Operator::Key { kernel: Arc::clone(kernel), input: *input }
        } else if let Some(BucketExec { kernel, projection, .. }) = node.downcast_ref() {
            Operator::Bucket { kernel: Arc::clone(kernel), projection: projection.clone() }
        } else {
            return self.physical.try_encode(node, buffer, converter);
        };
        buffer.extend(OPERATOR);
        append(&operator, buffer)
    }

    fn try_decode(
        &self,
        buffer: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        ctx: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (Some(encoded), Some(first)) = (buffer.strip_prefix(OPERATOR), inputs.first().cloned()) else {
            return self.physical.try_decode(buffer, inputs, ctx, converter);
        };
        Ok(match wire::decode(encoded)? {
            Operator::Read { reading, projection } => Arc::new(ReadExec::try_new(first, reading, projection, None)?),
            Operator::Key { kernel, input } => Arc::new(KeyExec::try_new(first, kernel, input)?),
            Operator::Bucket { kernel, projection } => {
                Arc::new(BucketExec::try_new(inputs.to_vec(), kernel, projection, true)?)
            }
        })
    }
}
