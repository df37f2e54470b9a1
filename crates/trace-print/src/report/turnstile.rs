//! Lets threads write their pieces of one output in a fixed order.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::spin;

struct State<W> {
    out: W,
    failure: Option<io::Error>,
}

/// Pieces are numbered from 0, and reach the output in that order whichever is ready first.
pub struct Turnstile<W> {
    state: Mutex<State<W>>,
    /// The number of the piece that may be written. It changes only under the lock, but a thread
    /// that spins reads it without, and so does not hold up the one whose turn it is.
    turn: AtomicU64,
    turned: Condvar,
}

/// The output has failed, so there is no point in making more.
pub struct Closed;

impl<W: Write> Turnstile<W> {
    pub fn new(out: W) -> Self {
        let state = Mutex::new(State { out, failure: None });
        Self { state, turn: AtomicU64::new(0), turned: Condvar::new() }
    }

    /// The right to write piece `number`. The next piece's turn comes when it is dropped, so that a
    /// thread that panics does not leave the others waiting.
    pub fn ticket(&self, number: u64) -> Ticket<'_, W> {
        Ticket { turnstile: self, number }
    }

    /// Flushes the output, or gives the error that closed it.
    pub fn finish(self) -> io::Result<()> {
        let mut state = self.state.into_inner().unwrap_or_else(PoisonError::into_inner);
        state.failure.map_or_else(|| state.out.flush(), Err)
    }
}

pub struct Ticket<'a, W> {
    turnstile: &'a Turnstile<W>,
    number: u64,
}

impl<W> Ticket<'_, W> {
    fn wait(&self) -> MutexGuard<'_, State<W>> {
        let is_own_turn = || self.turnstile.turn.load(Ordering::Relaxed) == self.number;
        spin::briefly(|| is_own_turn().then_some(()));
        let state = self.turnstile.state.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.turnstile.turned.wait_while(state, |_| !is_own_turn());
        waited.unwrap_or_else(PoisonError::into_inner)
    }
}

impl<W: Write> Ticket<'_, W> {
    /// Writes all or part of the piece, once the pieces before it are written.
    pub fn write(&self, bytes: &[u8]) -> Result<(), Closed> {
        let mut state = self.wait();
        if state.failure.is_none() {
            state.failure = state.out.write_all(bytes).err();
        }
        if state.failure.is_none() { Ok(()) } else { Err(Closed) }
    }
}

impl<W> Drop for Ticket<'_, W> {
    fn drop(&mut self) {
        let state = self.wait();
        self.turnstile.turn.store(self.number + 1, Ordering::Relaxed);
        drop(state);
        self.turnstile.turned.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_come_out_by_number_whichever_is_ready_first() {
        let mut out = Vec::new();
        let turnstile = Turnstile::new(&mut out);
        std::thread::scope(|scope| {
            for number in (0..8).rev() {
                let ticket = turnstile.ticket(number.into());
                scope.spawn(move || assert!(ticket.write(&[number]).is_ok()));
            }
        });
        turnstile.finish().unwrap();
        assert_eq!(out, [0, 1, 2, 3, 4, 5, 6, 7u8]);
    }
}
