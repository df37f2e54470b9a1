//! Signatures as text that changes only when a caller would notice.

use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{FnArg, Generics, Path, Signature, Type};

/// Drops the modules from a path, since an item may move.
struct Unqualify;

impl VisitMut for Unqualify {
    fn visit_path_mut(&mut self, path: &mut Path) {
        let is_module = |name: String| name.starts_with(char::is_lowercase);
        let modules = path.segments.iter().take_while(|part| is_module(part.ident.to_string()));
        let count = modules.count().min(path.segments.len() - 1);
        path.segments = Punctuated::from_iter(path.segments.iter().skip(count).cloned());
        path.leading_colon = None;
        visit_mut::visit_path_mut(self, path);
    }
}

pub fn of_type(original: &Type) -> String {
    let mut copy = original.clone();
    Unqualify.visit_type_mut(&mut copy);
    text(copy)
}

pub fn of_path(original: &Path) -> String {
    let mut copy = original.clone();
    Unqualify.visit_path_mut(&mut copy);
    text(copy)
}

pub fn of_generics(original: &Generics) -> String {
    let mut copy = original.clone();
    Unqualify.visit_generics_mut(&mut copy);
    let bounds = &copy.where_clause;
    text(quote!(#copy #bounds))
}

/// Without its own name and those of its parameters.
pub fn of_function(original: &Signature) -> String {
    let parameter = |input: &FnArg| match input {
        FnArg::Receiver(receiver) => of_type(&receiver.ty).replace("Self", "self"),
        FnArg::Typed(typed) => of_type(&typed.ty),
    };
    let parameters = Vec::from_iter(original.inputs.iter().map(parameter)).join(", ");
    let result = match &original.output {
        syn::ReturnType::Default => String::new(),
        syn::ReturnType::Type(_, result) => format!(" -> {}", of_type(result)),
    };
    let Signature { asyncness, unsafety, generics, .. } = original;
    format!(
        "{}{}({parameters}){result}",
        text(quote!(#asyncness #unsafety fn)),
        of_generics(generics)
    )
}

/// Tokens, spaced about as rustfmt would, and without trailing commas.
pub fn text(tokens: impl ToTokens) -> String {
    let tight = [(" <", "<"), ("< ", "<"), (" >", ">"), ("& ", "&"), (" ,", ","), (" :", ":")];
    let commas = [(":: ", "::"), (",>", ">"), (", >", ">"), (",)", ")")];
    let spaced = tokens.to_token_stream().to_string();
    let text = tight.iter().chain(&commas).fold(spaced, |text, (from, to)| text.replace(from, to));
    text.trim_end_matches(',').to_owned()
}
