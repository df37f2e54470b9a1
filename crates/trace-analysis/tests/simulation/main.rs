//! Plants a cause in a simulated loop, and looks for it in the trace.

mod machine;
mod many_threads;

use machine::{Machine, Op, STEP_NS};
use trace_analysis::gaps::Gaps;
use trace_analysis::root_cause::{
    Answer, Cases, CodePlace, Delay, Explanation, Finder, Kind, Limit, Missing, Occasion,
    UserPlace, UserPlaces, Victim,
};
use trace_analysis::scheduler::Scheduler;
use trace_analysis::{Observation, Observer, Pass, analyse};
use trace_format::Trace;

const ROUNDS: u64 = 8;
const PERIOD: u64 = 40;
const EXIT: Op = Op::Event("sys_exit_any");
/// Kernel priorities: lower is more urgent.
const HOG: i32 = 9;
const LOOP: i32 = 19;
const STAGE: i32 = 59;
const MEDIUM: i32 = 69;
const LOW: i32 = 89;
const NORMAL: i32 = 120;

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % limit
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    None,
    Hog,
    Inversion,
    IrqsOff,
    PreemptOff,
    Throttle,
    PageFaults,
    SystemCall,
    Disk,
    OwnWork,
    Sleep,
}

const FAULTS: [Fault; 11] = {
    use Fault::*;
    [
        None, Hog, Inversion, IrqsOff, PreemptOff, Throttle, PageFaults, SystemCall, Disk, OwnWork,
        Sleep,
    ]
};

struct Planted {
    machine: Machine,
    /// The loop, and the stages that it waits for, one through the other.
    chain: Vec<i32>,
    root: Option<(Kind, i32)>,
    delay_ns: u64,
}

fn call(name: &'static str, op: Op) -> [Op; 3] {
    [Op::Event(name), op, EXIT]
}

/// A loop that waits for up to five stages each round, among busy tasks that do it no harm.
fn plant(fault: Fault, random: &mut Random) -> Planted {
    let cpus = 1 + random.below(4);
    let mut machine = Machine::new(cpus as usize);
    let (depth, late_round, delay) =
        (random.below(6), 3 + random.below(3), 120 + random.below(200));
    let just_before = late_round * PERIOD - 2;
    let lock = machine.semaphore(1);
    let extra = match fault {
        Fault::Inversion => {
            [&call("sys_enter_futex", Op::Down(lock))[..], &[Op::Up(lock)]].concat()
        }
        Fault::PageFaults => [Op::Event("page_fault_user"), Op::Run(1)].repeat(delay as usize),
        Fault::SystemCall => call("sys_enter_fsync", Op::Run(delay)).into(),
        Fault::Disk => call("sys_enter_fsync", Op::Disk(delay)).into(),
        Fault::OwnWork => vec![Op::Run(delay)],
        Fault::Sleep => call("sys_enter_nanosleep", Op::Sleep(delay)).into(),
        _ => Vec::new(),
    };

    let links: Vec<_> = (0..depth).map(|_| (machine.semaphore(0), machine.semaphore(0))).collect();
    let (mut chain, mut last_cpu) = (Vec::new(), 0);
    for level in 0..=depth as usize {
        let wait = ["sys_enter_futex", "sys_enter_read"][random.below(2) as usize];
        let (mut program, above) = (Vec::new(), level.checked_sub(1).map(|above| links[above]));
        for round in 1..=ROUNDS {
            match above {
                Some((request, _)) => program.extend(call(wait, Op::Down(request))),
                None if round <= late_round => program.push(Op::SleepUntil(round * PERIOD)),
                None => program.push(Op::Sleep(PERIOD - depth)),
            }
            program.extend(above.is_none().then_some(Op::Event("round")));
            program.push(Op::Run(1 + random.below(2)));
            match links.get(level) {
                Some(&(request, reply)) => {
                    program.push(Op::Up(request));
                    program.extend(call(wait, Op::Down(reply)));
                }
                None if round == late_round => program.extend(&extra),
                None => {}
            }
            program.extend(above.map(|(_, reply)| Op::Up(reply)));
        }
        last_cpu = if level == 0 { 0 } else { random.below(cpus) as usize };
        chain.push(machine.spawn(if level == 0 { LOOP } else { STAGE }, last_cpu, program));
    }
    for cpu in (0..cpus as usize).filter(|_| random.below(2) == 0) {
        machine.spawn(NORMAL, cpu, [Op::Run(u64::MAX)]);
    }

    let (start, last) = (Op::SleepUntil(just_before), chain[chain.len() - 1]);
    let root = match fault {
        Fault::None => None,
        Fault::Hog => {
            Some((Kind::Preempted, machine.spawn(HOG, last_cpu, [start, Op::Run(delay)])))
        }
        Fault::Inversion => {
            let (go, cpu) = (machine.semaphore(0), random.below(cpus) as usize);
            machine.spawn(LOW, cpu, [start, Op::Down(lock), Op::Up(go), Op::Run(1), Op::Up(lock)]);
            Some((
                Kind::PriorityInversion,
                machine.spawn(MEDIUM, cpu, [Op::Down(go), Op::Run(delay)]),
            ))
        }
        Fault::IrqsOff | Fault::PreemptOff => {
            let (kind, off) = match fault {
                Fault::IrqsOff => (Kind::IrqsOff, Op::IrqsOff as fn(bool) -> Op),
                _ => (Kind::PreemptOff, Op::PreemptOff as fn(bool) -> Op),
            };
            let driver =
                machine.spawn(NORMAL - 1, 0, [start, off(true), Op::Run(delay), off(false)]);
            machine.has_irq_events = random.below(2) == 0;
            machine.mark_as_kernel_thread(driver);
            Some((kind, driver))
        }
        Fault::Throttle => {
            machine.throttled = just_before..just_before + delay;
            Some((Kind::Throttled(Limit::RealTime), machine.spawn(LOW, 0, [Op::Run(u64::MAX)])))
        }
        Fault::PageFaults => Some((Kind::PageFaults, last)),
        Fault::SystemCall => Some((Kind::SystemCall, last)),
        Fault::Disk => Some((Kind::Io, last)),
        Fault::OwnWork => Some((Kind::Running, last)),
        Fault::Sleep => Some((Kind::Sleep, last)),
    };
    machine.run_until_end_of(chain[0]);
    Planted { machine, chain, root, delay_ns: delay * STEP_NS }
}

