//! Runs the worked SQL in `sql/`.

use std::fs;

use async_trait::async_trait;
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::SessionContext;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::support::{cells, session};

struct Session(SessionContext);

#[async_trait]
impl AsyncDB for Session {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        let frame = self.0.sql(sql).await?;
        let types = vec![DefaultColumnType::Any; frame.schema().fields().len()];
        Ok(DBOutput::Rows { types, rows: cells(&frame.collect().await?) })
    }

    async fn shutdown(&mut self) {}
}

#[tokio::test]
async fn worked_sql_gives_the_results_shown() {
    let scripts: Vec<_> = fs::read_dir("sql").unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!scripts.is_empty());
    for script in scripts {
        let mut runner = Runner::new(|| async { Ok(Session(session())) });
        if let Err(error) = runner.run_file_async(&script).await {
            panic!("{}", error.display(false));
        }
    }
}
