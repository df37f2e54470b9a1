//! Reads files that the system's compiler and binutils have just made.

use std::fs;
use std::process::Command;

use debug_info::cache::{BuildIdCache, Part};
use debug_info::go::GoTable;
use debug_info::{Binary, BuildId, DebugSearch, ElfFile, Error};
use tempfile::TempDir;

const SOURCE: &str = "volatile int sink;
static inline __attribute__((always_inline)) void inner(void) { sink = 1; }
__attribute__((noinline)) void outer(void) { inner(); }
int main(void) { outer(); return 0; }
";

fn build(script: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("p.c"), SOURCE).unwrap();
    let status = Command::new("sh").args(["-ec", script]).current_dir(&folder).status().unwrap();
    assert!(status.success(), "{script}");
    folder
}

fn open(folder: &TempDir, name: &str) -> Binary {
    Binary::open(folder.path().join(name), &DebugSearch::default()).unwrap()
}

fn assert_inlined_frames(binary: &Binary) {
    let address = binary.symbols().named("outer").next().unwrap().address;
    let frames = binary.symbolizer().unwrap().frames(address);
    let seen: Vec<_> =
        frames.iter().map(|frame| (frame.function.as_deref(), frame.line, frame.inlined)).collect();
    assert_eq!(seen, [(Some("inner"), Some(2), true), (Some("outer"), Some(3), false)]);
}

#[test]
fn inlined_frames_are_found_in_linked_compressed_and_relocatable_files() {
    let folder = build(
        "cc='gcc -g -O2 -fcf-protection=none p.c'
         $cc -o linked; $cc -gz -o compressed; $cc -c -ffunction-sections -o module",
    );
    for name in ["linked", "compressed", "module"] {
        assert_inlined_frames(&open(&folder, name));
    }
}

#[test]
fn inlined_frames_are_found_in_split_dwarf_or_its_file_is_named() {
    for version in [4, 5] {
        let folder = build(&format!(
            "gcc -gdwarf-{version} -gsplit-dwarf -O2 -fcf-protection=none -c p.c; gcc p.o -o p"
        ));
        assert_inlined_frames(&open(&folder, "p"));
        fs::remove_file(folder.path().join("p.dwo")).unwrap();
        let binary = open(&folder, "p");
        let symbolizer = binary.symbolizer().unwrap();
        symbolizer.frames(binary.symbols().named("outer").next().unwrap().address);
        assert!(symbolizer.missing_split_files()[0].ends_with("p.dwo"));
    }
}

#[test]
fn debug_link_is_followed_only_to_the_same_build() {
    for id in ["sha1", "none"] {
        let folder = build(&format!(
            "cc='gcc -g -fcf-protection=none -Wl,--build-id={id} p.c'
             $cc -O2 -o p; objcopy --only-keep-debug p p.dbg; objcopy -S --add-gnu-debuglink=p.dbg p
             mkdir other; cp p other; $cc -O0 -o other/p.dbg"
        ));
        assert_inlined_frames(&open(&folder, "p"));
        let mismatched = open(&folder, "other/p");
        assert!(!mismatched.debug_elf().has_dwarf());
        assert_eq!(mismatched.rejected_debug_files().len(), 1);
    }
}

#[test]
fn build_id_finds_the_debug_file_under_a_symfs() {
    let folder = build(
        "gcc -g -O2 -fcf-protection=none -Wl,--build-id=0xabcdef01 p.c -o p
         mkdir -p root/usr/lib/debug/.build-id/ab
         objcopy --only-keep-debug p root/usr/lib/debug/.build-id/ab/cdef01.debug; strip p",
    );
    let search = DebugSearch::new(Some(folder.path().join("root")));
    let binary = Binary::open(folder.path().join("p"), &search).unwrap();
    assert_inlined_frames(&binary);
    binary.elf().expect_build_id(&BuildId::new(&[0xab, 0xcd, 0xef, 1, 0, 0])).unwrap();
    assert!(matches!(
        binary.elf().expect_build_id(&BuildId::new(&[1])),
        Err(Error::OtherBuild { .. })
    ));
}

