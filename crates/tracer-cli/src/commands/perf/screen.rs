//! The terminal screens of `report --tui` and `top`.

mod browser;
mod outline;

use std::time::Duration;

use anyhow::Result;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyEventKind};
use trace_perf::Profile;

use super::input::SymbolArgs;
use super::report::Tally;
use super::report::view::View;
use super::top::{Live, Progress};
use crate::workload::{self, Ending};
use browser::{Browser, Data};

/// How soon a signal is noticed while no key is pressed.
const SIGNAL_CHECK: Duration = Duration::from_millis(200);

/// The terminal, put back as it was on drop.
struct Screen(DefaultTerminal);

impl Screen {
    fn enter() -> Result<Self> {
        workload::catch_stop_signals()?;
        Ok(Self(ratatui::try_init()?))
    }

    fn draw(&mut self, browser: &mut Browser<'_>) -> Result<()> {
        self.0.draw(|frame| browser.draw(frame))?;
        Ok(())
    }

    /// Acts on the keys that come within `patience`, and redraws.
    fn interact(
        &mut self,
        browser: &mut Browser<'_>,
        data: Data<'_>,
        patience: Duration,
    ) -> Result<()> {
        if !event::poll(patience)? {
            return Ok(());
        }
        while event::poll(Duration::ZERO)? {
            if let Event::Key(key) = event::read()?
                && key.kind == KeyEventKind::Press
            {
                browser.press(key, data);
            }
        }
        self.draw(browser)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = ratatui::try_restore();
    }
}

pub fn browse(profile: &Profile, tally: &Tally, view: View, symbols: &SymbolArgs) -> Result<()> {
    let mut screen = Screen::enter()?;
    let mut browser = Browser::new(view, symbols, false);
    let data = Data { profile, tally };
    browser.update(data);
    screen.draw(&mut browser)?;
    while !browser.is_closed && !workload::stop_requested() {
        screen.interact(&mut browser, data, SIGNAL_CHECK)?;
    }
    Ok(())
}

pub fn watch(live: &mut Live, view: View, symbols: &SymbolArgs) -> Result<Ending> {
    let mut screen = Screen::enter()?;
    let mut browser = Browser::new(view, symbols, true);
    screen.draw(&mut browser)?;
    while !browser.is_closed {
        match live.advance()? {
            Progress::Ended(ending) => return Ok(ending),
            Progress::UpdateDue if !browser.is_paused => {
                browser.update(Data { profile: &live.profile, tally: &live.tally });
                screen.draw(&mut browser)?;
                live.fade();
            }
            Progress::UpdateDue | Progress::Sampling => {}
        }
        screen.interact(
            &mut browser,
            Data { profile: &live.profile, tally: &live.tally },
            Duration::ZERO,
        )?;
    }
    Ok(Ending::Interrupted)
}
