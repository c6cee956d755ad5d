//! The counters of a bounded number of executables, and of the node.

use crate::catalogue::Metric::{NodeAllocations, NodeDropped, NodeEnded, NodeEvents};
use crate::catalogue::Scope;
use crate::samples::{Labels, OTHER, Samples};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use syclscope_proto::names::Named;
use syclscope_proto::v1::End;

const MOST: usize = 64;
/// An executable that has done nothing for this long gives up its place to a new one.
const IDLE: Duration = Duration::from_secs(3600);

pub struct Programs {
    by_name: BTreeMap<String, (Samples, Instant)>,
    other: Samples,
    node: Samples,
}

impl Default for Programs {
    /// The node's counters start at 0, since Prometheus's `increase()` misses a series's first value.
    fn default() -> Self {
        let mut node = Samples::default();
        for metric in [NodeAllocations, NodeEvents, NodeDropped] {
            node.add(metric, Labels::NONE, 0);
        }
        for end in End::all().filter(|&end| end != End::Running) {
            node.add(NodeEnded, &Labels::of("end", end.name()), 0);
        }
        Self { by_name: BTreeMap::new(), other: Samples::default(), node }
    }
}

impl Programs {
    /// Adds the gains, and returns the label that they were counted under: the executable's name, or `other`.
    pub fn count(&mut self, executable: &str, gains: &Samples, now: Instant) -> Labels {
        let (counters, name) = if self.has_place_for(executable, now) {
            let (counters, active) = self.by_name.entry(executable.into()).or_insert((Samples::default(), now));
            *active = now;
            (counters, executable)
        } else {
            (&mut self.other, OTHER)
        };
        for (metric, labels, gain) in gains.iter() {
            let owner = if metric.definition().scope == Scope::Node { &mut self.node } else { &mut *counters };
            owner.merge(metric, labels.clone(), gain);
        }
        Labels::of("executable", name)
    }

    fn has_place_for(&mut self, executable: &str, now: Instant) -> bool {
        if self.by_name.contains_key(executable) || self.by_name.len() < MOST {
            // An executable called `other` would share the overflow's series, and make it fall by giving up its place.
            return executable != OTHER;
        }
        let idlest = self.by_name.iter().min_by_key(|(_, (_, active))| *active);
        let idle = idlest.filter(|(_, (_, active))| now - *active > IDLE).map(|(name, _)| name.clone());
        executable != OTHER && idle.and_then(|name| self.by_name.remove(&name)).is_some()
    }

    pub fn show(&self, samples: &mut Samples) {
        for (name, (counters, _)) in &self.by_name {
            samples.merge_all(counters, &Labels::of("executable", name));
        }
        samples.merge_all(&self.other, &Labels::of("executable", OTHER));
        samples.merge_all(&self.node, Labels::NONE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalogue::Metric::Events;

    #[test]
    fn a_new_executable_takes_only_an_idle_ones_place() {
        let (mut programs, mut gains, start) = (Programs::default(), Samples::default(), Instant::now());
        gains.add(Events, Labels::NONE, 1);
        let mut has_own = |name: &str, now| programs.count(name, &gains, now) != Labels::of("executable", OTHER);
        assert!((0..MOST).all(|number| has_own(&number.to_string(), start + Duration::from_secs(number as u64))));
        assert!(!has_own("late", start + IDLE));
        let later = start + IDLE + Duration::from_millis(500);
        assert!(has_own("late", later));
        assert!(!has_own("later", later) && !has_own("0", later) && has_own("1", later));
    }
}
