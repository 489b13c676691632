use std::io::{self, Write};
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match firegate::cli::run() {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen all that it wants, as `head` does.
        Err(error) if error.is::<firegate::cli::ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
