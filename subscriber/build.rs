fn main() {
    // The runtime closes us at exit, while our thread and our handlers still need the code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
