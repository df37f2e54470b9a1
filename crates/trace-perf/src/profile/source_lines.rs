//! The source lines of all the functions at a site. The site itself has only the innermost one's.

use std::rc::Rc;

use debug_info::Symbolizer;
use rustc_hash::FxHashMap;

use super::Profile;
use crate::sample::Site;

/// Looks the lines up for one profile.
#[doc(hidden)]
#[derive(Default)]
pub struct SourceLines {
    /// By object.
    symbolizers: FxHashMap<usize, Option<Symbolizer>>,
}

impl SourceLines {
    /// The file and the line of each inlined function, innermost first, and then of the real one.
    pub fn at(&mut self, site: &Site, profile: &Profile) -> Vec<Option<(Rc<str>, u32)>> {
        let frames = site.code.zip(profile.code_at(site)).and_then(|((object, _), code)| {
            let (binary, address) = code;
            let symbolizer =
                self.symbolizers.entry(object).or_insert_with(|| binary.symbolizer().ok());
            Some(symbolizer.as_ref()?.frames(address))
        });
        // From the outside in, since the site lacks the inlined functions that were not asked for.
        let inwards = frames.unwrap_or_default().into_iter().rev();
        let lines = inwards.map(|frame| Some((frame.file?.into(), frame.line?)));
        let mut lines =
            Vec::from_iter(lines.chain(std::iter::repeat(None)).take(site.inlined.len() + 1));
        lines.reverse();
        lines
    }
}
