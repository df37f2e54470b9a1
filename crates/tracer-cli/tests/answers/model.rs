//! The model, as a library's user reads it.

use trace_analysis::model::{self, Fact, SliceKind};
use trace_analysis::scheduler::TaskState;
use trace_analysis::{Observation, Observer, Pass, analyse};
use trace_input::Input;

use crate::scene::{HOG, LOOP, Scene};

fn open(scene: &Scene) -> Input {
    Input::open([scene.file().path()]).unwrap()
}

/// Each slice's kind, name, start and end in microseconds, and depth.
fn slices(scene: &Scene) -> Vec<(SliceKind, String, u64, u64, usize)> {
    let mut slices = Vec::new();
    model::read(&open(scene), |fact, _| {
        if let Fact::Slice(slice) = fact {
            slices.push((
                slice.kind,
                slice.name.to_owned(),
                slice.start / 1000,
                slice.end / 1000,
                slice.depth,
            ));
        }
    });
    slices
}

#[test]
fn each_kind_of_pair_becomes_a_slice() {
    let mut scene = Scene::new();
    scene.marker(10, "B|10|frame").marker(20, "B|10|draw").marker(30, "E|10").marker(40, "E|10");
    scene.probe(0, 50, LOOP, "f").probe(0, 60, LOOP, "f__return");
    scene.toggle(70, LOOP, "irq_disable", "inner").toggle(80, LOOP, "irq_enable", "inner");
    scene.graph(0, 90, "entry", "outer", 0).graph(0, 100, "exit", "outer", 0);
    scene.event(0, 110, LOOP, "irq_handler_entry", &[5.into(), "eth0".into()]);
    scene.event(0, 120, LOOP, "irq_handler_exit", &[5.into()]);
    let expected = [
        (SliceKind::Marker, "draw", 20, 30, 1),
        (SliceKind::Marker, "frame", 10, 40, 0),
        (SliceKind::Probe, "f", 50, 60, 0),
        (SliceKind::InterruptsOff, "inner", 70, 80, 0),
        (SliceKind::Call, "outer", 90, 100, 0),
        (SliceKind::Interrupt, "eth0", 110, 120, 0),
    ];
    assert_eq!(
        slices(&scene),
        expected.map(|(kind, name, start, end, depth)| (kind, name.to_owned(), start, end, depth))
    );
}

#[test]
fn no_slice_spans_a_loss_that_another_cpu_marks_later() {
    let mut scene = Scene::new();
    scene.probe(1, 5, HOG, "f").probe(0, 10, LOOP, "f").probe(0, 500, LOOP, "f__return");
    scene.lost(1).probe(1, 600, HOG, "f__return");
    scene.probe(0, 700, LOOP, "f").probe(0, 707, LOOP, "f__return");
    assert_eq!(slices(&scene), [(SliceKind::Probe, "f".to_owned(), 700, 707, 0)]);
}

#[test]
fn states_and_counters_are_read() {
    let mut scene = Scene::new();
    scene.switch(0, 10, HOG, 1, LOOP).wake(0, 30, LOOP, HOG, 0).marker(35, "C|10|queue|7");
    scene.switch(0, 45, LOOP, 0x100, HOG);
    let (mut states, mut counters) = (Vec::new(), Vec::new());
    model::read(&open(&scene), |fact, _| match fact {
        Fact::State(state) if state.pid == HOG && state.end > state.start => {
            states.push((state.state, state.start, state.end));
        }
        Fact::Counter(counter) => counters.push((counter.name.to_owned(), counter.value)),
        _ => {}
    });
    assert_eq!(states, [(TaskState::Sleeping, 10_000, 30_000), (TaskState::Woken, 30_000, 45_000)]);
    assert_eq!(counters, [("queue".to_owned(), 7)]);
}

#[test]
fn a_thread_has_one_name_and_a_name_at_each_time() {
    struct Nothing;
    impl Observer for Nothing {
        fn observe(&mut self, _: &Observation<'_>, _: &Pass<'_>) {}
    }
    let mut scene = Scene::new();
    scene.wake_as(10, 77, "bash").wake_as(20, 77, "df");
    let threads = analyse(&open(&scene), || Nothing).threads;
    let names = [
        threads.name(77),
        threads.name_at(77, 15_000),
        threads.name_at(77, 20_000),
        threads.name(78),
    ];
    assert_eq!(names, ["bash", "bash", "df", "<...>"]);
}
