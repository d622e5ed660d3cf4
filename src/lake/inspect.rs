//! The stage that asks one question of each of many files.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BinaryArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::archive::{Id, Memo};
use super::file::{DataFile, Format};
use super::parquet::Footer;
use super::pinned::Pinned;
use super::provider::LakeTable;
use super::read::{Content, Reading};
use super::text::{self, Inspection, TextOptions};
use super::twins;
use crate::wire;

/// A smaller file is read again as quickly as its answer.
const KEPT_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Question {
    /// Its answer is [`Columns`].
    Columns(TextOptions),
    /// Its answer is a `u128`.
    Checksum,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Columns {
    Parquet(Footer),
    /// A type must hold for a whole column, so text is read to its end.
    Text(Inspection),
}

/// By the identity of the file. A failure is data too, so that the first bad file is reported and not the fastest.
pub(super) struct Answers<T>(HashMap<u128, Result<T, String>>);

impl<T> Answers<T> {
    pub fn of(&self, file: &DataFile) -> Result<&T> {
        match self.0.get(&file.identity) {
            Some(answer) => answer.as_ref().map_err(|cause| file.error(cause)),
            None => internal_err!("lakediff did not inspect {}", file.shown),
        }
    }
}

pub(super) async fn ask<T: Serialize + DeserializeOwned>(
    ctx: &SessionContext,
    files: impl Iterator<Item = &DataFile>,
    question: Question,
) -> Result<Answers<T>> {
    // Learning the types of text takes a pass over it.
    let memo = Memo::of(ctx).map(|memo| (memo, format!("{question:?}")));
    let (mut answers, mut open, mut to_keep) = (HashMap::new(), Vec::new(), HashMap::new());
    for file in files.unique_by(|file| file.identity).collect_vec() {
        if let Some((memo, question)) =
            memo.as_ref().filter(|_| file.format != Format::Parquet && file.size >= KEPT_BYTES)
        {
            let name = memo.about(Id(file.identity), question);
            if let Some(answer) = memo.recall(&name).await {
                answers.insert(file.identity, Ok(answer));
                continue;
            }
            to_keep.insert(file.identity, (memo, name));
        }
        open.push(file.clone());
    }
    let reading = Reading {
        schema: Arc::new(Schema::new(vec![Field::new("answer", DataType::Binary, false)])),
        partition_columns: Vec::new(),
        content: Content::Answers(question),
    };
    for batch in ctx.read_table(Arc::new(LakeTable::new(open, reading)))?.collect().await? {
        for row in batch.column(0).as_binary::<i32>().iter().flatten() {
            let (identity, answer): (u128, Result<T, String>) = wire::decode(row)?;
            if let (Some((memo, name)), Ok(answer)) = (to_keep.get(&identity), &answer) {
                memo.keep(name, answer).await?;
            }
            answers.insert(identity, answer);
        }
    }
    Ok(Answers(answers))
}

impl Question {
    pub async fn answer(self, file: Arc<Pinned>, context: Arc<TaskContext>) -> Result<RecordBatch> {
        let identity = file.file.identity;
        let row = match self {
            Self::Checksum => wire::encode(&(identity, twins::checksum(file).await))?,
            Self::Columns(_) if file.file.format == Format::Parquet => {
                wire::encode(&(identity, Footer::read(&file, &context).await.map(Columns::Parquet)))?
            }
            Self::Columns(options) => {
                wire::encode(&(identity, text::inspect(file, options, context).await.map(Columns::Text)))?
            }
        };
        Ok(RecordBatch::try_from_iter([("answer", Arc::new(BinaryArray::from_iter_values([row])) as _)])?)
    }
}
