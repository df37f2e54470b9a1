//! The tables that all threads share. Each is an object of columns, with their `length`.

use std::rc::Rc;

use serde::{Serialize, Serializer};
use trace_perf::{TRUNCATED, UNKNOWN};

use super::Category;
use crate::formats::stacks::{Interner, Level, Object, Place, Stacks};

/// `ResourceType.Library`.
const LIBRARY: u8 = 1;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Library<'a> {
    arch: &'static str,
    name: &'a str,
    path: &'a str,
    debug_name: &'a str,
    debug_path: &'a str,
    breakpad_id: String,
    code_id: Option<String>,
}

impl<'a> Library<'a> {
    pub fn of(object: &'a Object) -> Self {
        // Breakpad reads the first 16 bytes as a little-endian GUID, and adds an age of 0.
        const GUID_ORDER: [usize; 16] = [3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15];
        let digits = GUID_ORDER.map(|at| format!("{:02X}", object.build_id.get(at).unwrap_or(&0)));
        let (name, path) = (object.name(), &*object.path);
        Self {
            arch: "",
            name,
            path,
            debug_name: name,
            debug_path: path,
            breakpad_id: digits.concat() + "0",
            code_id: Some(object.build_id_text()).filter(|id| !id.is_empty()),
        }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Shared {
    stack_table: StackTable,
    frame_table: FrameTable,
    func_table: FuncTable,
    resource_table: ResourceTable,
    native_symbols: NativeSymbols,
    sources: Sources,
    #[serde(serialize_with = "in_order")]
    string_array: Interner<Rc<str>>,
}

fn in_order<S: Serializer>(strings: &Interner<Rc<str>>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(strings.values.iter().map(|text| &**text))
}

#[derive(Default, Serialize)]
struct StackTable {
    frame: Vec<usize>,
    prefix: Vec<Option<usize>>,
    length: usize,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct FrameTable {
    address: Vec<i32>,
    inline_depth: Vec<usize>,
    category: Vec<u8>,
    subcategory: Vec<u8>,
    func: Vec<usize>,
    native_symbol: Vec<()>,
    #[serde(rename = "innerWindowID")]
    inner_window_id: Vec<()>,
    line: Vec<Option<u32>>,
    column: Vec<()>,
    length: usize,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct FuncTable {
    name: Vec<usize>,
    #[serde(rename = "isJS")]
    is_js: Vec<bool>,
    #[serde(rename = "relevantForJS")]
    relevant_for_js: Vec<bool>,
    resource: Vec<i64>,
    source: Vec<Option<usize>>,
    line_number: Vec<()>,
    column_number: Vec<()>,
    length: usize,
}

#[derive(Default, Serialize)]
struct ResourceTable {
    lib: Vec<usize>,
    name: Vec<usize>,
    host: Vec<()>,
    #[serde(rename = "type")]
    kind: Vec<u8>,
    length: usize,
}

/// It stays empty: it serves the assembly view, which needs a symbol server.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct NativeSymbols {
    lib_index: [u8; 0],
    address: [u8; 0],
    name: [u8; 0],
    function_size: [u8; 0],
    length: usize,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Sources {
    id: Vec<()>,
    filename: Vec<usize>,
    start_line: Vec<u8>,
    start_column: Vec<u8>,
    #[serde(rename = "sourceMapURL")]
    source_map_url: Vec<()>,
    length: usize,
}

impl Shared {
    /// Also gives each stack's index here, where an inlined function has a frame of its own.
    pub fn of(stacks: &Stacks) -> (Self, Vec<usize>) {
        let mut shared = Self::default();
        let objects = &stacks.objects.values;
        shared.resource_table = ResourceTable {
            lib: (0..objects.len()).collect(),
            name: objects.iter().map(|object| shared.string(object.name())).collect(),
            host: vec![(); objects.len()],
            kind: vec![LIBRARY; objects.len()],
            length: objects.len(),
        };
        let (mut functions, mut files) = (Interner::default(), Interner::default());
        let frames = Vec::from_iter(stacks.places.iter().map(|place| {
            let first = shared.frame_table.length;
            shared.add_frames(place, objects, &mut functions, &mut files);
            first..shared.frame_table.length
        }));
        let count = files.values.len();
        shared.sources = Sources {
            id: vec![(); count],
            filename: files.values,
            start_line: vec![1; count],
            start_column: vec![1; count],
            source_map_url: vec![(); count],
            length: count,
        };
        let mut indices = Vec::new();
        for &(caller, place) in &stacks.tree.values {
            let (table, mut prefix) = (&mut shared.stack_table, caller.map(|at| indices[at]));
            for frame in frames[place].clone() {
                table.frame.push(frame);
                table.prefix.push(prefix.replace(table.length));
                table.length += 1;
            }
            indices.push(table.length - 1);
        }
        (shared, indices)
    }

    pub fn string(&mut self, text: &str) -> usize {
        self.string_array.index_of(text.into())
    }

    fn add_frames(
        &mut self,
        place: &Place,
        objects: &[Object],
        functions: &mut Interner<(usize, Option<usize>)>,
        files: &mut Interner<usize>,
    ) {
        let object = place.object.map(|object| &objects[object]);
        // Code without a name goes by its object's.
        let unnamed = place.levels.is_empty().then(|| {
            let name = object.map_or(UNKNOWN, Object::name).trim_matches(['[', ']']);
            Level { function: format!("[{name}]").into(), ..Level::default() }
        });
        for (depth, level) in place.levels.iter().chain(&unnamed).enumerate() {
            let name = self.string(&level.function);
            let source = level.file.as_ref().map(|file| files.index_of(self.string(file)));
            let function = functions.index_of((name, place.object));
            if function == self.func_table.length {
                self.func_table.add(name, place.object);
            }
            // A function has one file. A line of another would be shown in the wrong one.
            let own_source = &mut self.func_table.source[function];
            *own_source = own_source.or(source);
            let category = match object {
                Some(object) if object.is_kernel => Category::Kernel,
                _ if [TRUNCATED, UNKNOWN].contains(&&*level.function) => Category::Other,
                _ => Category::User,
            };
            let table = &mut self.frame_table;
            table.address.push(object.and(place.offset.try_into().ok()).unwrap_or(-1));
            table.inline_depth.push(depth);
            table.category.push(category as u8);
            table.subcategory.push(0);
            table.func.push(function);
            table.native_symbol.push(());
            table.inner_window_id.push(());
            table.line.push(level.line.filter(|_| *own_source == source));
            table.column.push(());
            table.length += 1;
        }
    }
}

impl FuncTable {
    fn add(&mut self, name: usize, object: Option<usize>) {
        self.name.push(name);
        self.is_js.push(false);
        self.relevant_for_js.push(false);
        self.resource.push(object.map_or(-1, |object| object as i64));
        self.source.push(None);
        self.line_number.push(());
        self.column_number.push(());
        self.length += 1;
    }
}
