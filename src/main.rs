fn main() -> std::process::ExitCode {
    tau::cli::main()
}
