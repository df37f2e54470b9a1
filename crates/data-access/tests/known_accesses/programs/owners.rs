//! Boxes, slices, vectors, enums and trait objects.

#![no_std]
#![allow(static_mut_refs)]

extern crate alloc;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::alloc::{GlobalAlloc, Layout};
use core::cell::Cell;

unsafe extern "C" {
    safe fn declare(start: *const u8, count: usize, marker: *const u8);
    safe fn forget(start: *const u8);
    safe fn take(bytes: usize) -> *mut u8;
    safe fn opaque(value: isize) -> isize;
}

macro_rules! known {
    ($type:ty, $start:expr, $count:expr) => {{
        #[used]
        static mut MARKER: *const $type = core::ptr::null();
        let start: *const $type = $start;
        declare(start.cast(), $count, (&raw const MARKER).cast());
    }};
}

macro_rules! boxed {
    ($type:ty, $value:expr) => {{
        let boxed: Box<$type> = Box::new($value);
        known!($type, &*boxed, 1);
        boxed
    }};
}

struct Heap;

unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        take(layout.size())
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static HEAP: Heap = Heap;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}

#[derive(Clone, Copy)]
pub struct Point {
    x: f32,
    y: f32,
}

pub struct Body {
    position: Point,
    velocity: Point,
    mass: u64,
    bounces: u8,
}

pub struct Node {
    key: isize,
    visits: Cell<u32>,
    left: Option<Box<Node>>,
    right: Option<Box<Node>>,
}

pub enum Command {
    Move { body: usize, by: Point },
    Weigh(u64),
    Look(Box<Node>),
    Rest,
}

pub struct Counters {
    steps: usize,
    by_bounces: [u32; 4],
}

pub struct World {
    bodies: Vec<Body>,
    root: Option<Box<Node>>,
    counters: Counters,
    force: Box<dyn Force>,
}

pub trait Force {
    fn apply(&mut self, body: &mut Body);
}

struct Gravity {
    pull: f32,
    uses: u32,
}

static mut TOTAL: Counters = Counters { steps: 0, by_bounces: [0; 4] };

impl Force for Gravity {
    fn apply(&mut self, body: &mut Body) {
        body.velocity.y -= self.pull;
        self.uses += 1;
    }
}

#[inline(never)]
fn advance(bodies: &mut [Body], counters: &mut Counters) {
    for body in bodies.iter_mut() {
        body.position.x += body.velocity.x;
        body.position.y += body.velocity.y;
        if body.position.y < 0.0 {
            body.bounces += 1;
        }
        counters.by_bounces[usize::from(body.bounces & 3)] += 1;
    }
    counters.steps += 1;
}

#[inline(never)]
fn heaviest(bodies: &[Body]) -> u64 {
    let moving = bodies.iter().filter(|body| body.velocity.y != 0.0);
    moving.map(|body| body.mass + u64::from(body.bounces)).max().unwrap_or(0)
}

#[inline(never)]
fn insert(place: &mut Option<Box<Node>>, key: isize) {
    match place {
        Some(node) if key < node.key => insert(&mut node.left, key),
        Some(node) => insert(&mut node.right, key),
        None => *place = Some(boxed!(Node, Node { key, visits: Cell::new(0), left: None, right: None })),
    }
}

#[inline(never)]
fn depth(mut node: &Node, key: isize) -> u32 {
    loop {
        node.visits.set(node.visits.get() + 1);
        match if key < node.key { &node.left } else { &node.right } {
            Some(next) => node = next,
            None => return node.visits.get(),
        }
    }
}

impl World {
    #[inline(never)]
    fn obey(&mut self, command: &Command) {
        match command {
            Command::Move { body, by } => {
                self.bodies[*body].position.x += by.x;
                self.bodies[*body].velocity.y = by.y;
            }
            Command::Weigh(mass) => self.bodies[0].mass += mass,
            Command::Look(node) => self.counters.steps += node.key as usize,
            Command::Rest => self.counters.steps = 0,
        }
    }

    #[inline(never)]
    fn step(&mut self) {
        for index in 0..self.bodies.len() {
            self.force.apply(&mut self.bodies[index]);
        }
        advance(&mut self.bodies, &mut self.counters);
        if let Some(root) = &self.root {
            self.counters.steps += depth(root, opaque(5)) as usize + root.key as usize;
        }
    }
}

#[derive(Clone, Copy)]
pub struct Impact {
    mass: u64,
    reach: u32,
    spare: u32,
    bounces: u8,
}

#[derive(Clone, Copy)]
pub struct Echo {
    mass: u64,
    reach: u32,
    spare: u32,
    bounces: u8,
}

/// On arm64 the debug information misplaces the pointer that runs backwards.
#[inline(never)]
fn mirror(impacts: &[Impact], echoes: &mut [Echo]) {
    for (impact, echo) in impacts.iter().zip(echoes.iter_mut().rev()) {
        echo.mass = impact.mass;
        echo.reach = impact.reach + impact.spare;
        echo.bounces = impact.bounces;
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn run() {
    let count = opaque(9) as usize;
    let force = boxed!(Gravity, Gravity { pull: 0.5, uses: 0 });
    let counters = Counters { steps: 0, by_bounces: [0; 4] };
    let bodies = Vec::with_capacity(count);
    let mut world = boxed!(World, World { bodies, root: None, counters, force });
    known!(Body, world.bodies.as_ptr(), count);
    for index in 0..count {
        let position = Point { x: index as f32, y: 1.0 };
        world.bodies.push(Body { position, velocity: position, mass: index as u64, bounces: 0 });
        insert(&mut world.root, (index as isize * 5 + 3) & 7);
    }
    let node = boxed!(Node, Node { key: opaque(1), visits: Cell::new(0), left: None, right: None });
    let by = Point { x: 1.0, y: -3.0 };
    let commands = [Command::Move { body: 2, by }, Command::Weigh(7), Command::Look(node), Command::Rest];
    known!(Command, commands.as_ptr(), commands.len());
    for command in &commands {
        world.obey(command);
        world.step();
        unsafe {
            TOTAL.steps += world.counters.steps;
            advance(&mut world.bodies, &mut TOTAL);
        }
    }
    forget(commands.as_ptr().cast());
    opaque(heaviest(&world.bodies) as isize);
    if cfg!(target_arch = "aarch64") {
        let impacts = alloc::vec![Impact { mass: 0, reach: 0, spare: 0, bounces: 0 }; count];
        known!(Impact, impacts.as_ptr(), count);
        let mut echoes = alloc::vec![Echo { mass: 0, reach: 0, spare: 0, bounces: 0 }; opaque(4) as usize];
        known!(Echo, echoes.as_ptr(), echoes.len());
        mirror(&impacts, &mut echoes);
        opaque(echoes[opaque(1) as usize].spare as isize);
    }
}
