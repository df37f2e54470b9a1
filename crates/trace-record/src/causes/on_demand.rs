//! Samples the places in a program for days, and names only those around an incident.
//!
//! The kernel overwrites its oldest samples, so they cost nothing here until they are asked for.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::Duration;

use rustc_hash::FxHashSet;
use trace_analysis::root_cause::{Occasion, UserPlace, UserPlaces};
use trace_perf::{Sampler, Scope};

use super::sampling::{open, profile_of, spawn, take_places};

/// A few hundred samples.
const RING_BYTES: usize = 1 << 20;
/// How often the records of mappings and tasks are taken, none of which may be lost.
const ROUND: Duration = Duration::from_millis(500);
/// Those wait for the samples that they go with, up to this size.
const MOST_WAITING_BYTES: usize = 1 << 20;
const MOST_VISITS: usize = 1 << 15;

enum Order {
    Gather,
    Note(RangeInclusive<u64>, Sender<String>),
}

/// Its thread ends when this is dropped.
pub struct PlacesOnDemand(SyncSender<Order>);

impl PlacesOnDemand {
    /// The error is the reason, as a sentence.
    pub(super) fn start(scope: Scope) -> Result<Self, String> {
        let (orders, taken) = mpsc::sync_channel(1);
        spawn(move || open(scope, Some(RING_BYTES)), move |sampler| serve(sampler, &taken))?;
        Ok(Self(orders))
    }

    /// Has the samples taken out before the kernel overwrites them. It does not wait for that.
    pub fn gather(&self) {
        // Any order that waits already will do it too.
        let _ = self.0.try_send(Order::Gather);
    }

    /// The note for a file that covers `time`.
    pub fn note(&self, time: RangeInclusive<u64>) -> Option<String> {
        let (answer, answered) = mpsc::channel();
        self.0.send(Order::Note(time, answer)).ok()?;
        answered.recv().ok()
    }
}

fn serve(mut sampler: Sampler, orders: &Receiver<Order>) {
    let (mut profile, mut records) = (profile_of(&sampler), Vec::new());
    let mut visits: VecDeque<(u64, i32, Occasion, Rc<UserPlace>)> = VecDeque::new();
    loop {
        let order = match orders.recv_timeout(ROUND) {
            Err(RecvTimeoutError::Disconnected) => return,
            order => order.ok(),
        };
        sampler.read_round(&mut records);
        if order.is_none() && records.len() < MOST_WAITING_BYTES {
            continue;
        }
        // Without the samples an incident only names no place.
        let _ = sampler.read_overwritten(&mut records);
        profile.feed(std::mem::take(&mut records));
        profile.finish_feeding();
        let mut known = FxHashSet::<Rc<UserPlace>>::default();
        take_places(&mut profile, |ts, thread, occasion, place| {
            let place = known.get(&place).cloned().unwrap_or_else(|| Rc::new(place));
            known.insert(Rc::clone(&place));
            if visits.len() == MOST_VISITS {
                visits.pop_front();
            }
            visits.push_back((ts, thread, occasion, place));
        });
        if let Some(Order::Note(time, answer)) = order {
            let mut places = UserPlaces::default();
            for (ts, thread, occasion, place) in visits.iter().filter(|it| time.contains(&it.0)) {
                places.add(*ts, *thread, *occasion, UserPlace::clone(place));
            }
            let _ = answer.send(places.to_note());
        }
    }
}
