//! The catalogue's metrics as the SDK's instruments.

use super::attributes;
use crate::catalogue::{Definition, Kind, Metric};
use crate::samples::{Labels, Samples, Value};
use crate::tracker::Tracker;
use opentelemetry::metrics::{AsyncInstrument, Histogram, MeterProvider};
use opentelemetry_otlp::MetricExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::{Aggregation, Instrument, SdkMeterProvider, Stream};
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

/// Above what the tracker lets one metric have, so that the SDK sums nothing by itself.
const MOST_SERIES: usize = 20_000;

pub struct Meters {
    provider: SdkMeterProvider,
    histograms: Vec<(Metric, Histogram<f64>)>,
}

/// One snapshot for the callbacks of one export.
struct Observations {
    tracker: Arc<Tracker>,
    snapshot: Samples,
    unread: BTreeSet<Metric>,
}

impl Observations {
    fn observe(&mut self, metric: Metric, instrument: &dyn AsyncInstrument<f64>) {
        // The SDK does not say when an export begins. A metric that is asked for again shows that a new one has.
        if !self.unread.remove(&metric) {
            self.snapshot = self.tracker.snapshot();
            self.unread = Metric::ALL.iter().copied().filter(|&other| other != metric).collect();
        }
        for (labels, value) in self.snapshot.of(metric) {
            instrument.observe(metric.definition().unit.export(value.number as f64), &attributes(labels));
        }
    }
}

impl Meters {
    pub fn new(exporter: MetricExporter, resource: Resource, tracker: &Arc<Tracker>) -> Self {
        let provider = SdkMeterProvider::builder()
            .with_resource(resource)
            .with_periodic_exporter(exporter)
            .with_view(view)
            .build();
        let observations = Observations { tracker: tracker.clone(), snapshot: Samples::default(), unread: [].into() };
        let (meter, observations) = (provider.meter("syclscope"), Arc::new(Mutex::new(observations)));
        let mut histograms = Vec::new();
        for &metric in Metric::ALL {
            let (Definition { name, kind, unit, help, .. }, observations) = (metric.definition(), observations.clone());
            let observe = move |to: &dyn AsyncInstrument<f64>| observations.lock().unwrap().observe(metric, to);
            let (name, help, unit) = (*name, *help, unit.ucum());
            match kind {
                Kind::Gauge(_) => {
                    meter
                        .f64_observable_gauge(name)
                        .with_description(help)
                        .with_unit(unit)
                        .with_callback(observe)
                        .build();
                }
                Kind::Counter => {
                    meter
                        .f64_observable_counter(name)
                        .with_description(help)
                        .with_unit(unit)
                        .with_callback(observe)
                        .build();
                }
                Kind::Histogram(_) => {
                    histograms.push((metric, meter.f64_histogram(name).with_description(help).with_unit(unit).build()));
                }
            }
        }
        Self { provider, histograms }
    }

    /// The SDK takes a histogram's values only one by one. We have only counts, so it gets stand-ins for the values.
    pub fn record(&self, gains: &Samples, executable: &Labels) {
        for (metric, histogram) in &self.histograms {
            for (labels, gain) in gains.of(*metric) {
                let series = histogram.bind(&attributes(&labels.joined(executable)));
                for (value, count) in stand_ins(metric.definition(), gain) {
                    (0..count).for_each(|_| series.record(value));
                }
            }
        }
    }

    pub fn shut_down(self) {
        // The SDK has logged the cause.
        let _ = self.provider.shutdown();
    }
}

fn view(instrument: &Instrument) -> Option<Stream> {
    let definition = Metric::ALL.iter().map(|metric| metric.definition()).find(|it| it.name == instrument.name())?;
    let stream = match definition.kind {
        // No minimum or maximum is recorded, since they would be those of the stand-ins.
        Kind::Histogram(_) => Stream::builder().with_aggregation(Aggregation::ExplicitBucketHistogram {
            boundaries: definition.bounds().collect(),
            record_min_max: false,
        }),
        _ => Stream::builder().with_cardinality_limit(MOST_SERIES),
    };
    stream.build().ok()
}

/// Values that give the same histogram again: one for each bucket, with that bucket's count. Each lies at the same
/// fraction of its bucket's width, chosen so that the sum is right too.
fn stand_ins(definition: &Definition, histogram: &Value) -> impl Iterator<Item = (f64, u64)> {
    let bounds = || definition.powers().iter().map(|power| (1u64 << power) as f64);
    let lows = [0.0].into_iter().chain(bounds().map(|bound| bound + 1.0));
    let buckets: Vec<_> = lows.zip(bounds().chain([u64::MAX as f64])).zip(histogram.buckets.iter().copied()).collect();
    let least: f64 = buckets.iter().map(|&((low, _), count)| low * count as f64).sum();
    let room: f64 = buckets.iter().map(|&((low, high), count)| (high - low) * count as f64).sum();
    let (part, unit) = (((histogram.number as f64 - least) / room).clamp(0.0, 1.0), definition.unit);
    buckets.into_iter().map(move |((low, high), count)| (unit.export(low + part * (high - low)), count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stand_ins_keep_the_buckets_and_the_sum() {
        let definition = Metric::Sizes.definition();
        let bucket_of = |value: f64| definition.bounds().take_while(|&bound| bound < value).count();
        for values in [&[0][..], &[64, 64], &[65], &[1, 64, 65, 4096, 5000, 1 << 36], &[3, 1 << 40]] {
            let mut histogram = Value { number: values.iter().sum(), buckets: vec![0; definition.powers().len() + 1] };
            values.iter().for_each(|&value| histogram.buckets[bucket_of(value as f64)] += 1);
            let mut sum = 0.0;
            for (value, count) in stand_ins(definition, &histogram).filter(|&(_, count)| count > 0) {
                assert_eq!(histogram.buckets[bucket_of(value)], count, "{values:?}");
                sum += value * count as f64;
            }
            assert_eq!(sum.round() as u64, histogram.number);
        }
    }
}
