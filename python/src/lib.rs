//! The native part of the Python package: it converts, calls the library, and converts back.

mod host_tables;
mod hosted;
mod rows;
mod session;
mod waiting;

use std::ffi::OsString;

use lakediff::TABLE_FUNCTIONS;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::hosted::{HostedTable, aggregate_functions, scalar_functions};
    #[pymodule_export]
    use super::rows::Rows;
    #[pymodule_export]
    use super::session::{Analysis, Answer, Session};
    #[pymodule_export]
    use super::{main, table_functions};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const DATAFUSION_VERSION: &str = datafusion::DATAFUSION_VERSION;
}

/// Each table function's name, parameters and documentation.
#[pyfunction]
fn table_functions() -> Vec<(&'static str, Vec<&'static str>, String)> {
    let describe = |function: &lakediff::TableFunction| {
        (function.name, function.parameters().collect(), format!("{}\n\n{}", function.syntax(), function.description))
    };
    TABLE_FUNCTIONS.iter().map(describe).collect()
}

#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| lakediff::cli::main(arguments))
}
