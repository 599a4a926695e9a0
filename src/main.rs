use std::process::ExitCode;

use mimalloc::sys::mi_option_purge_delay;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// mimalloc hands free memory back after a second. A scan wants it again at once, and then pays for each page anew.
fn keep_free_memory_longer() {
    const USUAL_MILLISECONDS: std::ffi::c_long = 1000;
    if mimalloc::option_get(mi_option_purge_delay) == USUAL_MILLISECONDS {
        mimalloc::option_set(mi_option_purge_delay, 10 * USUAL_MILLISECONDS);
    }
}

fn main() -> ExitCode {
    keep_free_memory_longer();
    tieout::cli::main()
}
