//! Typed values, raw text and probe notes.

use trace_format::format::{
    EventFormat, FieldMeaning, FieldNote, FormatError, PageHeader, ProbeNote, Value, WordSize,
};

use crate::sample::{ARM, S390X, Sample, X86_64, raw_text, text};

fn values(format: &EventFormat, data: &[u8]) -> Vec<String> {
    format.fields().iter().map(|field| format!("{}={}", field.name(), field.value(data))).collect()
}

#[test]
fn values_are_typed_by_their_declarations() {
    for abi in [X86_64, S390X] {
        let event = Sample::new(abi)
            .int("p", -1)
            .signed("s8 q", 1, -2)
            .bytes("char comm[4 + 1]", b"a b\0x");
        let event =
            event.declare("short pair[N]", 4, true).append_integer(2, 0xffff).append_integer(2, 2);
        let event = event
            .dynamic("__data_loc cpumask_t cpus", &abi.u64_bytes(0b1011))
            .bytes("struct id id", &[1, 2, 3]);
        let event = event.declare("char buf", 0, false).append(b"tail\0");
        let format = event.format(r#""""#);
        assert_eq!(
            values(&format, &event.data),
            ["p=-1", "q=-2", "comm=a b", "pair=[-1,2]", "cpus=0-1,3", "id=010203", "buf=tail"]
        );
        assert_eq!(format.pid(&event.data), Some(42));
    }
}

#[test]
fn a_short_record_has_no_values() {
    let event = Sample::new(X86_64).int("a", 1).dynamic("__data_loc char[] s", b"text\0");
    let format = event.format(r#""%d %s", REC->a, __get_str(s)"#);
    assert_eq!(format.fields()[1].value(&event.data[..18]), Value::Unavailable);
    assert_eq!(text(&format, &event.data[..11]), "<unavailable> <unavailable>");
}

#[test]
fn raw_text_keeps_signs_conversions_and_every_byte() {
    let event =
        Sample::new(X86_64).int("p", -1).signed("s8 q", 1, -2).word("void * f", 0xc010_0200);
    let event = event
        .word("unsigned long n", 255)
        .bytes("u8 ip[4]", &[0, 0, 0, 7])
        .bytes("char c[3]", b"hi\0");
    assert_eq!(
        event.print_raw(r#""%ps!", REC->f"#),
        " p=-1 q=-2 f=f n=0xff ip=ARRAY[00, 00, 00, 07] c=hi"
    );
}

#[test]
fn a_packed_32_bit_graph_exit_has_its_times_before_their_declared_place() {
    let head = Sample::new(ARM).named("ftrace", "funcgraph_exit", 1).word("unsigned long func", 1);
    let head = head.int("depth", 2).unsigned("unsigned int overrun", 4, 0);
    let aligned = head.clone().append(&[0; 4]).unsigned("u64 calltime", 8, 100).unsigned(
        "u64 rettime",
        8,
        250,
    );
    let packed = head.append_integer(8, 100).append_integer(8, 250);
    assert_eq!((packed.data.len(), aligned.data.len()), (36, 40));
    let format = aligned.format(r#""%llu %llu", REC->calltime, REC->rettime"#);
    for data in [&packed.data, &aligned.data] {
        assert_eq!(format.field("rettime").unwrap().u64(data), Some(250));
        assert_eq!(text(&format, data), "100 250");
    }
}

#[test]
fn probe_notes_give_floats_bools_and_enums_their_types() {
    let event = Sample::new(X86_64).word("unsigned long __probe_ip", 0x40).unsigned(
        "u32 f",
        4,
        0.1f32.to_bits().into(),
    );
    let event = event
        .unsigned("u64 d", 8, (-2.5f64).to_bits())
        .unsigned("u8 b", 1, 1)
        .unsigned("u32 e", 4, 0xffff_ffff)
        .int("n", 7);
    let mut format = event.format(r#""(%lx) f=0x%x d=0x%Lx b=0x%x e=0x%x n=%d", REC->__probe_ip, REC->f, REC->d, REC->b, REC->e, REC->n"#);
    let names = FieldMeaning::Enum(vec![(0, "IDLE".into()), (-1, "BROKEN".into())]);
    let mut note = ProbeNote::new("test", "sample");
    note.fields = vec![
        FieldNote::new("f", FieldMeaning::Float),
        FieldNote::new("d", FieldMeaning::Float),
        FieldNote::new("b", FieldMeaning::Bool),
        FieldNote::new("e", names.clone()),
        FieldNote::new("n", names),
        FieldNote::new("gone", FieldMeaning::Unavailable),
    ];
    format.set_probe_note(note);
    assert_eq!(
        text(&format, &event.data),
        "(40) f=0.1 d=-2.5 b=true e=BROKEN n=7 gone=<unavailable>"
    );
    assert_eq!(
        raw_text(&format, &event.data),
        " __probe_ip=40 f=0.1 d=-2.5 b=true e=BROKEN n=7 gone=<unavailable>"
    );
    assert_eq!(format.field("f").unwrap().value(&event.data), Value::Float(0.1));
}

#[test]
fn a_string_that_a_probe_could_not_read_is_not_an_empty_one() {
    let event = Sample::new(X86_64).word("unsigned long __probe_ip", 0x40);
    let event =
        event.dynamic("__data_loc char[] bad", b"").dynamic("__data_loc char[] empty", b"\0");
    let format = event.format(r#""bad=\"%s\" empty=\"%s\"", __get_str(bad), __get_str(empty)"#);
    assert_eq!(text(&format, &event.data), r#"bad="(fault)" empty="""#);
    assert_eq!(values(&format, &event.data)[1..], ["bad=<unavailable>", "empty="]);
}

#[test]
fn a_probes_array_of_strings_has_one_locator_each() {
    let event = Sample::new(X86_64).declare("__data_loc char[][2] argv", 8, true);
    let event =
        event.append_integer(4, 3 << 16 | 16).append_integer(4, 3 << 16 | 19).append(b"ls\0-l\0");
    assert_eq!(event.print(r#""{%s,%s}", __get_str(argv[0]), __get_str(argv[1])"#), "{ls,-l}");
    assert_eq!(values(&event.format(r#""""#), &event.data), ["argv=[ls,-l]"]);
}

#[test]
fn a_format_needs_a_name_and_an_id() {
    assert_eq!(EventFormat::parse("s", b"\xff\n", ARM).unwrap_err(), FormatError::MissingName);
    assert_eq!(
        EventFormat::parse("s", b"name: a\nID: 65536\n", ARM).unwrap_err(),
        FormatError::BadId { event: "a".into() }
    );
}

#[test]
fn the_page_header_gives_the_kernels_word_size() {
    let text = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\
        \tfield: local_t commit;\toffset:8;\tsize:4;\tsigned:1;\n\
        \tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n\
        \tfield: char data;\toffset:12;\tsize:4084;\tsigned:0;\n";
    let header = PageHeader::parse(text.as_bytes()).unwrap();
    assert_eq!(
        (header.word_size(), header.data_offset, header.page_size()),
        (WordSize::Bits32, 12, 4096)
    );
    assert_eq!(header, PageHeader::for_abi(ARM, 4096));
    assert!(PageHeader::parse(text.replace("size:4;", "size:3;").as_bytes()).is_err());
}

#[test]
fn a_signed_bit_field_gets_its_sign_back() {
    let event = Sample::new(X86_64).unsigned("u32 bits", 4, 0b11101);
    let mut format = event.format(r#""bits=%u", REC->bits"#);
    let mut note = ProbeNote::new("test", "sample");
    note.fields = vec![FieldNote::new("bits", FieldMeaning::SignedBits(5))];
    format.set_probe_note(note);
    assert_eq!(text(&format, &event.data), "bits=-3");
    assert_eq!(format.fields()[0].value(&event.data), Value::Signed(-3));
}

#[test]
fn a_guard_is_hidden_and_takes_values_away() {
    for (guard, expected) in [(0, " n=0xff f=1.5"), (1, " n=<unavailable> f=<unavailable>")] {
        let event = Sample::new(X86_64).unsigned("u32 n", 4, 255).unsigned("u8 no", 1, guard);
        let event = event.unsigned("u32 f", 4, 1.5f32.to_bits().into());
        let mut format = event.format(r#"" n=0x%x no=%u f=0x%x", REC->n, REC->no, REC->f"#);
        let mut note = ProbeNote::new("test", "sample");
        note.fields = ["n", "f"]
            .map(|name| FieldNote::new(name, FieldMeaning::UnavailableIf("no".into())))
            .into();
        note.fields.push(FieldNote::new("f", FieldMeaning::Float));
        format.set_probe_note(note);
        assert_eq!(text(&format, &event.data), expected);
        assert_eq!(raw_text(&format, &event.data), expected);
        assert_eq!(format.fields()[0].u64(&event.data), (guard == 0).then_some(255));
    }
}

#[test]
fn a_synthetic_event_has_wide_locators_and_a_counted_stack() {
    let event = Sample::new(X86_64).signed("__data_loc char[] d", 8, 3 << 16 | 24);
    let event = event.signed("__data_loc unsigned long[] st", 8, 16 << 16 | 27).append(b"sh\0");
    let event = event.append_integer(8, 1).append_integer(8, 0xc010_0204);
    let format = event.format(r#""d=%s, st=%s", __get_str(d), __get_stacktrace(st)"#);
    assert_eq!(text(&format, &event.data), "d=sh, st=STACK:\n=> f+0x4");
    assert_eq!(format.fields()[0].value(&event.data), Value::String(b"sh"));
    assert!(!format.fields()[1].is_signed());
}
