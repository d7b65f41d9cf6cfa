//! The code that the attribute writes. `api` is the path of `rt_progress::__private`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Error, Fields, Ident, Item, ItemFn, ItemStruct, LitStr, Result, ReturnType};
use syn::{Signature, Stmt, TraitItemFn, Type, parse_quote};

use crate::arguments::Arguments;

pub(crate) fn attribute(
    api: &TokenStream,
    arguments: TokenStream,
    item: TokenStream,
) -> TokenStream {
    expand(api, arguments, item.clone()).unwrap_or_else(|error| {
        // The item stays, so that its users do not fail too and bury the cause.
        let error = error.into_compile_error();
        quote!(#error #item)
    })
}

fn expand(api: &TokenStream, arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let arguments = Arguments::parse(arguments)?;
    if let Ok(TraitItemFn { default: None, semi_token, .. }) = syn::parse2(item.clone()) {
        let message = "this method has no body to count; put `#[progress]` on its implementations";
        return Err(Error::new_spanned(semi_token, message));
    }
    match syn::parse2(item)? {
        Item::Fn(item) => function(api, &arguments, item),
        Item::Struct(item) => tag(api, &arguments, &item),
        _ => Err(Error::new(
            Span::call_site(),
            "`#[progress]` belongs on a function, a method, or a unit struct for `Counted` fields",
        )),
    }
}

/// An expression of type `&'static Meter`.
fn meter(api: &TokenStream, arguments: &Arguments, item: &Ident) -> TokenStream {
    let own_name = || LitStr::new(&item.unraw().to_string(), item.span());
    let name = arguments.name.clone().unwrap_or_else(own_name);
    let relevance = arguments.relevance.iter();
    quote!(#api::meter!(#name #(, relevance = #relevance)*))
}

fn function(api: &TokenStream, arguments: &Arguments, mut item: ItemFn) -> Result<TokenStream> {
    check_signature(&item.sig)?;
    let meter = meter(api, arguments, &item.sig.ident);
    let units = arguments.units.as_ref().map_or_else(
        || quote!(1),
        |units| {
            let convert = quote_spanned!(units.span()=> Units::into_units(#units));
            quote!(#api::#convert)
        },
    );
    let [held, output] = ["held", "output"].map(|name| Ident::new(name, Span::mixed_site()));

    if item.sig.asyncness.is_some() {
        // A guard cannot tell completion from cancellation, so the body becomes an inner future.
        // The first `return` gives that future the type that `?` and coercions depend on.
        let body = &item.block.stmts;
        let output_type = nameable_output(&item.sig.output);
        item.block.stmts = parse_quote! {
            let #held: ::core::primitive::u64 = #units;
            let #output = async move {
                if false {
                    return #api::unreachable::<#output_type>();
                }
                #(#body)*
            }
            .await;
            #meter.add(#held);
            #output
        };
    } else {
        // Unlike a closure, a guard leaves borrows, drop order and `#[track_caller]` as they are.
        let guard: Stmt = parse_quote!(let #held = #api::Call::enter(#meter, #units););
        item.block.stmts.insert(0, guard);
    }
    Ok(item.into_token_stream())
}

fn check_signature(signature: &Signature) -> Result<()> {
    if let Some(constness) = signature.constness {
        let message = "a `const fn` cannot count progress; remove `const`, or count in its caller";
        return Err(Error::new_spanned(constness, message));
    }
    match &signature.output {
        ReturnType::Type(_, output) if matches!(**output, Type::Never(_)) => {
            let message = "a call counts when it returns, and this function never does; \
                           tick a `Meter` in its loop";
            Err(Error::new_spanned(output, message))
        }
        _ => Ok(()),
    }
}

/// The return type with `_` for each `impl Trait`, which a function's body cannot name.
fn nameable_output(output: &ReturnType) -> Type {
    struct Infer;
    impl VisitMut for Infer {
        fn visit_type_mut(&mut self, part: &mut Type) {
            match part {
                Type::ImplTrait(_) => *part = parse_quote!(_),
                _ => visit_mut::visit_type_mut(self, part),
            }
        }
    }

    let ReturnType::Type(_, output) = output else { return parse_quote!(()) };
    let mut output = (**output).clone();
    Infer.visit_type_mut(&mut output);
    output
}

fn tag(api: &TokenStream, arguments: &Arguments, item: &ItemStruct) -> Result<TokenStream> {
    if !matches!(item.fields, Fields::Unit) {
        let message = "to count writes to a field, give it the type `Counted<T, Tag>` \
                       and declare `#[progress] struct Tag;`";
        return Err(Error::new_spanned(&item.fields, message));
    }
    if let Some(units) = &arguments.units {
        return Err(Error::new_spanned(units, "a write is always one unit; use `relevance`"));
    }
    let name = &item.ident;
    let meter = meter(api, arguments, name);
    let (parameters, generics, bounds) = item.generics.split_for_impl();
    Ok(quote! {
        #item
        impl #parameters #api::Tag for #name #generics #bounds {
            #[inline]
            fn meter() -> &'static #api::Meter {
                #meter
            }
        }
    })
}
