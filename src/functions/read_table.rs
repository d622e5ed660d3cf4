//! `read_table('path')` and `FROM 'path'`

use std::sync::{Arc, LazyLock};
use std::{io, thread};

use async_trait::async_trait;
use datafusion::catalog::{DynamicFileSchemaProvider, TableProvider, UrlTableFactory};
use datafusion::common::{Result, exec_datafusion_err, plan_datafusion_err};
use datafusion::prelude::SessionContext;
use datafusion_session::SessionStore;
use tokio::runtime::Runtime;

use super::context_of;
use crate::lake::Table;

pub(super) fn provider(ctx: &SessionContext, [path]: [String; 1]) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::clone(&while_planning(Table::open(ctx, &path))?.provider))
}

/// A schema may depend on the files, but DataFusion asks for it in a call that cannot await.
///
/// Blocking on the caller's runtime could deadlock it, so this runs on another. That one stays, as the
/// connections that it opens to a store are used again.
pub(super) fn while_planning<T: Send>(opening: impl Future<Output = Result<T>> + Send) -> Result<T> {
    static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(Runtime::new);
    let runtime = RUNTIME.as_ref().map_err(|cause| exec_datafusion_err!("cannot start threads: {cause}"))?;
    let opened = thread::scope(|scope| scope.spawn(|| runtime.block_on(opening)).join());
    opened.map_err(|_| exec_datafusion_err!("lakediff failed while opening a table"))?
}

/// Makes `FROM 'path'` read a file or a folder with lakediff's reader.
///
/// [`register`](crate::register) leaves this out, as it changes what a table name can mean.
pub fn with_file_tables(ctx: SessionContext) -> SessionContext {
    let (factory, names) = (Arc::new(FileTables::default()), ctx.copied_config().options().catalog.clone());
    factory.session.with_state(ctx.state_weak_ref());
    // DataFusion's wrapper for the whole catalog would make `DROP SCHEMA` fail.
    if let Some(catalog) = ctx.catalog(&names.default_catalog)
        && let Some(tables) = catalog.schema(&names.default_schema)
    {
        catalog.register_schema(&names.default_schema, Arc::new(DynamicFileSchemaProvider::new(tables, factory))).ok();
    }
    ctx
}

#[derive(Debug, Default)]
struct FileTables {
    session: SessionStore,
}

#[async_trait]
impl UrlTableFactory for FileTables {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        // A bare word is a table that does not exist yet, as in `CREATE TABLE`, or a slip.
        if !name.contains(['.', '/', '\\', '@']) {
            return Ok(None);
        }
        let session = self.session.get_session().upgrade();
        let ctx = context_of(&*session.ok_or_else(|| plan_datafusion_err!("the session has ended"))?.read())?;
        Ok(Some(Arc::clone(&Table::open(&ctx, name).await?.provider)))
    }
}
