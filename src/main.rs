fn main() -> std::process::ExitCode {
    probegate::main()
}
