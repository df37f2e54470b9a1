//! Values for probes to record; values.c explains the comments.

use std::hint::black_box;

mod drive {
    use std::hint::black_box;

    #[derive(Clone, Copy)]
    pub enum Mode {
        Eco,
        Sport,
    }

    pub struct Gear {
        pub ratio: i32,
        pub weight: f64,
        pub mode: Mode,
        pub limits: (u8, i16),
    }

    pub static mut SHIFTS: i32 = 55;

    impl Gear {
        // expect drive::Gear::shift: steps = -2 | force = true | self.ratio = 19 | self->weight = 12.5
        // expect drive::Gear::shift: self.mode = Sport | self.limits.1 = -300 | SHIFTS = 55
        // expect Gear::shift%return: $retval = 18
        #[inline(never)]
        pub fn shift(&mut self, steps: i32, force: bool) -> i32 {
            black_box(&mut *self).ratio + steps + i32::from(force)
        }
    }

    pub trait Service {
        fn service(&self, hours: u16);
    }

    impl Service for Gear {
        // expect drive::Gear::service: hours = 0x1f4
        #[inline(never)]
        fn service(&self, hours: u16) {
            black_box((self, hours));
        }
    }
}

// expect values::twice: item = -21 then 0x15
#[inline(never)]
fn twice<T: Copy>(item: T) {
    black_box([item, item]);
}

// expect slices: name.length = 0x4 | ?name = "idle" | samples[1] = -20 | ratio = 1.5 | borrowed = 99
#[inline(never)]
fn slices(name: &str, samples: &[i32], ratio: f32, borrowed: &i64) {
    black_box((name, samples, ratio, borrowed));
}

// expect by_value: gear.ratio = 19 | pair.0 = 3 | pair.1 = -4
#[inline(never)]
fn by_value(mut gear: drive::Gear, pair: (i32, i32)) {
    gear.ratio += 100;
    black_box((&gear, pair));
}

#[inline(never)]
fn locals(seed: i32) {
    let doubled = black_box(seed * 2);
    let table = [seed, seed + 1, seed + 2];
    black_box(&table);
    // expect here: doubled = 14 | table[2] = 9
    emit(doubled);
    let doubled = doubled + 100;
    emit(0);
    // expect here: doubled:s32 = 114
    emit(doubled);
}

#[inline(never)]
fn emit(number: i32) {
    black_box(number);
}

fn main() {
    use drive::{Gear, Mode, Service};
    let mut gear = Gear { ratio: 19, weight: 12.5, mode: Mode::Sport, limits: (1, -300) };
    black_box((&raw mut drive::SHIFTS, Mode::Eco, gear.weight, gear.mode, gear.limits));
    black_box(black_box(&mut gear).shift(black_box(-2), black_box(true)));
    gear.service(black_box(500));
    twice(black_box(-21_i32));
    twice(black_box(21_u64));
    slices(black_box("idle"), black_box(&[10, -20]), black_box(1.5), black_box(&99));
    by_value(gear, black_box((3, -4)));
    locals(black_box(7));
}
