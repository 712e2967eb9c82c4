//! The `recordfs` program.

fn main() -> std::process::ExitCode {
    recordfs::main()
}
