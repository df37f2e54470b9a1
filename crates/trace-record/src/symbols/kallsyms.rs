//! Reads /proc/kallsyms so that a new module's symbols can be had in milliseconds.
//!
//! Modules come last in the file, and the kernel can reach an offset only by printing all that is
//! before it. So the file is kept open just short of the modules, and walked there again after use.

use std::fs::File;
use std::io::{self, Read};

use memchr::{memmem, memrchr};

pub const PATH: &str = "/proc/kallsyms";

/// The last section of the kernel itself. Without CONFIG_KALLSYMS_ALL it is not listed.
const LANDMARK: &[u8] = b" __bss_start\n";

/// How far before the first module to wait, where there is no landmark. The kernel looks one
/// symbol ahead, and once it has seen the end of the modules it does not look again.
const DISTANCE: usize = 1024;

const STEP: u64 = 32 * 1024;

pub struct Kallsyms {
    file: File,
    /// Where the next read begins.
    position: u64,
    /// The start of a line shortly before the modules.
    post: u64,
    /// What has been read beyond the post.
    beyond: Vec<u8>,
}

impl Kallsyms {
    /// Appends the lines up to the post to `text`.
    pub fn read_core(text: &mut Vec<u8>) -> io::Result<Self> {
        let mut file = File::open(PATH)?;
        let start = text.len();
        let landmark = memmem::Finder::new(LANDMARK);
        let at_landmark = loop {
            let searched = text.len().saturating_sub(LANDMARK.len()).max(start);
            if (&mut file).take(4096).read_to_end(text)? == 0 {
                break false;
            }
            if landmark.find(&text[searched..]).is_some() {
                break true;
            }
        };
        let read = &text[start..];
        let first_module = memmem::find(read, b"\t[");
        let is_short_of_modules = at_landmark && first_module.is_none();
        let limit = match first_module {
            _ if is_short_of_modules => read.len(),
            found => found.unwrap_or(read.len()).saturating_sub(DISTANCE),
        };
        let post = memrchr(b'\n', &read[..limit]).map_or(0, |newline| newline + 1);
        let position = read.len() as u64;
        let mut table =
            Self { file, position, post: post as u64, beyond: text.split_off(start + post) };
        if !is_short_of_modules {
            table.start_again()?;
        }
        Ok(table)
    }

    pub fn is_near_modules(&self) -> bool {
        self.position >= self.post
    }

    /// Takes a short step towards the post; false if there was none to take.
    pub fn approach_modules(&mut self) -> bool {
        let step = self.post.saturating_sub(self.position).min(STEP);
        let skipped = io::copy(&mut (&mut self.file).take(step), &mut io::sink()).unwrap_or(0);
        self.position += skipped;
        skipped > 0
    }

    /// The lines after the post, as they are now.
    pub fn read_rest(&mut self) -> io::Result<Vec<u8>> {
        while self.approach_modules() {}
        let mut lines = std::mem::take(&mut self.beyond);
        self.file.read_to_end(&mut lines)?;
        self.start_again()?;
        Ok(lines)
    }

    fn start_again(&mut self) -> io::Result<()> {
        self.file = File::open(PATH)?;
        self.position = 0;
        self.beyond.clear();
        Ok(())
    }
}
