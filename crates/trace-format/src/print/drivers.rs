//! Functions of single drivers that their print formats call.

/// The arguments of a driver's function, without its scratch buffer.
#[derive(Default)]
pub(super) struct Call<'a> {
    pub integers: [u64; 8],
    pub bytes: &'a [u8],
}

pub(super) type Decoder = fn(&Call<'_>, &mut Vec<u8>) -> Option<()>;

pub(super) enum Function {
    /// A name for each value, and one for all others.
    Names(&'static [(u64, &'static str)], &'static str),
    Decoder(Decoder),
}

pub(super) fn function(name: &str) -> Option<Function> {
    Some(match name {
        "mc_event_error_type" => Function::Names(
            &[(0, "Corrected"), (1, "Uncorrected"), (2, "Deferred"), (3, "Fatal")],
            "Info",
        ),
        "jbd2_dev_to_name" => Function::Decoder(device_number),
        _ => return None,
    })
}

fn device_number(call: &Call<'_>, out: &mut Vec<u8>) -> Option<()> {
    let [device, ..] = call.integers;
    super::number::decimal(out, device >> 20);
    out.push(b':');
    super::number::decimal(out, device & 0xf_ffff);
    Some(())
}
