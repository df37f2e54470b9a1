//! Protobuf messages, written field by field: an ftrace event's fields are known only from a table.

use prost::encoding::{WireType, encode_key, encode_varint};

/// `Trace.packet`.
const PACKET: u32 = 1;
/// `TracePacket.trusted_packet_sequence_id`.
const SEQUENCE: u32 = 10;

#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    /// Any integer or bool; a negative one as its two's complement.
    pub fn number(&mut self, field: u32, value: u64) -> &mut Self {
        encode_key(field, WireType::Varint, &mut self.0);
        encode_varint(value, &mut self.0);
        self
    }

    pub fn signed(&mut self, field: u32, value: impl Into<i64>) -> &mut Self {
        self.number(field, value.into().cast_unsigned())
    }

    /// A packed list of one integer.
    pub fn packed(&mut self, field: u32, value: u64) -> &mut Self {
        self.nested(field, |list| encode_varint(value, &mut list.0))
    }

    pub fn double(&mut self, field: u32, value: f64) -> &mut Self {
        encode_key(field, WireType::SixtyFourBit, &mut self.0);
        self.0.extend(value.to_le_bytes());
        self
    }

    pub fn text(&mut self, field: u32, text: &str) -> &mut Self {
        encode_key(field, WireType::LengthDelimited, &mut self.0);
        encode_varint(text.len() as u64, &mut self.0);
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    pub fn nested(&mut self, field: u32, fill: impl FnOnce(&mut Self)) -> &mut Self {
        encode_key(field, WireType::LengthDelimited, &mut self.0);
        // Most lengths take one byte; a longer one moves the content along.
        self.0.push(0);
        let start = self.0.len();
        fill(self);
        let length = self.0.len() - start;
        if length < 0x80 {
            self.0[start - 1] = length as u8;
        } else {
            let mut bytes = [0; 10];
            encode_varint(length as u64, &mut &mut bytes[..]);
            self.0.splice(
                start - 1..start,
                bytes.into_iter().take(prost::length_delimiter_len(length)),
            );
        }
        self
    }

    /// Adds a packet to a trace.
    pub fn packet(&mut self, fill: impl FnOnce(&mut Self)) {
        self.nested(PACKET, |packet| fill(packet.number(SEQUENCE, 1)));
    }
}
