//! A simulated program, seen from one call stack.

use super::super::{History, Rise};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const WEEK: f64 = 7.0 * 86_400.0;

pub struct Program {
    pub rng: fastrand::Rng,
    /// How long its main phase lasts.
    pub seconds: f64,
    pub live: u64,
    /// It is the size of a cache that is seen.
    pub is_cache: bool,
    history: History,
    micros: u64,
    /// How much its waits vary, from 0 (a metronome) to 1 (a Poisson process).
    irregularity: f64,
}

impl Program {
    /// From two seconds to three weeks long, with half of the runs under a minute.
    pub fn random(seed: u64) -> Self {
        let mut program = Self::regular(2.0);
        program.rng.seed(seed);
        let longest = if program.rng.bool() { 60.0 } else { 3.0 * WEEK };
        program.seconds = program.scale(2.0, longest);
        program.irregularity = [0.0, 0.1, 0.5, 1.0][program.rng.usize(..4)];
        let start_up = program.scale(0.01, 60.0);
        program.sleep(start_up);
        program
    }

    pub fn regular(seconds: f64) -> Self {
        let rng = fastrand::Rng::with_seed(0);
        Self { rng, seconds, live: 0, is_cache: false, history: History::default(), micros: 0, irregularity: 0.0 }
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.rng.f64()
    }

    /// Every order of magnitude is as likely as any other.
    pub fn scale(&mut self, low: f64, high: f64) -> f64 {
        self.between(low.ln(), high.ln()).exp()
    }

    pub fn count(&mut self, low: u64, high: u64) -> u64 {
        self.scale(low as f64, high as f64).round() as u64
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.f64() < probability
    }

    pub fn allocate(&mut self, bytes: u64) {
        self.live += bytes;
        self.history.record(self.micros, self.live);
    }

    pub fn free(&mut self, bytes: u64) {
        self.live -= bytes;
        self.history.record(self.micros, self.live);
    }

    pub fn sleep(&mut self, seconds: f64) {
        self.micros += (seconds * 1e6) as u64;
    }

    /// Takes `seconds` on average.
    pub fn work(&mut self, seconds: f64) {
        let exponential = -(1.0 - self.rng.f64()).ln();
        self.sleep(seconds * (1.0 - self.irregularity + self.irregularity * exponential));
    }

    pub fn work_with_temporary(&mut self, seconds: f64, bytes: u64) {
        self.allocate(bytes);
        self.work(seconds * 0.7);
        self.free(bytes);
        self.work(seconds * 0.3);
    }

    /// Allocates `blocks` blocks over `seconds`, and returns their total size.
    pub fn build_up(&mut self, seconds: f64, blocks: u64, bytes: u64) -> u64 {
        for _ in 0..blocks {
            self.allocate(bytes);
            self.work(seconds / blocks as f64);
        }
        blocks * bytes
    }

    pub fn free_all(&mut self, seconds: f64) {
        for remaining in (1..=20).rev() {
            self.free(self.live / remaining);
            self.sleep(seconds / 20.0);
        }
    }

    /// A kill, or frees and a teardown.
    pub fn end(&mut self) {
        if self.chance(0.6) {
            let (freeing, teardown) = (self.scale(1e-5, 0.1), self.scale(1e-3, 1.0));
            self.free_all(freeing);
            self.sleep(teardown);
        }
    }

    pub fn rise(&self) -> Option<Rise> {
        if self.is_cache { self.history.rise_of_cache(self.micros) } else { self.history.rise(self.micros) }
    }
}
