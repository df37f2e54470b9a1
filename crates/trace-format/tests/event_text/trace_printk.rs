//! Each way in which kernels have packed a `trace_printk`'s arguments. The bytes are laid out as
//! `vbin_printf` in lib/vsprintf.c does it.

use trace_format::FileOption;
use trace_format::synthetic::TraceBuilder;

const FUNCTION: u64 = 0xffff_ffff_8100_0000;
const FORMAT: u64 = 0xffff_ffff_8200_0000;

/// The text of one `trace_printk` in a trace of a 64-bit kernel, which may name its release.
fn printed(release: Option<&str>, big_endian: bool, format: &str, arguments: &[&[u8]]) -> String {
    let mut trace = TraceBuilder::for_target(big_endian, 8);
    let uname = release.map(|release| FileOption::Uname(format!("Linux board {release} any")));
    trace.description.options.extend(uname);
    trace.description.printk_formats = format!("{FORMAT:#x} : \"{format}\"\n").into_bytes();
    let fields = ["unsigned long ip", "unsigned long fmt", "u32 buf[]"];
    let id = trace.event_type("ftrace", "bprint", &fields, r#""%ps: %s", REC->ip, REC->fmt"#);
    trace.symbol(FUNCTION, "f").symbol(FUNCTION + 0x100, "g");
    trace.event(0, 1, 7, id, &[FUNCTION.into(), FORMAT.into(), arguments.concat()[..].into()]);

    let (trace, mut text) = (trace.open(), Vec::new());
    let mut records = trace.records();
    let event = records.next_event().unwrap();
    event.format().unwrap().print(event.data(), event.metadata().tables(), &mut text);
    String::from_utf8(text).unwrap().strip_prefix("f: ").unwrap().to_owned()
}

#[test]
fn small_integers_are_packed_before_6_14_and_whole_ints_since() {
    let format = "sport=%hu dport=%hu ttl=%hhu len=%d";
    let packed: &[&[u8]] = &[&[0xd2, 0x04], &[80, 0], &[64, 0, 0, 0], &1500i32.to_le_bytes()];
    let whole = [1234, 80, 64, 1500].map(i32::to_le_bytes).concat();
    for release in [None, Some("3.10.49"), Some("6.12.1")] {
        assert_eq!(printed(release, false, format, packed), "sport=1234 dport=80 ttl=64 len=1500");
    }
    for release in [None, Some("6.14.0-rc1"), Some("7.1.2")] {
        assert_eq!(
            printed(release, false, format, &[&whole]),
            "sport=1234 dport=80 ttl=64 len=1500"
        );
    }
    // The record's size outweighs the release, as it must for a kernel with a backport.
    let backported = printed(Some("6.12.0"), false, "%hhd %hhd %hhd", &[&whole[4..]]);
    assert_eq!(backported, "80 64 -36");
}

#[test]
fn the_release_decides_where_both_packings_have_one_size() {
    assert_eq!(printed(Some("6.13.9"), true, "%hd", &[&[0, 5, 0, 9]]), "5");
    assert_eq!(printed(Some("6.14.0"), true, "%hd", &[&[0, 5, 0, 9]]), "9");
    // A character stays one byte.
    assert_eq!(printed(Some("6.14.0"), false, "%c%c%hd", &[b"ok\0\0", &[0xff; 4]]), "ok-1");
}

#[test]
fn every_pointer_that_the_kernel_formats_at_once_is_its_text() {
    let extensions =
        "B Bb R r h b bl M m I4 i6 ISpc E Ub V NF 4cc a ad d d2 D tR C g Gp OF fw A ks us";
    for extension in extensions.split(' ') {
        for text in ["x", "g+0x1c/0x80", "größe.txt", ""] {
            let mut stored = format!("{text}\0").into_bytes();
            stored.resize(stored.len().next_multiple_of(4), 0xaa);
            let arguments: &[&[u8]] = &[&stored, &7i32.to_le_bytes()];
            for release in [None, Some("4.19.0"), Some("6.14.0")] {
                let format = format!("%p{extension}|%d");
                assert_eq!(
                    printed(release, false, &format, arguments),
                    format!("{text}|7"),
                    "{format}"
                );
            }
        }
    }
}

#[test]
fn the_other_pointers_are_stored_as_they_are() {
    let pointers = [FUNCTION + 8; 5].into_iter().chain([-12i64 as u64]).flat_map(u64::to_le_bytes);
    assert_eq!(
        printed(Some("6.12.0"), false, "%ps %pS %p %px %pK %pe", &[&Vec::from_iter(pointers)]),
        "f f+0x8 0xffffffff81000008 0xffffffff81000008 0xffffffff81000008 -ENOMEM"
    );
}

#[test]
fn before_4_16_only_the_pointer_was_stored() {
    let address = 0xffff_8800_4142_4344u64.to_le_bytes();
    let arguments: &[&[u8]] = &[&address, &(FUNCTION + 0x100).to_le_bytes(), &7i32.to_le_bytes()];
    assert_eq!(
        printed(Some("4.9.0"), false, "%pI4 %pB %d", arguments),
        "<unavailable:%pI4=0xffff880041424344> f+0x100 7"
    );
}

#[test]
fn nothing_is_stored_after_a_conversion_that_the_kernel_lacks() {
    let arguments: &[&[u8]] = &[&1i32.to_le_bytes(), &[0xaa; 4]];
    assert_eq!(printed(None, false, "%d%% %f %d", arguments), "1% %f <unavailable>");
    assert_eq!(printed(None, false, "%d %jd", arguments), "1 <unavailable>");
}

#[test]
fn a_bare_dot_is_no_precision() {
    assert_eq!(printed(None, false, "%.s|%.2s", &[b"abc\0abc\0"]), "abc|ab");
}
