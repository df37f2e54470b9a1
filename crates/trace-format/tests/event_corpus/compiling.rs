//! How many real print formats compile whole.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use trace_format::Trace;
use trace_format::format::{Abi, ByteOrder, EventFormat, WordSize};

#[derive(Default)]
struct Tally {
    formats: usize,
    with_unknown_names: usize,
    /// The number of formats for each reason.
    failures: BTreeMap<String, usize>,
}

impl Tally {
    fn add(&mut self, format: &EventFormat) {
        let declared = String::from_utf8_lossy(format.text()).matches("\tfield:").count();
        assert_eq!(
            format.common_fields().len() + format.fields().len(),
            declared,
            "{}",
            format.name()
        );
        self.formats += 1;
        match format.check_print_format() {
            Ok(()) => {
                self.with_unknown_names += usize::from(format.unknown_names().next().is_some())
            }
            Err(error) => *self.failures.entry(error.to_string()).or_default() += 1,
        }
    }

    fn require_99_percent(&self, what: &str) {
        let Self { formats, with_unknown_names, failures } = self;
        let whole = formats - failures.values().sum::<usize>();
        let share = 100.0 * whole as f64 / *formats as f64;
        // Past the harness, which hides the output of a test that passes.
        let _ = writeln!(
            std::io::stderr(),
            "{what}: {whole} of {formats} print formats compile whole ({share:.2} %); \
             {with_unknown_names} of them name a variable or constant that only the kernel knows; \
             the others: {failures:#?}"
        );
        assert!(share >= 99.0);
    }
}

fn folders(parent: &Path) -> impl Iterator<Item = std::path::PathBuf> + use<> {
    parent.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())
}

#[test]
fn the_formats_of_android_kernels_compile() {
    let Some(archives) = test_corpus::corpus_files(&["public/formats"], ".tar.zst") else { return };
    let (unpacked, mut tally) = (tempfile::tempdir().unwrap(), Tally::default());
    for archive in archives {
        let mut tar = Command::new("tar");
        let mut tar = tar
            .arg("-xC")
            .arg(unpacked.path())
            .stdin(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        zstd::stream::copy_decode(std::fs::File::open(archive).unwrap(), tar.stdin.take().unwrap())
            .unwrap();
        assert!(tar.wait().unwrap().success());
    }
    for kernel in folders(unpacked.path()) {
        let is_64_bit = kernel.to_string_lossy().contains("raven");
        let abi = Abi::new(
            ByteOrder::Little,
            if is_64_bit { WordSize::Bits64 } else { WordSize::Bits32 },
        );
        for system in folders(&kernel.join("events")) {
            let name = system.file_name().unwrap().to_string_lossy();
            for text in
                folders(&system).filter_map(|event| std::fs::read(event.join("format")).ok())
            {
                tally.add(&EventFormat::parse(&name, &text, abi).unwrap());
            }
        }
    }
    tally.require_99_percent("Android kernels");
}

#[test]
fn the_formats_in_traces_compile() {
    let guests = ["x86_64-all-events", "arm-events", "s390x-events", "ppc64le-graph"];
    let Some(recorded) = test_corpus::corpus("recorded") else { return };
    let guests = guests.map(|name| recorded.join(format!("{name}.dat"))).to_vec();
    let public = test_corpus::corpus_files(&["public/dat"], ".dat").unwrap();
    for (what, traces) in [("guest kernels", guests), ("public traces", public)] {
        let mut tally = Tally::default();
        for path in traces {
            Trace::open(path)
                .unwrap()
                .metadata()
                .formats()
                .iter()
                .for_each(|format| tally.add(format));
        }
        tally.require_99_percent(what);
    }
}
