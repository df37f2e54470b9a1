//! Every Rust item of a release is still there, under the same path and with the same signature.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::punctuated::Punctuated;
use syn::{Attribute, Fields, ImplItem, Item, ItemImpl, ItemTrait, Token, TraitItem, Type};

use crate::modules::{ItemPath, Modules, declared, is_public, is_shown};
use crate::signature::{of_function, of_generics, of_path, of_type, text};

struct Listing<'a> {
    modules: &'a Modules,
    impls: BTreeMap<ItemPath, Vec<&'a ItemImpl>>,
    lines: BTreeSet<String>,
}

/// One line for each thing that the libraries in `folder` promise.
fn public_items(folder: &Path) -> BTreeSet<String> {
    let modules = Modules::of_crates(folder);
    let mut listing = Listing { modules: &modules, impls: BTreeMap::new(), lines: BTreeSet::new() };
    for (module, items) in &modules.items {
        for item in items {
            if let Item::Impl(block) = item
                && let Some(owner) = named_type(&block.self_ty).filter(|_| is_shown(&block.attrs))
            {
                listing.impls.entry(modules.resolve(module, &owner)).or_default().push(block);
            }
        }
    }
    for root in modules.items.keys().filter(|path| path.len() == 1) {
        listing.module(&root[0], root);
    }
    listing.lines
}

fn named_type(owner: &Type) -> Option<Vec<String>> {
    match owner {
        Type::Path(named) => {
            Some(named.path.segments.iter().map(|part| part.ident.to_string()).collect())
        }
        Type::Reference(reference) => named_type(&reference.elem),
        _ => None,
    }
}

impl Listing<'_> {
    fn add(&mut self, path: &str, promise: impl AsRef<str>) {
        self.lines.insert(format!("{path}: {}", promise.as_ref()));
    }

    fn module(&mut self, path: &str, module: &[String]) {
        for (name, place) in self.modules.exports(module) {
            let path = format!("{path}::{name}");
            let (own_name, home) = place.split_last().unwrap();
            let Some(items) = self.modules.items.get(home) else {
                self.add(&path, place.join("::"));
                continue;
            };
            let is_it = |item: &&Item| declared(item).is_some_and(|it| it.1 && it.0 == own_name);
            for item in items.iter().filter(is_it) {
                self.item(&path, &place, item);
            }
            for block in self.impls.get(&place).cloned().unwrap_or_default() {
                self.implementation(&path, block);
            }
        }
    }

    fn item(&mut self, path: &str, place: &[String], item: &Item) {
        match item {
            Item::Mod(_) => self.module(path, place),
            Item::Const(item) => self.add(path, format!("const {}", of_type(&item.ty))),
            Item::Static(item) => self.add(path, format!("static {}", of_type(&item.ty))),
            Item::Fn(item) => self.function(path, &item.sig),
            Item::Type(item) => {
                self.add(
                    path,
                    format!("type{} = {}", of_generics(&item.generics), of_type(&item.ty)),
                );
            }
            Item::Struct(item) => {
                self.add(path, format!("struct{}", of_generics(&item.generics)));
                self.derives(path, &item.attrs);
                self.fields(path, &item.attrs, &item.fields, |it| is_public(&it.vis, &it.attrs));
            }
            Item::Enum(item) => {
                self.add(path, format!("enum{}", of_generics(&item.generics)));
                self.derives(path, &item.attrs);
                if is_exhaustive(&item.attrs) {
                    let names = item.variants.iter().map(|variant| variant.ident.to_string());
                    self.add(path, format!("is only {}", Vec::from_iter(names).join(", ")));
                }
                for variant in item.variants.iter().filter(|variant| is_shown(&variant.attrs)) {
                    let path = format!("{path}::{}", variant.ident);
                    self.add(&path, "variant");
                    self.fields(&path, &variant.attrs, &variant.fields, |_| true);
                }
            }
            Item::Trait(item) => self.trait_definition(path, item),
            _ => {}
        }
    }

    fn function(&mut self, path: &str, signature: &syn::Signature) {
        self.add(path, of_function(signature));
        if signature.constness.is_some() {
            self.add(path, "is const");
        }
    }

    fn derives(&mut self, path: &str, attributes: &[Attribute]) {
        for derive in attributes.iter().filter(|attribute| attribute.path().is_ident("derive")) {
            let traits =
                derive.parse_args_with(Punctuated::<syn::Path, Token![,]>::parse_terminated);
            traits
                .unwrap()
                .iter()
                .for_each(|name| self.add(path, format!("impl {}", of_path(name))));
        }
    }

    fn fields(
        &mut self,
        path: &str,
        attributes: &[Attribute],
        fields: &Fields,
        is_visible: fn(&syn::Field) -> bool,
    ) {
        let names = Vec::from_iter(fields.members().map(text));
        for (name, field) in names.iter().zip(fields).filter(|(_, field)| is_visible(field)) {
            self.add(&format!("{path}.{name}"), of_type(&field.ty));
        }
        // A caller can build or match such a value whole, so a new field breaks it.
        if is_exhaustive(attributes) && fields.iter().all(is_visible) {
            let names = Vec::from_iter(BTreeSet::from_iter(names)).join(", ");
            self.add(path, format!("has only {{{names}}}"));
        }
    }

    fn trait_definition(&mut self, path: &str, item: &ItemTrait) {
        let mut required = BTreeSet::new();
        for member in &item.items {
            let (name, promise, has_default) = match member {
                TraitItem::Fn(it) => (&it.sig.ident, of_function(&it.sig), it.default.is_some()),
                TraitItem::Const(it) => (&it.ident, of_type(&it.ty), it.default.is_some()),
                TraitItem::Type(it) => (&it.ident, format!("type {}", text(&it.bounds)), false),
                _ => continue,
            };
            self.add(&format!("{path}::{name}"), promise.trim_end());
            required.extend((!has_default).then(|| name.to_string()));
        }
        let needs = item.supertraits.iter().map(text).chain(required);
        let needs = Vec::from_iter(needs).join(", ");
        self.add(path, format!("trait{} that needs only {{{needs}}}", of_generics(&item.generics)));
    }

    fn implementation(&mut self, path: &str, block: &ItemImpl) {
        if let Some((_, name, _)) = &block.trait_ {
            self.add(path, format!("impl {}", of_path(name)));
        }
        for member in &block.items {
            match member {
                ImplItem::Fn(it) if is_public(&it.vis, &it.attrs) => {
                    self.function(&format!("{path}::{}", it.sig.ident), &it.sig);
                }
                ImplItem::Const(it) if is_public(&it.vis, &it.attrs) => {
                    self.add(
                        &format!("{path}::{}", it.ident),
                        format!("const {}", of_type(&it.ty)),
                    );
                }
                ImplItem::Type(it) => {
                    self.add(&format!("{path}::{}", it.ident), format!("type {}", of_type(&it.ty)));
                }
                _ => {}
            }
        }
    }
}

