//! Samples, summed by type and by the reason that they have none.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{DataType, DataTypes, Reason, Target, TouchId};
use crate::Sample;
use crate::report::Count;

/// The samples of one event, by what they touched.
#[derive(Debug, Default)]
pub struct Tally(BTreeMap<TouchId, Count>);

/// The samples that touched one type of one file.
pub struct TypeCounts {
    pub data_type: Rc<DataType>,
    pub object: Rc<str>,
    pub total: Count,
    /// With the offset that each touched.
    pub touches: Vec<(TouchId, u64, Count)>,
}

/// In samples.
#[derive(Default)]
pub struct Statistics {
    pub total: u64,
    pub by_address: u64,
    pub stack_operations: u64,
    pub unknown: BTreeMap<Reason, u64>,
    /// For each mnemonic, those with a type and those without.
    pub instructions: BTreeMap<String, [u64; 2]>,
}

impl Tally {
    pub fn add(&mut self, touch: TouchId, sample: &Sample<'_>) {
        *self.0.entry(touch).or_default() += Count::of(sample);
    }

    /// The hottest first.
    pub fn by_type(&self, types: &DataTypes) -> Vec<TypeCounts> {
        let mut by_name = BTreeMap::<_, Vec<TypeCounts>>::new();
        for (&id, &count) in &self.0 {
            let touch = types.touch(id);
            let Some(access) = touch.access() else { continue };
            let namesakes = by_name.entry((&access.data_type.name, &touch.object)).or_default();
            let known = namesakes.iter().position(|it| it.data_type.is_same(&access.data_type));
            let place = known.unwrap_or_else(|| {
                namesakes.push(TypeCounts {
                    data_type: access.data_type.clone(),
                    object: touch.object.clone(),
                    total: Count::default(),
                    touches: Vec::new(),
                });
                namesakes.len() - 1
            });
            namesakes[place].total += count;
            namesakes[place].touches.push((id, access.offset, count));
        }
        let mut all: Vec<_> = by_name.into_values().flatten().collect();
        all.sort_by_key(|counts| std::cmp::Reverse(counts.total.period));
        all
    }

    pub fn statistics(&self, types: &DataTypes) -> Statistics {
        let mut statistics = Statistics::default();
        for (&id, &Count { samples, .. }) in &self.0 {
            let touch = types.touch(id);
            statistics.total += samples;
            match touch.finding.target {
                Target::Data(_) if touch.is_by_address => statistics.by_address += samples,
                Target::Data(_) => {}
                Target::StackOperation | Target::StackCanary => {
                    statistics.stack_operations += samples
                }
                Target::Unknown(reason) => {
                    *statistics.unknown.entry(reason).or_default() += samples
                }
            }
            if let Some(mnemonic) = &touch.finding.mnemonic {
                let is_unknown = matches!(touch.finding.target, Target::Unknown(_));
                statistics.instructions.entry(mnemonic.clone()).or_default()
                    [usize::from(is_unknown)] += samples;
            }
        }
        statistics
    }
}