#[test]
fn thumb_is_told_from_arm() {
    let folder =
        build("for set in arm thumb; do arm-linux-gnueabihf-gcc -O2 -m$set p.c -o $set; done");
    for (name, thumb) in [("arm", false), ("thumb", true)] {
        let binary = open(&folder, name);
        let outer = binary.symbols().named("outer").next().unwrap();
        assert_eq!(binary.symbols().is_thumb(outer.address + 4), Some(thumb));
        // The function ends in a literal pool, which starts with a `$d` symbol.
        assert_eq!(
            binary.symbols().function_at(outer.address + outer.size - 1).unwrap().name,
            "outer"
        );
    }
}

#[test]
fn a_script_is_named_as_one() {
    let error = ElfFile::from_bytes("run", b"#!/bin/sh\n".to_vec()).unwrap_err();
    assert!(error.to_string().contains("script"), "{error}");
}

#[test]
fn an_inlined_lambda_is_named_with_its_scope() {
    let folder = tempfile::tempdir().unwrap();
    let source = "volatile int sink;
        namespace gears { namespace { struct Box { static void shift() { sink = 2; } }; }
        void run() { auto turn = [] { sink = 1; }; turn(); Box::shift(); } }
        int main() { gears::run(); }";
    std::fs::write(folder.path().join("p.cc"), source).unwrap();
    let mut compiler = std::process::Command::new("g++");
    assert!(
        compiler
            .args(["-g", "-O2", "-o", "p", "p.cc"])
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    let binary = Binary::open(folder.path().join("p"), &DebugSearch::default()).unwrap();
    let run = binary.symbols().named("_ZN5gears3runEv").next().unwrap();
    let symbolizer = binary.symbolizer().unwrap();
    let frames =
        (run.address..run.address + run.size).flat_map(|address| symbolizer.frames(address));
    let mut names: Vec<_> =
        frames.filter(|frame| frame.inlined).filter_map(|frame| frame.function).collect();
    names.dedup();
    assert_eq!(
        names,
        ["gears::run::{lambda}::operator()", "gears::(anonymous namespace)::Box::shift"]
    );
}

#[test]
fn a_stripped_go_program_has_the_functions_and_lines_of_its_unstripped_twin() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/programs/names/stripped.go");
    let folder = build(&format!("go build -o p {source}; objcopy -S p stripped"));
    let whole = open(&folder, "p");
    let table = GoTable::of(open(&folder, "stripped").elf()).unwrap();
    let dwarf = whole.symbolizer().unwrap();
    for name in ["main.leaf", "main.(*gear).turn", "runtime.mallocgc"] {
        let symbol = whole.symbols().named(name).next().unwrap();
        for address in symbol.address..symbol.address + symbol.size {
            let function = table.function_at(address).unwrap();
            assert_eq!((function.name, function.range.start), (name, symbol.address));
        }
        let function = table.function_at(symbol.address).unwrap();
        let (file, line) = function.line(symbol.address).unwrap();
        let frame = &dwarf.frames(symbol.address)[0];
        assert_eq!((Some(file), Some(line)), (frame.file.as_deref(), frame.line));
    }
    assert!(table.function_at(1).is_none() && table.function_at(u64::MAX).is_none());
}

#[test]
fn a_file_without_a_build_id_is_found_in_a_cache_by_its_contents() {
    let folder = build("cc='gcc -Wl,--build-id=none p.c'; $cc -O0 -o old; $cc -O2 -o new");
    let bytes = fs::read(folder.path().join("old")).unwrap();
    let id = BuildId::of_content(&*bytes).unwrap();
    let cache = BuildIdCache::new(folder.path().join(".debug"));
    cache.add("/../../app (deleted)", &id, Part::Code, &*bytes, 0o600).unwrap();
    assert!(folder.path().join(format!(".debug/app/{id}/elf")).is_file());
    let search = DebugSearch::new(Some(folder.path().to_owned()));
    assert_eq!(search.by_build_id(&id).unwrap().bytes(), bytes);
    assert!(matches!(open(&folder, "new").elf().expect_build_id(&id), Err(Error::Changed(_))));
}
