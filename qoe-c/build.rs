//! Names the shared library as it is installed, so that programs record that name.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libqoe.so.0");
}