struct Rounds(Scheduler, Gaps);

impl Observer for Rounds {
    fn observe(&mut self, seen: &Observation<'_>, pass: &Pass<'_>) {
        self.0.observe(seen, |_| {});
        if pass.event.and_then(|event| event.format()).is_some_and(|it| it.name() == "round") {
            self.1.hit(seen, &mut self.0);
        }
    }
}

fn explain(trace: &Trace, delays: &[Delay]) -> Vec<Explanation> {
    explain_with(&UserPlaces::default(), trace, delays)
}

fn explain_with(places: &UserPlaces, trace: &Trace, delays: &[Delay]) -> Vec<Explanation> {
    analyse(trace, || Finder::new(trace.metadata().symbols(), places, delays)).observer.finish()
}

fn why(trace: &Trace) -> Answer {
    let Rounds(scheduler, gaps) =
        analyse(trace, || Rounds(Scheduler::default(), Gaps::new(10, None))).observer;
    let cases = Cases::of_gaps(&gaps.finish(&scheduler));
    cases.answer(explain(trace, cases.delays()))
}

#[test]
fn the_planted_root_is_found_in_each_of_a_thousand_simulations() {
    let mut failures = Vec::new();
    for seed in 0..1000 {
        let fault = FAULTS[seed % FAULTS.len()];
        let Planted { machine, chain, root, delay_ns } = plant(fault, &mut Random(seed as u64));
        let answer = why(&machine.trace.open());
        let cause = answer.findings.first().map(|finding| &finding.cause);
        // The simulator has one limit, which the trace does not name.
        let found = cause.map(|cause| match cause.kind {
            Kind::Throttled(_) => (Kind::Throttled(Limit::RealTime), cause.pid.unwrap_or(0)),
            kind => (kind, cause.pid.unwrap_or(0)),
        });
        let is_whole = answer.worst.iter().all(|gap| {
            gap.parts.iter().map(|part| part.total_ns).sum::<u64>() == gap.time.end - gap.time.start
        });
        let is_as_long = cause.is_none_or(|cause| cause.total_ns.abs_diff(delay_ns) < delay_ns / 4);
        let is_in_a_stage =
            root.is_some_and(|(_, pid)| chain.contains(&pid)) || fault == Fault::Inversion;
        let has_chain = cause.filter(|_| is_in_a_stage).is_none_or(|cause| {
            cause.chain.iter().map(|link| link.pid).take(chain.len()).eq(chain.iter().copied())
        });
        if found != root || !is_whole || !is_as_long || !has_chain {
            failures
                .push(format!("seed {seed}, {fault:?}: {root:?} of {delay_ns} ns, not {cause:?}"));
        }
    }
    assert!(failures.is_empty(), "{}: {:#?}", failures.len(), &failures[..failures.len().min(12)]);
}

