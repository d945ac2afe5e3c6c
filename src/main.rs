//! The `feedmill` command.

fn main() -> std::process::ExitCode {
    feedmill::cli::execute(std::env::args_os()).into()
}
