//! One column's values, until their row group is written.

use bytes::Bytes;
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type,
};
use parquet::errors::Result;
use parquet::file::writer::SerializedColumnWriter;

use crate::formats::table::{Cell, Type};

/// What a value costs besides its text: itself, its levels, and its handle while it is written.
const VALUE_COST: usize = 16;
const TEXT_COST: usize = 48;

pub struct ColumnBuffer {
    name: String,
    kind: Type,
    size: usize,
    is_list: bool,
    /// Each number's bits, or where each text ends.
    values: Vec<u64>,
    text: Vec<u8>,
    /// 0 for a null. In a list: 1 for an empty one, 2 for an element.
    definitions: Vec<i16>,
    /// In a list, 0 for a row's first entry and 1 for the others.
    repetitions: Vec<i16>,
}

impl ColumnBuffer {
    pub fn new(name: &str, kind: Type, size: usize, is_list: bool) -> Self {
        let (values, text, definitions, repetitions) = Default::default();
        Self { name: name.to_owned(), kind, size, is_list, values, text, definitions, repetitions }
    }

    /// The column in the language of Parquet's schemas.
    pub fn declaration(&self) -> String {
        let (name, bits) = (&self.name, self.size * 8);
        let integer = |signed| {
            (if bits == 64 { "INT64" } else { "INT32" }, format!("(INTEGER({bits},{signed}))"))
        };
        let (storage, meaning) = match self.kind {
            Type::Signed => integer(true),
            Type::Unsigned => integer(false),
            Type::Float => ("DOUBLE", String::new()),
            Type::Bool => ("BOOLEAN", String::new()),
            Type::Text => ("BYTE_ARRAY", "(STRING)".to_owned()),
            Type::Bytes => ("BYTE_ARRAY", String::new()),
        };
        if self.is_list {
            format!(
                "OPTIONAL group {name} (LIST) {{ REPEATED group list {{ REQUIRED {storage} element {meaning}; }} }}"
            )
        } else {
            format!("OPTIONAL {storage} {name} {meaning};")
        }
    }

    /// Adds a row's cell, and gives the memory that this takes.
    pub fn push(&mut self, cell: &Cell<'_>) -> usize {
        let Cell::List(items) = cell else {
            let cost = self.push_value(cell);
            self.definitions.push(cost.is_some().into());
            self.repetitions.extend(self.is_list.then_some(0));
            return cost.unwrap_or(2);
        };
        let (mut cost, mut count) = (VALUE_COST, 0);
        for item in items {
            if let Some(more) = self.push_value(item) {
                (cost, count) = (cost + more, count + 1);
            }
        }
        self.definitions.extend(std::iter::repeat_n(if count == 0 { 1 } else { 2 }, count.max(1)));
        self.repetitions.extend((0..count.max(1)).map(|place| i16::from(place > 0)));
        cost
    }

    fn push_value(&mut self, cell: &Cell<'_>) -> Option<usize> {
        self.values.push(match cell {
            Cell::Null | Cell::List(_) => return None,
            Cell::Text(text) => return Some(self.push_bytes(text.as_bytes())),
            Cell::Bytes(bytes) => return Some(self.push_bytes(bytes)),
            Cell::Signed(number) => number.cast_unsigned(),
            Cell::Unsigned(number) => *number,
            Cell::Float(float) => float.to_bits(),
            Cell::Bool(truth) => (*truth).into(),
        });
        Some(VALUE_COST)
    }

    fn push_bytes(&mut self, bytes: &[u8]) -> usize {
        self.text.extend_from_slice(bytes);
        self.values.push(self.text.len() as u64);
        TEXT_COST + bytes.len()
    }

    pub fn drain_into(&mut self, writer: &mut SerializedColumnWriter<'_>) -> Result<()> {
        let empty = Self::new(&self.name, self.kind, self.size, self.is_list);
        let mut full = std::mem::replace(self, empty);
        match self.kind {
            Type::Signed | Type::Unsigned if self.size == 8 => {
                full.write::<Int64Type>(writer, u64::cast_signed)
            }
            Type::Signed | Type::Unsigned => full.write::<Int32Type>(writer, |bits| bits as i32),
            Type::Float => full.write::<DoubleType>(writer, f64::from_bits),
            Type::Bool => full.write::<BoolType>(writer, |bits| bits != 0),
            Type::Text | Type::Bytes => {
                let (text, mut start) = (Bytes::from(std::mem::take(&mut full.text)), 0);
                let next = |end| {
                    ByteArray::from(
                        text.slice(std::mem::replace(&mut start, end as usize)..end as usize),
                    )
                };
                full.write::<ByteArrayType>(writer, next)
            }
        }
    }

    fn write<T: DataType>(
        self,
        writer: &mut SerializedColumnWriter<'_>,
        value: impl FnMut(u64) -> T::T,
    ) -> Result<()> {
        let values: Vec<_> = self.values.into_iter().map(value).collect();
        let repetitions = self.is_list.then_some(&self.repetitions[..]);
        writer.typed::<T>().write_batch(&values, Some(&self.definitions), repetitions).map(drop)
    }
}
