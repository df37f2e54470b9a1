//! The symbol and printk tables.

use trace_format::format::{PrintkTable, SymbolTable};

fn name(symbols: &SymbolTable, address: u64) -> Option<&str> {
    symbols.lookup(address).map(|symbol| symbol.name)
}

#[test]
fn a_table_that_drops_its_text_has_the_same_symbols_and_text() {
    let text = "c0000300 T später\nbf000000 t init\t[module]\nc0000100 t $a\nc0000100 T work\n";
    let (dropped, kept) =
        (SymbolTable::reloadable(move || text.into()), SymbolTable::new(text.into()));
    let names = Vec::from_iter(dropped.iter().map(|symbol| (symbol.name, symbol.module)));
    assert_eq!(names, [("init", Some("module")), ("work", None), ("später", None)]);
    assert_eq!(dropped.text(), text.as_bytes());
    assert!(dropped.iter().eq(kept.iter()));
}

#[test]
fn mapping_symbols_and_aliases_do_not_hide_a_function() {
    let text = "c0000100 t $a\nc0000100 T work\nc0000100 T alias\nc0000110 t $d\nc0000120 t $t.1\nc0000200 T next\n";
    let symbols = SymbolTable::lazy(move || text.into());
    for address in [0xc000_0100, 0xc000_0114, 0xc000_01ff, 0xc000_0114] {
        assert_eq!(name(&symbols, address), Some("work"));
    }
    assert_eq!(symbols.lookup(0xc000_0100).unwrap().size, 0x100);
    assert_eq!(symbols.address_of("alias"), Some(0xc000_0100));
    assert_eq!(name(&symbols, 0xc000_00ff), None);
}

#[test]
fn an_address_between_modules_has_no_name() {
    let text = "ffffffffa0020000 t late\t[two]\nffffffff81000000 T _stext\nffffffff81000100 T _etext\n\
        ffffffffa0000000 t early\t[one]\n0000000000001000 A per_cpu";
    let symbols = SymbolTable::new(text.into());
    assert_eq!(symbols.lookup(0xffff_ffff_a000_0040).unwrap().module, Some("one"));
    assert_eq!(name(&symbols, 0xffff_ffff_a002_0040), Some("late"));
    for address in [0x1000, 0xffff_ffff_8100_0200, 0xffff_ffff_a001_0000, u64::MAX] {
        assert_eq!(name(&symbols, address), None, "{address:x}");
    }
}

#[test]
fn zeroed_addresses_name_nothing() {
    let symbols = SymbolTable::new("00000000 T a\n00000000 T b\n".into());
    assert!(symbols.addresses_hidden());
    assert_eq!((name(&symbols, 0), name(&symbols, 0xc000_0000)), (None, None));
    assert!(!SymbolTable::default().addresses_hidden());
}

#[test]
fn printk_strings_are_unescaped() {
    let table = PrintkTable::new(b"junk\n0xc010 : \"a: \\\"%d\\\"\\n\"\n".to_vec());
    assert_eq!(table.get(0xc010), Some(&b"a: \"%d\"\n"[..]));
    assert_eq!(table.get(0xc011), None);
}
