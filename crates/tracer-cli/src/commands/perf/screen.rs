//! The terminal screens of `report --tui` and `top`.

mod browser;
mod page;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event;
use trace_perf::Profile;
use trace_perf::report::EventCounts;
use trace_print::perf::report::View;

use super::input::SymbolArgs;
use super::top::{Live, Progress};
use crate::workload::{self, Ending};
use browser::{Browser, Data};

/// How soon a signal is noticed while no key is pressed.
const SIGNAL_CHECK_MS: u8 = 200;

/// The terminal, put back as it was on drop.
struct Screen {
    /// Its own `drop` panics once the terminal is gone.
    terminal: ManuallyDrop<DefaultTerminal>,
    keyboard: OwnedFd,
}

impl Screen {
    fn enter() -> Result<Self> {
        workload::catch_stop_signals()?;
        let keyboard = if io::stdin().is_terminal() {
            io::stdin().as_fd().try_clone_to_owned()?
        } else {
            File::open("/dev/tty").context("there is no keyboard\n  use --stdio")?.into()
        };
        Ok(Self { terminal: ManuallyDrop::new(ratatui::try_init()?), keyboard })
    }

    fn draw(&mut self, browser: &mut Browser<'_>) -> Result<()> {
        self.terminal.draw(|frame| browser.draw(frame))?;
        Ok(())
    }

    /// Waits for a key or a signal. crossterm must not be asked after a hang-up: it would read the
    /// end of the input for ever.
    fn has_hung_up(&self, patience: PollTimeout) -> bool {
        let mut keyboard = [PollFd::new(self.keyboard.as_fd(), PollFlags::POLLIN)];
        let _ = poll(&mut keyboard, patience);
        keyboard[0].revents().is_none_or(|events| !PollFlags::POLLIN.contains(events))
    }

    /// Acts on the keys that come within `patience`, and redraws.
    fn interact(
        &mut self,
        browser: &mut Browser<'_>,
        data: Data<'_>,
        mut patience: PollTimeout,
    ) -> Result<()> {
        let mut has_changed = false;
        while !browser.is_closed {
            if self.has_hung_up(std::mem::replace(&mut patience, PollTimeout::ZERO)) {
                browser.is_closed = true;
            } else if !event::poll(Duration::ZERO)? {
                return if has_changed { self.draw(browser) } else { Ok(()) };
            } else {
                has_changed = true;
                event::read()?
                    .as_key_press_event()
                    .into_iter()
                    .for_each(|key| browser.press(key, data));
            }
        }
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.terminal.show_cursor();
        let _ = ratatui::try_restore();
    }
}

pub fn browse(
    profile: &Profile,
    events: &EventCounts,
    view: View,
    symbols: &SymbolArgs,
) -> Result<()> {
    let mut screen = Screen::enter()?;
    let mut browser = Browser::new(view, symbols, false);
    let data = Data { profile, events };
    browser.update(data);
    screen.draw(&mut browser)?;
    while !browser.is_closed && !workload::stop_requested() {
        screen.interact(&mut browser, data, SIGNAL_CHECK_MS.into())?;
    }
    Ok(())
}

pub fn watch(live: &mut Live, view: View, symbols: &SymbolArgs) -> Result<Ending> {
    let mut screen = Screen::enter()?;
    let mut browser = Browser::new(view, symbols, true);
    screen.draw(&mut browser)?;
    while !browser.is_closed {
        match live.advance(&browser.view)? {
            Progress::Ended(ending) => return Ok(ending),
            Progress::UpdateDue if !browser.is_paused => {
                browser.update(Data { profile: &live.profile, events: &live.events });
                screen.draw(&mut browser)?;
                live.fade();
            }
            Progress::UpdateDue | Progress::Sampling => {}
        }
        screen.interact(
            &mut browser,
            Data { profile: &live.profile, events: &live.events },
            PollTimeout::ZERO,
        )?;
    }
    Ok(Ending::Interrupted)
}
