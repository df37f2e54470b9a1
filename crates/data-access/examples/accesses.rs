//! Lists what each load and store of a file touches: `accesses FILE [FUNCTION]`.

use data_access::{Reason, Target};
use debug_info::{Binary, DebugSearch, SymbolKind};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let binary = Binary::open(arguments.next().ok_or("name a file")?, &DebugSearch::default())?;
    let wanted = arguments.next().unwrap_or_default();
    let functions = binary.symbols().iter();
    let functions =
        functions.filter(|it| it.kind == SymbolKind::Function && it.name.contains(&wanted));
    let listed = data_access::examine(&binary, |program| {
        for function in functions {
            for address in function.address..function.address + function.size {
                let target = match program.instruction_at(address).target {
                    Target::Unknown(Reason::Undecodable | Reason::NoMemoryOperand) => continue,
                    Target::Unknown(Reason::NoDebugInfo) => break,
                    Target::Data(access) => {
                        let member = access.data_type.member_name(access.offset);
                        format!("{} +{:#x} ({member})", access.data_type.name, access.offset)
                    }
                    other => format!("{other:?}"),
                };
                println!("{address:x}\t{}\t{target}", function.name);
            }
        }
    });
    Ok(listed.map_err(|reason| format!("{reason:?}"))?)
}
