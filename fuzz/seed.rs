//! Writes each target's first inputs to `corpus/`, from the traces named on the command line.

use std::collections::HashSet;
use std::error::Error;
use std::fs;
use std::io::Read;

use trace_format::format::ByteOrder;
use trace_format::page::PageBuilder;
use trace_format::synthetic::TraceBuilder;
use trace_format::write::{BufferSpec, Head, Piece};
use trace_format::{Compression, Encoding, Event, FileOption, FileVersion, Lost, Trace};

// The coverage hooks that every crate here is built with.
extern crate libfuzzer_sys;

fn save(target: &str, bytes: &[u8]) {
    let folder = format!("corpus/{target}");
    fs::create_dir_all(&folder).expect("a writable folder");
    let number = fs::read_dir(&folder).expect("a readable folder").count();
    fs::write(format!("{folder}/seed-{number}"), bytes).expect("a writable folder");
}

/// Files of a few kilobytes, so that most changes hit their structure.
fn save_small_files(big_endian: bool, long_size: u8) {
    let mut trace = TraceBuilder::for_target(big_endian, long_size);
    (trace.description.page_size, trace.buffer().page_size) = (256, 256);
    trace.description.header_page.truncate(110);
    trace.description.extras.filters.push("none".into());
    trace.description.options = vec![
        FileOption::Date("0x10".into()),
        FileOption::CpuStat("CPU: 1\nread events: 20\n".into()),
        FileOption::Other { id: 12, data: vec![0; 16] },
    ];
    let tick = trace.task(7, "task").event_type("test", "tick", &["u32 n"], r#""%u", REC->n"#);
    for n in 0..40 {
        trace.event(n % 2, u64::from(n) * 1000, 7, tick, &[n.into()]);
    }
    trace.instance("other").buffer().page_size = 512;
    trace.lost(1, Lost::Counted(3)).event(1, 1 << 40, 7, tick, &[0.into()]);
    save("container", &trace.bytes(Encoding { version: FileVersion::V6, ..Encoding::default() }));
    trace.latency_text("# tracer: irqsoff\n");
    for compression in [Compression::None, Compression::Zlib, Compression::Zstd] {
        save("container", &trace.bytes(Encoding { compression, ..Encoding::default() }));
    }
    let head =
        Head::new(&trace.description, vec![BufferSpec::new("", "", 256)], Encoding::default());
    save("container", &Piece::Head(head.expect("a sound head")).encode());
}

fn save_event(event: Event<'_>) {
    let Some(format) = event.format() else { return };
    let (metadata, abi) = (event.metadata(), event.metadata().abi());
    let machine = u8::from(abi.byte_order == ByteOrder::Big) | u8::from(abi.word_bytes() == 4) << 1;
    let system = ["ftrace", "syscalls"].iter().position(|name| *name == format.system());
    let field = format.fields().first().map_or("CPU", |field| field.name());
    let filter = format!("{} : {field} != 3 && (COMM =~ \"c.*\" || common_pid & 1)", format.name());
    let address = event.field("fmt").and_then(|value| value.as_u64()).unwrap_or(0);
    let text = metadata.printk().get(address).unwrap_or(b"%d %s %pS %*.*llx");
    let printk = format!("{address:#x} : \"{}\"\n", text.escape_ascii());
    let symbols = b"c0008000 T _stext\nffffffff81000000 t one\t[module]\n";
    let parts = [format.text(), filter.as_bytes(), printk.as_bytes(), symbols, event.data()];
    let target = machine | system.map_or(0, |index| (index as u8 + 1) << 2);
    save("formats", &[&[target], &parts.join(&1)[..]].concat());

    if event.data().len() < 200 {
        let mut page = PageBuilder::new(metadata.page_layout(), 512);
        page.lost(Lost::Counted(1));
        [0, 1 << 30].into_iter().for_each(|time| page.push(time, event.data()));
        save("pages", &[&[machine], &page.finish()[..]].concat());
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    save_small_files(false, 8);
    save_small_files(true, 4);
    for path in std::env::args_os().skip(1) {
        let trace = Trace::open(path)?;
        let (mut records, mut seen) = (trace.records(), HashSet::new());
        while let Some(event) = records.next_event() {
            if seen.insert(event.id()) {
                save_event(event);
            }
        }
        if let Some(text) = trace.latency_text() {
            let mut start = Vec::new();
            text.take(4096).read_to_end(&mut start)?;
            save("latency_text", &start);
        }
    }
    Ok(())
}
