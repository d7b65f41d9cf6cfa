//! The `progress` attribute. Use it through `rt-progress` or `qoe`.

mod arguments;
mod expand;

use proc_macro::TokenStream;
use quote::quote;

macro_rules! documented {
    ($entry_point:item) => {
        /// Counts the completed calls of a function or method as progress.
        ///
        /// | argument | meaning | default |
        /// |---|---|---|
        /// | `name = "relax"` | the meter's name in reports and checkpoints | the function's name |
        /// | `relevance = 0.5` | the work that one unit stands for: a constant, zero or more | 1 |
        /// | `units = rows.len()` | the units of this call: an integer, evaluated on entry | 1 |
        ///
        /// A call counts when it returns, also early or through `?`. It does not count when it
        /// panics, or when the future of an `async fn` is dropped unfinished. Negative `units`
        /// count as none.
        ///
        /// On a unit struct, the attribute declares a meter for `Counted` fields.
        ///
        /// Anything else is a compile error, as are a `const fn` and a function that returns `!`.
        $entry_point
    };
}

documented! {
    #[proc_macro_attribute]
    pub fn progress(arguments: TokenStream, item: TokenStream) -> TokenStream {
        expand::attribute(&quote!(::rt_progress::__private), arguments.into(), item.into()).into()
    }
}

documented! {
    #[proc_macro_attribute]
    pub fn qoe_progress(arguments: TokenStream, item: TokenStream) -> TokenStream {
        expand::attribute(&quote!(::qoe::progress::__private), arguments.into(), item.into()).into()
    }
}
