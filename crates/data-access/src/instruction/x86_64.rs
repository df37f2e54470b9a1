//! Decodes x86-64.

use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{self as x86, InstDecoder, Opcode, Operand, RegSpec, register_class};

use super::{Flow, Instruction, Memory, Origin, Register, SCRATCH, Step, Sum, ZERO};

/// DWARF's numbers, by the encoding's.
const DWARF_NUMBERS: [Register; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
const AX: Register = 0;
const DX: Register = 1;
const CX: Register = 2;
const BX: Register = 3;
const SI: Register = 4;
const DI: Register = 5;
const BP: Register = 6;
const SP: Register = 7;
const R11: Register = 11;

/// An operand, as far as addresses are concerned.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    /// A general register, with its width in bytes.
    General(Register, u8),
    Constant(i64),
    Memory,
    Other,
}

pub(super) fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let Ok(decoded) = InstDecoder::default().decode_slice(bytes) else {
        // New system instructions, such as the kernel's `serialize`, keep coming in this form.
        let mut out = Instruction::new(address, 3);
        out.clobber([AX, BX, CX, DX]);
        return matches!(bytes, [0x0f, 0x01, 0xc0..=0xff, ..]).then_some(out);
    };
    let mut out = Instruction::new(address, decoded.len().to_const().try_into().ok()?);
    let opcode = decoded.opcode();
    out.mnemonic = format!("{opcode:?}").to_lowercase().into();
    let operands: Vec<_> = (0..decoded.operand_count()).map(|at| decoded.operand(at)).collect();
    let parts = [0, 1, 2].map(|at| operands.get(at).map_or(Part::Other, part));
    let mut in_memory = operands.iter().filter(|operand| operand.is_memory());
    let address = in_memory.next().map(|operand| match in_memory.next() {
        None => sum(&decoded, operand, out.end()).unwrap_or(Sum::UNKNOWN),
        Some(_) => Sum::UNKNOWN,
    });
    out.repeats = decoded.prefixes.rep_any() && is_string(opcode);
    let writes_first = !only_reads(&decoded);
    if let Some(address) = address.filter(|_| !matches!(opcode, Opcode::LEA | Opcode::NOP)) {
        let size = decoded.mem_size().and_then(|size| size.bytes_size());
        let size = size.filter(|_| !out.repeats);
        let writes = parts[0] == Part::Memory && writes_first || opcode == Opcode::XCHG;
        out.memory = Some(Memory { address, size: size.map_or(0, u64::from), writes });
    }
    if control(&mut out, opcode, parts) || arithmetic(&mut out, opcode, parts, address) {
        return Some(out);
    }
    let writes_second = matches!(opcode, Opcode::XCHG | Opcode::XADD | Opcode::MULX);
    for (part, is_written) in parts.into_iter().zip([writes_first, writes_second]) {
        if let (Part::General(register, _), true) = (part, is_written) {
            out.clobber([register]);
        }
    }
    out.clobber(implicitly_written(&decoded).iter().copied());
    Some(out)
}

/// Handles jumps, calls and the stack, and tells whether the instruction was one of those.
fn control(out: &mut Instruction, opcode: Opcode, [first, ..]: [Part; 3]) -> bool {
    let target = match first {
        Part::Constant(distance) => Some(out.end().wrapping_add_signed(distance)),
        _ => None,
    };
    match opcode {
        Opcode::NOP => out.flow = Flow::Padding,
        Opcode::INT if first == Part::Constant(3) => out.flow = Flow::Padding,
        Opcode::CALL => (out.flow, out.moves_stack) = (Flow::Call(target), out.memory.is_none()),
        Opcode::JMP => out.flow = target.map_or(Flow::IndirectJump, Flow::Jump),
        Opcode::RETURN => {
            out.branch("ret", Flow::End);
            out.moves_stack = true;
        }
        Opcode::UD2 | Opcode::UD1 | Opcode::IRETQ | Opcode::SYSRET => out.flow = Flow::End,
        Opcode::PUSH | Opcode::PUSHF => {
            out.moves_stack = out.memory.is_none();
            if out.moves_stack {
                out.memory = Some(Memory { address: Sum::of(SP, -8), size: 8, writes: true });
            }
            if let Part::General(register, 8) = first {
                out.steps.push(Step::Store(register, 0));
            }
            out.set(SP, Sum::of(SP, -8));
        }
        Opcode::POP | Opcode::POPF => {
            out.moves_stack = out.memory.is_none();
            out.set(SP, Sum::of(SP, 8));
            if let Part::General(register, _) = first {
                out.memory = Some(Memory { address: Sum::of(SP, 0), size: 8, writes: false });
                out.steps.push(Step::Load(register, 0));
            }
        }
        Opcode::LEAVE => {
            out.moves_stack = true;
            out.set(SP, Sum::of(BP, 8));
            out.clobber([BP]);
        }
        Opcode::LOOP | Opcode::LOOPZ | Opcode::LOOPNZ | Opcode::JRCXZ | Opcode::XBEGIN => {
            (out.flow, out.conditional) = (target.map_or(Flow::Next, Flow::Jump), true);
            out.clobber([AX, CX]);
        }
        _ if opcode.is_jcc() => {
            (out.flow, out.conditional) = (target.map_or(Flow::Next, Flow::Jump), true);
        }
        _ => return false,
    }
    true
}