fn is_exhaustive(attributes: &[Attribute]) -> bool {
    !attributes.iter().any(|attribute| attribute.path().is_ident("non_exhaustive"))
}

#[test]
fn released_rust_items_are_kept() {
    let present = public_items(&test_corpus::repository().join("crates"));
    test_corpus::assert_kept("rust-items.txt", present);
}

#[test]
fn a_move_keeps_the_promises_and_a_break_does_not() {
    let listed = |upper: &str, lower: &str| {
        let folder = tempfile::tempdir().unwrap();
        for (name, source) in [("upper", upper), ("lower", lower)] {
            std::fs::create_dir_all(folder.path().join(name).join("src")).unwrap();
            std::fs::write(folder.path().join(name).join("src/lib.rs"), source).unwrap();
        }
        public_items(folder.path())
    };
    let source = "pub struct P { pub x: u8 } pub enum E { A } impl P { pub fn f(&self, a: u8) {} }";
    let released = listed(source, "");
    let moved = format!("mod inner {{ {source} }} pub use inner::*;");
    assert!(released.is_subset(&listed("pub use lower::{E, P};", &moved)));
    assert!(released.is_subset(&listed(&source.replace("a: u8", "renamed: u8"), "")));
    for (from, to) in [
        ("x: u8", "x: u8, y: u8"),
        ("{ A }", "{ A, B }"),
        ("{ A }", "{ A(u8) }"),
        ("a: u8", "a: u16"),
        ("&self", "&mut self"),
        ("pub fn", "#[doc(hidden)] pub fn"),
        ("pub enum", "#[non_exhaustive] pub enum"),
    ] {
        assert!(!released.is_subset(&listed(&source.replace(from, to), "")), "{to}");
    }
}
