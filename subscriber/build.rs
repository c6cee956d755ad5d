fn main() {
    // The runtime calls `dlclose` on this library at exit, while our thread and our handlers still need its code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
