//! Allocates heavily from the counting allocator, under a limit.

mod allocating;

#[global_allocator]
static ALLOCATOR: rt_core::Allocator = rt_core::Allocator::system();

fn main() {
    rt_core::Domain::builder("memory").limit(1 << 32).build();
    allocating::run();
}
