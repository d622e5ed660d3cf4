//! The table functions for stream windows.

use std::sync::Arc;

use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use futures::StreamExt;

use super::{Arguments, Staged, context_of, while_planning};
use crate::windows::{self, Inference, Probes, Replay, Settings, Span};

pub(super) fn replay(arguments: &Arguments, session: &dyn Session) -> Result<Arc<dyn TableProvider>> {
    let ([input], ctx) = (arguments.strings()?, context_of(session)?);
    let settings = Settings {
        engine: arguments.parsed(3)?,
        unit: arguments.parsed(4)?,
        tick: arguments.parsed(5)?,
        report: arguments.parsed(6)?,
        start: arguments.text(8)?,
        closed: arguments.parsed(9)?,
        flush: arguments.flag(10)?,
    };
    let [size, slide] = [1, 2].map(|index| arguments.required(index, arguments.parsed::<Span>(index)?));
    let replay = Replay { period: arguments.parsed(7)?, ..Replay::new(input, size?, slide?, settings) };
    let replay = while_planning(replay.open(&ctx))?;
    Ok(Staged::streaming(replay.schema(), replay, |replay, columns| async move {
        Ok(replay.reports().await?.map(move |reports| Ok(reports?.project(&columns)?)).boxed())
    }))
}

/// The lengths start at this argument.
fn inference(arguments: &Arguments, lengths: usize) -> Result<Inference> {
    let [input, output] = arguments.strings()?;
    let (size, slide, period) =
        (arguments.parsed(lengths)?, arguments.parsed(lengths + 1)?, arguments.parsed(lengths + 2)?);
    let (max_size, start) = (arguments.count(lengths + 3)?, arguments.text(lengths + 4)?);
    Ok(Inference { input, output, size, slide, period, start, max_size })
}

pub(super) fn infer(arguments: &Arguments, _: &dyn Session) -> Result<Arc<dyn TableProvider>> {
    Ok(Staged::provider(inference(arguments, 2)?, |ctx, inference| async move { inference.run(&ctx).await }))
}

pub(super) fn compare(arguments: &Arguments, _: &dyn Session) -> Result<Arc<dyn TableProvider>> {
    let [.., second] = arguments.strings::<3>()?;
    Ok(Staged::provider((inference(arguments, 3)?, second), |ctx, (first, second)| async move {
        windows::compare(&ctx, &first, &second).await
    }))
}

pub(super) fn probes(arguments: &Arguments, _: &dyn Session) -> Result<Arc<dyn TableProvider>> {
    let [size, slide] = [0, 1].map(|index| arguments.required(index, arguments.count(index)?));
    let lengths = [size?, slide?, arguments.count(2)?.unwrap_or(1)].map(|length| length as i64);
    Ok(Staged::provider(lengths, |_, [size, slide, period]| async move {
        Ok(Probes::search(size, slide, period, false)?.tuples)
    }))
}
