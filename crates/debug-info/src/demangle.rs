//! Source names for C++ and Rust symbols.

use std::borrow::Cow;

use cpp_demangle::DemangleOptions;

/// The source name of a symbol: C++ without parameters, Rust without the hash.
///
/// A name that is not mangled comes back as it is.
pub fn demangle(name: &str) -> Cow<'_, str> {
    demangle_as(name, &DemangleOptions::new().no_params().no_return_type())
}

/// Like [`demangle`], with the parameter types that tell C++ overloads apart.
pub fn demangle_with_parameters(name: &str) -> Cow<'_, str> {
    demangle_as(name, &DemangleOptions::new().no_return_type())
}

fn demangle_as<'a>(name: &'a str, options: &DemangleOptions) -> Cow<'a, str> {
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return Cow::Borrowed(name);
    }
    if is_rust(name)
        && let Ok(rust) = rustc_demangle::try_demangle(name)
    {
        return Cow::Owned(format!("{rust:#}"));
    }
    cpp_demangle::Symbol::new(name.as_bytes())
        .ok()
        .and_then(|symbol| symbol.demangle_with_options(options).ok())
        .map_or(Cow::Borrowed(name), Cow::Owned)
}

/// Rust's older scheme is valid C++ mangling too; only its closing hash gives it away.
fn is_rust(name: &str) -> bool {
    name.starts_with("_R")
        || name.match_indices("17h").any(|(at, _)| name.as_bytes().get(at + 19) == Some(&b'E'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_cxxfilt_and_rustc() {
        assert_eq!(demangle("_ZN2ns1fEi"), "ns::f");
        assert_eq!(demangle_with_parameters("_ZN2ns1fEd"), "ns::f(double)");
        assert_eq!(demangle("_ZN5drive4Gear5shift17h0123456789abcdefE"), "drive::Gear::shift");
        assert_eq!(demangle("_RNvCs1234_5drive4main"), "drive::main");
        assert_eq!(demangle("_Zed"), "_Zed");
        assert_eq!(demangle("main"), "main");
    }
}
