//! Any bytes as a page. Its events must come back unchanged from pages that are built of them.

#![no_main]

use libfuzzer_sys::fuzz_target;
use trace_format::page::{Page, PageBuilder, PageLayout};

fuzz_target!(|data: &[u8]| {
    let Some((target, bytes)) = data.split_first() else { return };
    let layout = PageLayout::new(target & 1 != 0, if target & 2 == 0 { 8 } else { 4 });
    let Ok(page) = Page::parse(bytes, layout) else { return };
    assert!(page.used() <= bytes.len());

    let mut builder = PageBuilder::new(layout, bytes.len());
    page.lost().into_iter().for_each(|lost| builder.lost(lost));
    page.events().for_each(|(time, event)| builder.push(time, event));
    let built = builder.finish();
    let pages = built.chunks(bytes.len()).map(|bytes| Page::parse(bytes, layout).unwrap());
    assert_eq!(pages.clone().next().and_then(|first| first.lost()), page.lost());
    assert!(pages.flat_map(|page| page.events()).eq(page.events()));
});