/// Handles what moves or computes an address, and tells whether the instruction does.
fn arithmetic(
    out: &mut Instruction,
    opcode: Opcode,
    parts: [Part; 3],
    address: Option<Sum>,
) -> bool {
    let (to, width) = match (opcode, parts) {
        (Opcode::MOV, [Part::Memory, Part::General(from, 8), _]) => {
            out.steps.push(Step::Store(from, 0));
            return true;
        }
        // The two-byte no-op.
        (Opcode::XCHG, [first @ Part::General(_, 2), second, _]) if first == second => {
            out.flow = Flow::Padding;
            return true;
        }
        (Opcode::CDQE, _) => {
            out.steps.push(Step::Narrow(AX));
            return true;
        }
        (_, [Part::General(to, width @ (4 | 8)), ..]) => (to, width),
        _ => return false,
    };
    let from = match parts[1] {
        Part::General(from, 4 | 8) => from,
        _ => SCRATCH,
    };
    let scaled = |register, factor| Step::Set(to, Sum::constant(0).indexed(register, factor));
    let step = match (opcode, parts[1], parts[2]) {
        (Opcode::LEA, ..) => Step::Set(to, address.unwrap_or(Sum::UNKNOWN)),
        (Opcode::MOV, Part::Constant(value), _) => Step::Set(to, Sum::constant(value)),
        (Opcode::MOV | Opcode::MOVSXD, ..) => Step::Set(to, Sum::of(from, 0)),
        (Opcode::XOR | Opcode::SUB, ..) if from == to => Step::Set(to, Sum::constant(0)),
        (Opcode::ADD, Part::Constant(value), _) => Step::Set(to, Sum::of(to, value)),
        (Opcode::SUB, Part::Constant(value), _) => Step::Set(to, Sum::of(to, value.wrapping_neg())),
        (Opcode::ADD, ..) => Step::Set(to, Sum::of(to, 0).indexed(from, 1)),
        (Opcode::SUB, ..) => Step::Set(to, Sum::of(to, 0).indexed(from, -1)),
        (Opcode::INC, ..) => Step::Set(to, Sum::of(to, 1)),
        (Opcode::DEC, ..) => Step::Set(to, Sum::of(to, -1)),
        (Opcode::NEG, ..) => scaled(to, -1),
        (Opcode::SHL | Opcode::SAL, Part::Constant(count @ 0..32), _) => scaled(to, 1 << count),
        (Opcode::IMUL, _, Part::Constant(factor)) => scaled(from, factor),
        (Opcode::AND, Part::Constant(mask), _) => Step::Mask(to, mask),
        _ if opcode.is_cmovcc() => Step::Choose(to, [to, from]),
        _ => return false,
    };
    if out.memory.is_some_and(|memory| memory.size == 8) {
        out.steps.push(Step::Load(SCRATCH, 0));
    }
    out.steps.push(step);
    if width == 4 || opcode == Opcode::MOVSXD {
        out.steps.push(Step::Narrow(to));
    }
    true
}

fn is_string(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::MOVS | Opcode::STOS | Opcode::LODS | Opcode::SCAS | Opcode::CMPS)
}

/// Whether the first operand is left as it is.
fn only_reads(decoded: &x86::Instruction) -> bool {
    match decoded.opcode() {
        Opcode::CMP | Opcode::TEST | Opcode::BT | Opcode::PUSH | Opcode::CALL | Opcode::JMP => true,
        Opcode::MUL | Opcode::DIV | Opcode::IDIV | Opcode::FLD | Opcode::FILD => true,
        Opcode::IMUL => decoded.operand_count() == 1,
        _ => false,
    }
}

