//! Takes the stacks that a flame graph would draw. They have names and weights, and nothing else.

use std::io;

use super::{Interner, Level, Measure, Place, Row, Stacks};
use crate::flame::Unit;
use crate::flame::inputs::Folded;

impl Stacks {
    pub fn of_folded(folded: &Folded) -> io::Result<Self> {
        let mut stacks = Self::default();
        let name = match folded.unit {
            Unit::Nanoseconds => "time",
            Unit::Samples => "samples",
            Unit::Events => "events",
            _ => "weight",
        };
        let measure = stacks.measures.index_of(Measure {
            name: name.to_owned(),
            is_time: folded.unit == Unit::Nanoseconds,
            is_tracepoint: false,
            has_stacks: true,
        });
        stacks.facts.push(("Subject", folded.subject.clone()));
        stacks.facts.push(("Times", "the stacks are sums, in no order of time".to_owned()));
        let (mut lines, mut names) = (Vec::new(), Interner::default());
        folded.stacks.write_folded(&mut lines)?;
        let lines = String::from_utf8_lossy(&lines);
        for (path, weight) in lines.lines().filter_map(|line| line.rsplit_once(' ')) {
            let stack = stacks.stack_of(path.split(';').map(|name| names.index_of(name)));
            stacks.rows.extend(stack.zip(weight.parse().ok()).map(|(stack, weight)| Row {
                measure,
                task: None,
                stack,
                time_ns: None,
                samples: 0,
                weight,
                text: None,
            }));
        }
        stacks.places.extend(names.values.into_iter().map(|name| Place {
            levels: vec![Level { function: name.into(), ..Level::default() }],
            ..Place::default()
        }));
        Ok(stacks)
    }
}
