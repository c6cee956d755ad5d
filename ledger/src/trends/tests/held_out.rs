//! Shapes written after the thresholds were fixed. One that is used to change a threshold belongs in `tuned`.

use std::collections::VecDeque;

use super::program::{KIB, MIB, Program};
use super::{Shape, shapes};

pub const LEAKS: &[Shape] =
    shapes![backlog, leak_under_daily_load, heavy_tailed_leak, partial_clean_up, concatenated_results, leak_in_bursts];

pub const HEALTHY: &[Shape] =
    shapes![daily_load, sliding_window, garbage_collected, forward_and_backward, swapped_models, bucketed_workspaces];

/// A consumer that is slower than its producer.
fn backlog(p: &mut Program) {
    let (events, produces) = (p.count(500, 4000), p.between(0.58, 0.8));
    for _ in 0..events {
        if p.chance(produces) {
            p.allocate(MIB);
        } else if p.live > 0 {
            p.free(MIB);
        }
        p.work(p.seconds / events as f64);
    }
}

fn serve_daily_load(p: &mut Program, days: f64, leaked_per_step: u64) {
    let (steps, phase) = (2000, p.rng.f64());
    let mut in_use = 0;
    for step in 0..steps {
        let angle = (phase + days * f64::from(step) / f64::from(steps)) * std::f64::consts::TAU;
        p.free(in_use);
        in_use = ((1.2 + angle.sin()) * p.between(90.0, 110.0)) as u64 * MIB;
        p.allocate(in_use + leaked_per_step);
        p.work(p.seconds / f64::from(steps));
    }
}

fn leak_under_daily_load(p: &mut Program) {
    let (days, leaked) = (p.scale(5.0, 40.0), p.count(100 * KIB, 2 * MIB));
    serve_daily_load(p, days, leaked);
}

fn heavy_tailed_leak(p: &mut Program) {
    let steps = p.count(50, 2000);
    for _ in 0..steps {
        let bytes = p.count(KIB, 100 * MIB);
        p.allocate(bytes);
        p.work(p.seconds / steps as f64);
    }
}

/// Each epoch frees only part of what it built.
fn partial_clean_up(p: &mut Program) {
    let (epochs, freed) = (p.count(6, 60), p.between(0.3, 0.95));
    for _ in 0..epochs {
        let bytes = p.build_up(p.seconds / epochs as f64, 40, MIB);
        p.free((bytes as f64 * freed) as u64);
    }
}

/// `all = concatenate(all, batch)`
fn concatenated_results(p: &mut Program) {
    let steps = p.count(25, 2000);
    for _ in 0..steps {
        let (old, batch) = (p.live, p.rng.u64(KIB..MIB));
        p.allocate(old + batch);
        p.work(p.seconds / steps as f64 * 0.1);
        p.free(old);
        p.work(p.seconds / steps as f64 * 0.9);
    }
}

/// Every checkpoint keeps a copy of the model.
fn leak_in_bursts(p: &mut Program) {
    let checkpoints = p.count(15, 100);
    let period = p.seconds / checkpoints as f64;
    for _ in 0..checkpoints {
        p.work(period * 0.95);
        p.build_up(period * 0.05, 30, 4 * MIB);
    }
}

fn daily_load(p: &mut Program) {
    let days = p.scale(2.0, 40.0);
    serve_daily_load(p, days, 0);
}

/// Keeps the latest few results, of any size.
fn sliding_window(p: &mut Program) {
    let length = p.count(2, 100);
    let steps = length * p.count(5, 40);
    let mut window = VecDeque::new();
    for step in 0..steps {
        let bytes = p.count(100 * KIB, 10 * MIB);
        window.push_back(bytes);
        p.allocate(bytes);
        if step >= length {
            p.free(window.pop_front().unwrap());
        }
        p.work(p.seconds / steps as f64);
    }
}

/// Garbage piles up until a young collection frees most of it, or a full one frees it all.
fn garbage_collected(p: &mut Program) {
    let (young_per_full, full) = (p.count(3, 12), p.scale(3.0, 20.0));
    let collections = (young_per_full as f64 * full) as u64;
    for collection in 1..=collections {
        let garbage = p.build_up(p.seconds / collections as f64, 15, MIB);
        let survivors = p.rng.u64(..4) * MIB;
        p.free(if collection % young_per_full == 0 { p.live } else { garbage - survivors });
    }
}

fn forward_and_backward(p: &mut Program) {
    let (steps, layers) = (p.count(3, 60), p.count(10, 50));
    let step = p.seconds / steps as f64;
    for _ in 0..steps {
        let activation = p.rng.u64(8 * MIB..16 * MIB);
        p.build_up(step / 3.0, layers, activation);
        for _ in 0..layers {
            p.work(step * 2.0 / 3.0 / layers as f64);
            p.free(activation);
        }
    }
}

fn swapped_models(p: &mut Program) {
    let models = p.count(2, 20);
    for _ in 0..models {
        let (turn, loading, bytes) = (p.seconds / models as f64, p.between(0.02, 0.5), p.count(MIB, 50 * MIB));
        p.free(p.live);
        p.build_up(turn * loading, 100, bytes);
        p.sleep(turn * (1.0 - loading));
    }
}

/// One workspace for each input length seen so far, where long inputs are rare.
fn bucketed_workspaces(p: &mut Program) {
    let mut seen = vec![false; p.count(8, 64) as usize];
    let requests = seen.len() as u64 * p.count(20, 100);
    for _ in 0..requests {
        let length = p.count(1, seen.len() as u64);
        if !std::mem::replace(&mut seen[length as usize - 1], true) {
            p.allocate(length * MIB);
        }
        p.work(p.seconds / requests as f64);
    }
}
