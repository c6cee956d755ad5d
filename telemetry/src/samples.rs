//! Series and their values, in a form that both exporters read.

use crate::catalogue::{Kind, Merge, Metric};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// The label value under which all that is past a limit is summed.
pub const OTHER: &str = "other";
/// C++ templates have names of many kilobytes.
const MAX_LABEL_CHARS: usize = 256;

/// Sorted by name. An empty value is left out, which is the same to Prometheus.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels(Vec<(&'static str, String)>);

impl Labels {
    pub const NONE: &Self = &Self(Vec::new());

    pub fn of(name: &'static str, value: impl ToString) -> Self {
        Self::default().and(name, value)
    }

    pub fn and(mut self, name: &'static str, value: impl ToString) -> Self {
        let mut value = value.to_string();
        if let Some((end, _)) = value.char_indices().nth(MAX_LABEL_CHARS) {
            value.truncate(end);
        }
        if !value.is_empty() {
            self.0.insert(self.0.partition_point(|&(known, _)| known < name), (name, value));
        }
        self
    }

    pub fn joined(&self, more: &Self) -> Self {
        let mut all = [&self.0[..], &more.0].concat();
        all.sort_by_key(|&(name, _)| name);
        Self(all)
    }

    /// Without the labels that could take endless values, so that the overflow has a bounded number of series.
    pub fn for_overflow(&self) -> Self {
        let kept = self.0.iter().filter(|(name, _)| !["file", "line"].contains(name));
        let merged = |(name, value): &(&'static str, String)| {
            (*name, if ["function", "by_pid"].contains(name) { OTHER.into() } else { value.clone() })
        };
        Self(kept.map(merged).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.0.iter().map(|(name, value)| (*name, value.as_str()))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Value {
    /// For a histogram, the sum of its values.
    pub number: u64,
    /// A histogram's count in each bucket, and then above the last.
    pub buckets: Vec<u64>,
}

impl Value {
    fn combined(&self, other: &Self, combine: fn(u64, u64) -> u64) -> Self {
        let buckets = self.buckets.iter().zip(&other.buckets).map(|(&ours, &theirs)| combine(ours, theirs));
        Self { number: combine(self.number, other.number), buckets: buckets.collect() }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Samples(BTreeMap<(Metric, Labels), Value>);

impl Samples {
    pub fn add(&mut self, metric: Metric, labels: &Labels, number: u64) {
        self.merge(metric, labels.clone(), &Value { number, buckets: Vec::new() });
    }

    /// Combines `value` with what the series has, in the metric's own way.
    pub fn merge(&mut self, metric: Metric, labels: Labels, value: &Value) {
        let combine = match metric.definition().kind {
            Kind::Gauge(Merge::Least) => u64::min,
            Kind::Gauge(Merge::Most) => u64::max,
            _ => u64::saturating_add,
        };
        let series = self.0.entry((metric, labels));
        series.and_modify(|known| *known = known.combined(value, combine)).or_insert_with(|| value.clone());
    }

    pub fn replace(&mut self, metric: Metric, labels: Labels, value: &Value) {
        self.0.insert((metric, labels), value.clone());
    }

    /// Merges all of `more`, each with `labels` besides its own.
    pub fn merge_all(&mut self, more: &Self, labels: &Labels) {
        more.iter().for_each(|(metric, own, value)| self.merge(metric, own.joined(labels), value));
    }

    /// Raises each series to its value in `latest`, and returns the gains. A total can step back, when the runtime
    /// refuses a free; it then gains nothing until it has passed its highest value.
    pub fn raise_to(&mut self, latest: Self) -> Self {
        let gains = latest.0.into_iter().filter_map(|(series, value)| match self.0.entry(series.clone()) {
            Entry::Vacant(place) => Some((series, place.insert(value).clone())),
            Entry::Occupied(mut place) => {
                let (gain, mark) =
                    (value.combined(place.get(), u64::saturating_sub), value.combined(place.get(), u64::max));
                (place.insert(mark) != *place.get()).then_some((series, gain))
            }
        });
        Self(gains.collect())
    }

    /// In the order of [`Metric::ALL`].
    pub fn iter(&self) -> impl Iterator<Item = (Metric, &Labels, &Value)> {
        self.0.iter().map(|((metric, labels), value)| (*metric, labels, value))
    }

    pub fn of(&self, metric: Metric) -> impl Iterator<Item = (&Labels, &Value)> {
        let from_first = self.0.range((metric, Labels::default())..);
        from_first.take_while(move |((of, _), _)| *of == metric).map(|((_, labels), value)| (labels, value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_total_that_steps_back_is_counted_once() {
        let mut marks = Samples::default();
        let gains = [5, 4, 5, 7].map(|total| {
            let mut latest = Samples::default();
            latest.add(Metric::Frees, Labels::NONE, total);
            marks.raise_to(latest).iter().map(|(_, _, gain)| gain.number).sum::<u64>()
        });
        assert_eq!(gains, [5, 0, 0, 2]);
    }

    #[test]
    fn a_long_label_is_cut_between_characters() {
        let labels = Labels::of("function", "é".repeat(1000));
        assert_eq!(labels.iter().next().unwrap().1, "é".repeat(MAX_LABEL_CHARS));
    }
}
