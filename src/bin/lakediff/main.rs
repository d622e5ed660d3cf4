//! The `lakediff` command. Its code is in the library, from where the Python package installs it too.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    lakediff::cli::main(std::env::args_os()).into()
}
