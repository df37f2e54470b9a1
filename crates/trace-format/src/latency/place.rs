//! A place in the kernel's code, as the kernel prints it.

/// The parts of `function+0x10/0x80 [module] <ffffffffa0001010>`.
///
/// The kernel prints the offset only under its `sym-offset` option, and the address under
/// `sym-addr` or where it knows no name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place<'a> {
    /// The function's name, or the address as text if there is none.
    pub function: &'a str,
    /// The distance from the function's start.
    pub offset: Option<u64>,
    /// The module that holds the function.
    pub module: Option<&'a str>,
    /// The address.
    pub address: Option<u64>,
}

impl<'a> Place<'a> {
    /// Splits `text`. Parts that are absent or unreadable are `None`.
    pub fn parse(text: &'a str) -> Self {
        let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
        let (function, rest) = text.split_at(text.find(['+', ' ', '(']).unwrap_or(text.len()));
        // Arguments may hold brackets of their own.
        let tail = rest.rsplit(')').next().unwrap_or(rest);
        let between = |open, close| Some(tail.split_once(open)?.1.split_once(close)?.0);
        let offset = rest.strip_prefix("+0x").and_then(|rest| rest.split(['/', ' ', '(']).next());
        let address = function.strip_prefix("0x").or_else(|| between('<', '>'));
        Self {
            function,
            offset: offset.and_then(hex),
            module: between('[', ']').and_then(|module| module.split(' ').next()),
            address: address.and_then(hex),
        }
    }

    /// Whether the kernel knew no name for the address.
    pub fn is_nameless(&self) -> bool {
        self.function.starts_with("0x")
    }
}