#[test]
fn no_link_is_made_across_a_loss() {
    let mut machine = Machine::new(2);
    let reply = machine.semaphore(0);
    let victim = machine.spawn(LOOP, 0, [Op::Run(1), Op::Down(reply), Op::Run(1)]);
    let first = machine.spawn(HOG, 1, [Op::Run(100)]);
    machine.spawn(STAGE, 1, [Op::Run(100), Op::Up(reply)]);
    let delay =
        [Delay { time: 3 * STEP_NS..200 * STEP_NS, cpu: 0, victim: Victim::Thread(victim) }];
    machine.run_until_end_of(first);
    machine.trace.lost(1, trace_format::Lost::Unknown);
    machine.run_until_end_of(victim);
    let parts = explain(&machine.trace.open(), &delay).remove(0).parts;
    let parts: Vec<_> = parts.iter().map(|part| (part.kind, part.pid, part.missing)).collect();
    assert_eq!(parts, [(Kind::Unknown, None, Some(Missing::LostEvents))]);
}

#[test]
fn a_late_timer_over_a_user_task_is_not_called_interrupts_off() {
    let mut machine = Machine::new(1);
    let victim = machine.spawn(LOOP, 0, [Op::SleepUntil(10), Op::Run(1)]);
    // So a CPU looks that its hypervisor has stalled.
    machine.spawn(NORMAL, 0, [Op::IrqsOff(true), Op::Run(100), Op::IrqsOff(false), Op::Run(9)]);
    machine.run_until_end_of(victim);
    let delay =
        [Delay { time: 2 * STEP_NS..102 * STEP_NS, cpu: 0, victim: Victim::Thread(victim) }];
    let root = explain(&machine.trace.open(), &delay).remove(0).parts.remove(0);
    assert_eq!((root.kind, root.missing), (Kind::TimerLate, Some(Missing::InterruptStacks)));
}

#[test]
fn a_later_waiter_that_gets_the_lock_first_is_not_the_cause() {
    let mut machine = Machine::new(3);
    let (lock, go) = (machine.semaphore(1), machine.semaphore(0));
    let take = call("sys_enter_futex", Op::Down(lock));
    // The simulator hands a lock to the waiter that was spawned first.
    machine.spawn(HOG, 2, [&[Op::SleepUntil(190)][..], &take, &[Op::Up(lock)]].concat());
    let victim = machine.spawn(LOOP, 0, [&[Op::SleepUntil(10)][..], &take].concat());
    machine.spawn(
        LOW,
        1,
        [Op::SleepUntil(5), Op::Down(lock), Op::Up(go), Op::Run(1), Op::Up(lock)],
    );
    let medium = machine.spawn(MEDIUM, 1, [Op::Down(go), Op::Run(200)]);
    machine.run_until_end_of(victim);
    let delay =
        [Delay { time: 11 * STEP_NS..205 * STEP_NS, cpu: 0, victim: Victim::Thread(victim) }];
    let root = explain(&machine.trace.open(), &delay).remove(0).parts.remove(0);
    assert_eq!((root.kind, root.pid), (Kind::PriorityInversion, Some(medium)));
    assert!(root.total_ns > 190 * STEP_NS, "{root:?}");
}

#[test]
fn faults_without_samples_take_the_place_of_their_instruction() {
    let mut machine = Machine::new(1);
    let victim = machine.spawn(LOOP, 0, [Op::Event("page_fault_user"), Op::Run(1)].repeat(100));
    machine.run_until_end_of(victim);
    let trace = machine.trace.open();
    let delay =
        [Delay { time: 10 * STEP_NS..90 * STEP_NS, cpu: 0, victim: Victim::Thread(victim) }];
    let root_place =
        |places: &UserPlaces| explain_with(places, &trace, &delay).remove(0).parts.remove(0).at;

    let (mut places, address) = (UserPlaces::default(), 1);
    let place = UserPlace { function: "fill".to_owned(), ..UserPlace::default() };
    places.add(2 * STEP_NS, victim, Occasion::Fault, place.clone());
    assert_eq!(root_place(&places), Some(CodePlace::UserAddress(address)));
    places.add_instruction(victim, address, &place);
    assert_eq!(root_place(&places), Some(CodePlace::User(place.into())));
}
