//! Programs of which only a cache is seen. It doubles its step whenever it is full, as XLA's does.

use super::program::{MIB, Program};
use super::{Shape, shapes, share_reported};

struct Cache {
    used: u64,
    next_step: u64,
    limit: u64,
}

impl Cache {
    fn under(p: &mut Program) -> Self {
        p.is_cache = true;
        Self { used: 0, next_step: 2 * MIB, limit: u64::MAX }
    }

    fn keep(&mut self, p: &mut Program, bytes: u64) {
        self.used += bytes;
        if self.used > p.live && p.live < self.limit {
            let step = self.next_step.max(bytes.next_power_of_two());
            p.allocate(step.min(self.limit - p.live));
            self.next_step = 2 * step;
        }
    }

    fn borrow(&mut self, p: &mut Program, bytes: u64) {
        self.keep(p, bytes);
        self.used -= bytes;
    }

    fn keep_steadily(&mut self, p: &mut Program, seconds: f64, arrays: u64, bytes: u64) {
        for _ in 0..arrays {
            self.keep(p, bytes);
            p.work(seconds / arrays as f64);
        }
    }
}

fn kept_arrays(p: &mut Program) {
    let (arrays, bytes) = (p.count(100, 1000), p.count(MIB, 16 * MIB));
    Cache::under(p).keep_steadily(p, p.seconds, arrays, bytes);
}

fn kept_arrays_after_a_warm_up(p: &mut Program) {
    let (mut cache, bytes, compiling) = (Cache::under(p), p.count(MIB, 16 * MIB), p.scale(0.1, 30.));
    cache.keep_steadily(p, 0.01, 4, bytes);
    p.sleep(compiling);
    let arrays = p.count(200, 1000);
    cache.keep_steadily(p, p.seconds, arrays, bytes);
}

fn kept_arrays_up_to_the_limit(p: &mut Program) {
    let (arrays, bytes) = (p.count(100, 1000), p.count(MIB, 16 * MIB));
    Cache { limit: arrays * bytes, ..Cache::under(p) }.keep_steadily(p, p.seconds, arrays, bytes);
}

fn burst_of_weights(p: &mut Program) {
    let (arrays, bytes, loading) = (p.count(20, 500), p.count(MIB, 64 * MIB), p.scale(0.001, 0.4));
    Cache::under(p).keep_steadily(p, loading, arrays, bytes);
    p.sleep(p.seconds);
}

fn slow_load_and_longer_work(p: &mut Program) {
    let (arrays, bytes, share) = (p.count(20, 500), p.count(MIB, 64 * MIB), p.scale(0.01, 0.3));
    Cache::under(p).keep_steadily(p, p.seconds * share, arrays, bytes);
    p.sleep(p.seconds);
}

/// Each function is compiled at its first call, and needs more than the one before.
fn compilations(p: &mut Program) {
    let (mut cache, mut bytes) = (Cache::under(p), MIB);
    for _ in 0..p.count(4, 10) {
        let compiling = p.scale(0.05, 5.);
        p.sleep(compiling);
        bytes = (bytes as f64 * p.between(1.5, 4.)) as u64;
        cache.borrow(p, bytes);
    }
    p.sleep(p.seconds);
}

fn requests_of_random_sizes(p: &mut Program) {
    let (mut cache, requests) = (Cache::under(p), p.count(50, 1000));
    for _ in 0..requests {
        let bytes = p.count(MIB, 2048 * MIB);
        cache.borrow(p, bytes);
        p.work(p.seconds / requests as f64);
    }
}

fn epochs(p: &mut Program) {
    let (mut cache, epochs, bytes) = (Cache::under(p), p.count(4, 20), p.count(MIB, 16 * MIB));
    for _ in 0..epochs {
        cache.keep_steadily(p, p.seconds / epochs as f64, 100, bytes);
        cache.used = 0;
    }
}

#[test]
fn scores_on_caches_that_double() {
    let leaks: &[Shape] = shapes![kept_arrays, kept_arrays_after_a_warm_up, kept_arrays_up_to_the_limit];
    let healthy: &[Shape] =
        shapes![burst_of_weights, slow_load_and_longer_work, compilations, requests_of_random_sizes, epochs];
    let (found, false_alarms) = (share_reported("leaks in caches", leaks), share_reported("healthy caches", healthy));
    assert!(found >= 0.95 && false_alarms <= 0.01, "found {found}, false alarms {false_alarms}");
}

#[test]
fn the_rate_is_that_of_the_leak_and_the_verdict_goes_when_the_next_step_stays_away() {
    let mut p = Program::regular(0.);
    Cache::under(&mut p).keep_steadily(&mut p, 20., 200, 2 * MIB);
    let rise = p.rise().unwrap();
    assert!((rise.per_second / (20 * MIB) as f64 - 1.).abs() < 0.01 && rise.ongoing, "{rise:?}");
    assert_eq!(rise.gained, 508 * MIB);
    p.sleep(11.);
    assert_eq!(p.rise(), None);
}