fn implicitly_written(decoded: &x86::Instruction) -> &'static [Register] {
    match decoded.opcode() {
        Opcode::IMUL if decoded.operand_count() > 1 => &[],
        Opcode::MUL | Opcode::IMUL | Opcode::DIV | Opcode::IDIV => &[AX, DX],
        Opcode::CMPXCHG8B | Opcode::CMPXCHG16B | Opcode::XGETBV | Opcode::RDPKRU => &[AX, DX],
        Opcode::RDTSC | Opcode::RDMSR | Opcode::RDPMC | Opcode::RDPRU => &[AX, DX],
        Opcode::CBW | Opcode::CWDE | Opcode::LAHF | Opcode::XLAT | Opcode::CMPXCHG => &[AX],
        Opcode::CWD | Opcode::CDQ | Opcode::CQO => &[DX],
        Opcode::PCMPESTRI | Opcode::PCMPISTRI | Opcode::VPCMPESTRI | Opcode::VPCMPISTRI => &[CX],
        Opcode::CPUID | Opcode::RDTSCP | Opcode::ENCLU | Opcode::ENCLS => &[AX, BX, CX, DX],
        Opcode::SYSCALL | Opcode::INT | Opcode::VMCALL | Opcode::VMMCALL => &[AX, CX, R11],
        Opcode::ENTER => &[BP, SP],
        Opcode::INS | Opcode::OUTS => &[CX, SI, DI],
        Opcode::STOS | Opcode::SCAS => &[CX, DI],
        opcode if is_string(opcode) => &[CX, SI, DI],
        _ => &[],
    }
}

fn part(operand: &Operand) -> Part {
    match *operand {
        Operand::Register { reg } => {
            general(reg).map_or(Part::Other, |register| Part::General(register, reg.width()))
        }
        Operand::ImmediateI8 { imm } => Part::Constant(imm.into()),
        Operand::ImmediateU8 { imm } => Part::Constant(imm.into()),
        Operand::ImmediateI16 { imm } => Part::Constant(imm.into()),
        Operand::ImmediateU16 { imm } => Part::Constant(imm.into()),
        Operand::ImmediateI32 { imm } => Part::Constant(imm.into()),
        Operand::ImmediateU32 { imm } => Part::Constant(imm.into()),
        Operand::ImmediateI64 { imm } => Part::Constant(imm),
        Operand::ImmediateU64 { imm } => Part::Constant(imm.cast_signed()),
        _ if operand.is_memory() => Part::Memory,
        _ => Part::Other,
    }
}

fn sum(decoded: &x86::Instruction, operand: &Operand, next: u64) -> Option<Sum> {
    let (base, index, constant) = match *operand {
        Operand::AbsoluteU32 { addr } => (None, None, addr.cast_signed()),
        Operand::AbsoluteU64 { addr } => return Some(Sum::constant(addr.cast_signed())),
        Operand::MemDeref { base } | Operand::MemDerefMasked { base, .. } => (Some(base), None, 0),
        Operand::Disp { base, disp } | Operand::DispMasked { base, disp, .. } => {
            (Some(base), None, disp)
        }
        Operand::MemIndexScale { index, scale } => (None, Some((index, scale)), 0),
        Operand::MemIndexScaleDisp { index, scale, disp } => (None, Some((index, scale)), disp),
        Operand::MemBaseIndexScale { base, index, scale } => (Some(base), Some((index, scale)), 0),
        Operand::MemBaseIndexScaleDisp { base, index, scale, disp } => {
            (Some(base), Some((index, scale)), disp)
        }
        _ => return None,
    };
    let mut sum = match base {
        Some(base) if base == RegSpec::rip() => Sum::image(next).plus(constant.into()),
        _ => Sum::of(base.map_or(Some(ZERO), general)?, constant.into()),
    };
    if let Some((index, scale)) = index {
        sum = sum.indexed(general(index)?, scale.into());
    }
    if decoded.prefixes.gs() {
        sum.origin = Origin::PerCpu;
    } else if decoded.prefixes.fs() {
        sum.origin = Origin::Thread;
    }
    Some(sum)
}

fn general(register: RegSpec) -> Option<Register> {
    let number = match register.class() {
        register_class::Q | register_class::D | register_class::W | register_class::RB => {
            register.num()
        }
        // From 4 on, these are ah to bh.
        register_class::B => register.num() & 3,
        _ => return None,
    };
    DWARF_NUMBERS.get(usize::from(number)).copied()
}
