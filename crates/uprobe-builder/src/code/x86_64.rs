//! Classifies x86-64 instructions.

use gimli::Register;
use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{self as x86, InstDecoder, Opcode, Operand, RegSpec, register_class};

use super::{Effect, Instruction, Store};

/// DWARF's numbers, by the encoding's.
const DWARF_NUMBERS: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
/// The lock prefix and the es, cs, ss and ds overrides, which uprobes refuse.
const REFUSED_PREFIXES: [u8; 5] = [0xf0, 0x26, 0x2e, 0x36, 0x3e];
const OTHER_PREFIXES: [u8; 6] = [0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3];

pub(super) fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let decoded = InstDecoder::default().decode_slice(bytes).ok()?;
    let length = u8::try_from(decoded.len().to_const()).ok()?;
    let first = bytes.iter().find(|byte| !OTHER_PREFIXES.contains(byte))?;
    Some(Instruction {
        address,
        length,
        effect: effect(&decoded, address.wrapping_add(length.into())),
        probeable: !REFUSED_PREFIXES.contains(first)
            && !matches!(decoded.opcode(), Opcode::INT | Opcode::HLT),
    })
}

fn effect(decoded: &x86::Instruction, next: u64) -> Effect {
    let operand = |index| (index < decoded.operand_count()).then(|| decoded.operand(index));
    let target = match operand(0) {
        Some(Operand::ImmediateI8 { imm }) => Some(next.wrapping_add_signed(imm.into())),
        Some(Operand::ImmediateI32 { imm }) => Some(next.wrapping_add_signed(imm.into())),
        _ => None,
    };
    match decoded.opcode() {
        Opcode::NOP | Opcode::INT => Effect::Nop,
        Opcode::CALL => Effect::Call,
        Opcode::RETURN => Effect::Return,
        Opcode::JMP => target.map_or(Effect::IndirectJump, Effect::Jump),
        Opcode::LOOP | Opcode::JRCXZ => target.map_or(Effect::Other, Effect::Branch),
        opcode if opcode.is_jcc() => target.map_or(Effect::Other, Effect::Branch),
        Opcode::LEA | Opcode::MOV if let Some(address) = stack_address(decoded) => {
            Effect::TakesAddress(Some(address))
        }
        // These only read a first operand in memory.
        Opcode::CMP | Opcode::TEST | Opcode::PUSH | Opcode::BT | Opcode::FLD | Opcode::FILD => {
            Effect::Other
        }
        Opcode::MUL | Opcode::IMUL | Opcode::DIV | Opcode::IDIV => Effect::Other,
        _ => match operand(0) {
            Some(Operand::MemDeref { base }) => store(decoded, base, 0, operand(1)),
            Some(Operand::Disp { base, disp }) => store(decoded, base, disp, operand(1)),
            Some(operand) if operand.is_memory() => Effect::OtherStore,
            _ => Effect::Other,
        },
    }
}

fn store(decoded: &x86::Instruction, base: RegSpec, offset: i32, value: Option<Operand>) -> Effect {
    let (Some(base), Some(size)) =
        (general_register(base), decoded.mem_size().and_then(|size| size.bytes_size()))
    else {
        return Effect::OtherStore;
    };
    let source = match value {
        Some(Operand::Register { reg }) if decoded.opcode() == Opcode::MOV => general_register(reg),
        _ => None,
    };
    Effect::Store(Store { base, offset: offset.into(), size: size.into(), source })
}

fn stack_address(decoded: &x86::Instruction) -> Option<(Register, i64)> {
    let (base, offset) = match (decoded.opcode(), decoded.operand(0), decoded.operand(1)) {
        // Setting up the frame pointer.
        (Opcode::MOV, Operand::Register { reg }, _) if reg == RegSpec::rbp() => return None,
        (Opcode::LEA, _, Operand::Disp { base, disp }) => (base, disp),
        (Opcode::LEA, _, Operand::MemDeref { base })
        | (Opcode::MOV, Operand::Register { .. }, Operand::Register { reg: base }) => (base, 0),
        _ => return None,
    };
    [RegSpec::rsp(), RegSpec::rbp()]
        .contains(&base)
        .then(|| Some((general_register(base)?, offset.into())))?
}

fn general_register(register: RegSpec) -> Option<Register> {
    let whole = [register_class::Q, register_class::D, register_class::W, register_class::RB]
        .contains(&register.class());
    // The other byte registers are ah to bh.
    let low_byte = register.class() == register_class::B && register.num() < 4;
    DWARF_NUMBERS
        .get(usize::from(register.num()))
        .filter(|_| whole || low_byte)
        .copied()
        .map(Register)
}
