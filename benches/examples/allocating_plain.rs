//! Allocates heavily from the system's allocator.

mod allocating;

fn main() {
    allocating::run();
}
