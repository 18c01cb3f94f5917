//! `#[derive(Args)]`: one struct gives a module's parsing, validation, masking and reference page.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Attribute, Data, DeriveInput, Error, Expr, ExprLit, Field, Lit, LitStr, Result, parse_macro_input};

/// Implements `Args` inside `callsheet-modules`. Doc comments become the reference page.
///
/// On a field, `#[arg(..)]` takes `name = ".."`, `alias = "a b"`, `default = ".."`, `choices = "a b"`, `required`,
/// `no_log`, `flatten` and, on an `Option`, `empty_is_unset`. A field's leading underscore is not part of the option's
/// name. On the struct it takes `exclusive = "a b"` and `one_of = "a b"`, each as often as needed.
#[proc_macro_derive(Args, attributes(arg))]
pub fn derive_args(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&parse_macro_input!(input as DeriveInput)).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let Data::Struct(data) = &input.data else { return Err(Error::new_spanned(input, "expected a struct")) };
    let (declarations, readers): (Vec<_>, Vec<_>) = data.fields.iter().map(field).collect::<Result<_>>()?;
    let rules = Settings::read(&input.attrs, &["exclusive", "one_of"])?;
    let (exclusive, one_of) = (rules.all("exclusive"), rules.all("one_of"));
    let (name, summary) = (&input.ident, documentation(&input.attrs));
    Ok(quote! {
        impl crate::args::Args for #name {
            const SUMMARY: &'static str = #summary;

            fn declare(schema: &mut crate::args::Schema) {
                #(#declarations)*
                #(schema.exclusive.push(#exclusive);)*
                #(schema.one_of.push(#one_of);)*
            }

            fn read(values: &mut crate::args::Values) -> crate::Result<Self> {
                Ok(Self { #(#readers),* })
            }
        }
    })
}

/// A field's entry in the schema, and its initialiser.
fn field(field: &Field) -> Result<(TokenStream, TokenStream)> {
    let Some(ident) = &field.ident else { return Err(Error::new_spanned(field, "expected a named field")) };
    let known = ["name", "alias", "default", "choices", "required", "no_log", "flatten", "empty_is_unset"];
    let (settings, ty) = (Settings::read(&field.attrs, &known)?, &field.ty);
    if settings.get("flatten").is_some() {
        return Ok((
            quote!(<#ty as crate::args::Args>::declare(schema);),
            quote!(#ident: crate::args::Args::read(values)?),
        ));
    }
    let own_name = ident.unraw().to_string();
    let name = settings.get("name").unwrap_or(own_name.trim_start_matches('_'));
    let doc = documentation(&field.attrs);
    if doc.is_empty() {
        return Err(Error::new_spanned(field, "an option needs a doc comment"));
    }
    let words = |key| settings.get(key).unwrap_or_default().split_whitespace();
    let (aliases, choices) = (words("alias"), words("choices"));
    let default = settings.get("default").map_or(quote!(None), |text| quote!(Some(#text)));
    let (required, no_log) = (settings.get("required").is_some(), settings.get("no_log").is_some());
    let declaration = quote! {
        schema.add::<#ty>(crate::OptionSpec {
            name: #name,
            aliases: &[#(#aliases),*],
            kind: <#ty as crate::args::Arg>::KIND,
            default: #default,
            choices: &[#(#choices),*],
            required: #required,
            no_log: #no_log,
            doc: #doc,
        });
    };
    let take = if settings.get("empty_is_unset").is_some() { quote!(take_unless_empty) } else { quote!(take) };
    Ok((declaration, quote!(#ident: values.#take(#name)?)))
}

struct Settings(Vec<(String, String)>);

impl Settings {
    fn read(attributes: &[Attribute], known: &[&str]) -> Result<Self> {
        let mut found = Vec::new();
        for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("arg")) {
            attribute.parse_nested_meta(|meta| {
                let key = known.iter().find(|key| meta.path.is_ident(key)).ok_or(meta.error("unknown setting"))?;
                let has_value = meta.input.peek(syn::Token![=]);
                let value = if has_value { meta.value()?.parse::<LitStr>()?.value() } else { String::new() };
                found.push((key.to_string(), value));
                Ok(())
            })?;
        }
        Ok(Self(found))
    }

    fn all(&self, key: &str) -> Vec<&str> {
        self.0.iter().filter(|(name, _)| name == key).map(|(_, value)| value.as_str()).collect()
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.all(key).pop()
    }
}

fn documentation(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value().trim().to_owned()),
        _ => None,
    };
    attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("doc"))
        .filter_map(line)
        .collect::<Vec<_>>()
        .join(" ")
}
