//! Triggers that come and go apart from a plan.

use super::Journal;
use crate::editor::Editor;
use crate::{EventName, Instance, Result};

impl Journal {
    /// Adds a trigger to `event` in `instance`, to be removed with the journal.
    #[doc(hidden)]
    pub fn add_trigger(
        &mut self,
        instance: &Instance,
        event: &EventName,
        trigger: &str,
    ) -> Result<()> {
        let removal = format!("!{trigger}");
        Editor::new(self, instance, false).add_unique(&event.file("trigger"), trigger, removal)
    }
}
