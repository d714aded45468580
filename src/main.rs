//! The `overhear` command.

fn main() -> std::process::ExitCode {
    // On a server without a desktop session, Mesa's layer for choosing a display's GPU prints errors that are none.
    if std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // SAFETY: no other thread has started yet.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    overhear::cli::main(std::env::args_os()).into()
}
