//! What stands between the attribute's parentheses.

use proc_macro2::TokenStream;
use syn::meta::ParseNestedMeta;
use syn::parse::{Parse, Parser};
use syn::{Error, Expr, Lit, LitStr, Result, Token, UnOp};

#[derive(Default)]
pub(crate) struct Arguments {
    pub(crate) name: Option<LitStr>,
    pub(crate) relevance: Option<Expr>,
    pub(crate) units: Option<Expr>,
}

impl Arguments {
    pub(crate) fn parse(tokens: TokenStream) -> Result<Self> {
        let mut found = Self::default();
        let parser = syn::meta::parser(|key| {
            if key.path.is_ident("name") {
                check_name(read(&key, &mut found.name, "name = \"relax\"")?)
            } else if key.path.is_ident("relevance") {
                check_relevance(read(&key, &mut found.relevance, "relevance = 0.5")?)
            } else if key.path.is_ident("units") {
                check_sign(read(&key, &mut found.units, "units = rows.len()")?, "units")
            } else {
                Err(key.error("unknown argument; expected `name`, `relevance` or `units`"))
            }
        });
        parser.parse2(tokens)?;
        Ok(found)
    }
}

fn read<'a, T: Parse>(
    key: &ParseNestedMeta,
    value: &'a mut Option<T>,
    example: &str,
) -> Result<&'a T> {
    if value.is_some() {
        return Err(key.error("this argument is given twice; remove one"));
    }
    if !key.input.peek(Token![=]) {
        return Err(key.error(format!("this argument needs a value, as in `{example}`")));
    }
    Ok(value.insert(key.value()?.parse()?))
}

fn check_name(name: &LitStr) -> Result<()> {
    let text = name.value();
    if text.is_empty() || text.contains(char::is_control) {
        return Err(Error::new(name.span(), "a name cannot be empty or hold control characters"));
    }
    Ok(())
}

/// Checks a literal. `Meter::with_relevance` checks other constants when they are evaluated.
fn check_relevance(relevance: &Expr) -> Result<()> {
    match relevance {
        Expr::Lit(literal) if !matches!(literal.lit, Lit::Int(_) | Lit::Float(_)) => {
            Err(Error::new_spanned(literal, "relevance is a number, as in `relevance = 0.5`"))
        }
        _ => check_sign(relevance, "relevance"),
    }
}

fn check_sign(value: &Expr, key: &str) -> Result<()> {
    match value {
        Expr::Unary(unary) if matches!((&unary.op, &*unary.expr), (UnOp::Neg(_), Expr::Lit(_))) => {
            Err(Error::new_spanned(value, format!("{key} cannot be negative; use zero or more")))
        }
        _ => Ok(()),
    }
}
