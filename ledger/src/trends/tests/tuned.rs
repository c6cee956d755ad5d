//! The shapes that the thresholds were chosen on.

use super::program::{KIB, MIB, Program};
use super::{Shape, shapes};

pub const LEAKS: &[Shape] = shapes![
    list,
    short_list,
    list_with_temporaries,
    list_after_load,
    pool_keeping_all,
    pool_replacing_its_block,
    leak_under_sawtooth,
    late_leak,
    occasional_leak,
    leak_with_pauses,
];

pub const HEALTHY: &[Shape] = shapes![
    weights,
    several_loads,
    linear_cache,
    saturating_cache,
    steady_loop,
    epochs,
    cache_per_request,
    random_sizes,
    high_water_workspace,
    step_change,
    short_program,
];

pub fn list(p: &mut Program) {
    let (steps, bytes) = (p.count(30, 3000), p.count(8, 64 * MIB));
    p.build_up(p.seconds, steps, bytes);
}

pub fn short_list(p: &mut Program) {
    let steps = p.count(20, 30);
    p.build_up(2.0, steps, MIB);
}

pub fn list_with_temporaries(p: &mut Program) {
    let (steps, largest) = (p.count(25, 2000), p.count(MIB, 500 * MIB));
    for _ in 0..steps {
        let temporary = p.rng.u64(1..largest);
        p.work_with_temporary(p.seconds / steps as f64, temporary);
        p.allocate(MIB);
    }
}

pub fn list_after_load(p: &mut Program) {
    let share = p.scale(0.001, 0.3);
    p.build_up(p.seconds * share, 300, 64 * MIB);
    let steps = p.count(30, 2000);
    p.build_up(p.seconds, steps, 100 * KIB);
}

pub fn pool_keeping_all(p: &mut Program) {
    let (requests, increment) = (p.count(25, 2000), p.count(64, 64 * KIB));
    for request in 0..requests {
        p.allocate(MIB + request * increment);
        p.work(p.seconds / requests as f64);
    }
}

pub fn pool_replacing_its_block(p: &mut Program) {
    let (requests, increment) = (p.count(25, 2000), p.count(64, 64 * KIB));
    let (frees_first, gap) = (p.chance(0.7), p.scale(1e-5, 0.3));
    let period = p.seconds / requests as f64;
    for request in 0..requests {
        let (old, new) = (p.live, MIB + request * increment);
        if frees_first {
            p.free(old);
            p.work(period * gap);
            p.allocate(new);
        } else {
            p.allocate(new);
            p.work(period * gap);
            p.free(old);
        }
        p.work(period * (1.0 - gap));
    }
}

pub fn leak_under_sawtooth(p: &mut Program) {
    let (teeth, leaked, spread) = (p.count(12, 300), p.count(KIB, 4 * MIB), p.between(0.0, 0.5));
    for _ in 0..teeth {
        let size = p.between(1.0 - spread, 1.0 + spread);
        let tooth = p.build_up(p.seconds / teeth as f64 * size, (16.0 * size) as u64, 64 * MIB);
        p.allocate(leaked);
        p.free(tooth);
    }
}

pub fn late_leak(p: &mut Program) {
    let (seconds, share) = (p.seconds.max(60.0), p.scale(0.04, 0.4));
    p.allocate(100 * MIB);
    for step in 0..2000 {
        let temporary = p.rng.u64(MIB..8 * MIB);
        p.work_with_temporary(seconds / 2000.0, temporary);
        if f64::from(step) > 2000.0 * (1.0 - share) {
            p.allocate(MIB);
        }
    }
}

pub fn occasional_leak(p: &mut Program) {
    let steps = p.count(400, 3000);
    for _ in 0..steps {
        p.work_with_temporary(p.seconds / steps as f64, MIB);
        if p.chance(0.05) {
            p.allocate(MIB);
        }
    }
}

pub fn leak_with_pauses(p: &mut Program) {
    let (epochs, paused, steps) = (p.count(3, 30), p.between(0.1, 0.45), p.count(15, 100));
    let epoch = p.seconds / epochs as f64;
    for _ in 0..epochs {
        p.build_up(epoch * (1.0 - paused), steps, MIB);
        p.sleep(epoch * paused);
    }
}

fn load(p: &mut Program, seconds: f64) {
    let tensors = p.count(100, 900);
    for _ in 0..tensors {
        let bytes = p.count(4 * KIB, 256 * MIB);
        p.allocate(bytes);
        p.work(seconds / tensors as f64);
    }
}

pub fn weights(p: &mut Program) {
    let share = p.scale(0.01, 0.6);
    load(p, p.seconds * share);
    p.sleep(p.seconds * (1.0 - share));
}

pub fn several_loads(p: &mut Program) {
    let loads = p.rng.u64(2..=3);
    for _ in 0..loads {
        let (phase, share) = (p.seconds / loads as f64 * p.between(0.5, 1.5), p.scale(0.01, 0.35));
        load(p, phase * share);
        p.sleep(phase * (1.0 - share));
    }
}

pub fn linear_cache(p: &mut Program) {
    let (entries, filling, spread) = (p.count(30, 1000), p.between(0.05, 0.65), p.count(1, MIB));
    let requests = (entries as f64 / filling) as u64;
    let mut cache = std::collections::VecDeque::new();
    for _ in 0..requests {
        if cache.len() as u64 == entries {
            p.free(cache.pop_front().unwrap());
        }
        let bytes = MIB + p.rng.u64(..spread);
        cache.push_back(bytes);
        p.allocate(bytes);
        p.work(p.seconds / requests as f64);
    }
}

pub fn saturating_cache(p: &mut Program) {
    let (keys, time_constants) = (p.count(30, 1000), p.scale(4.0, 30.0));
    let requests = (keys as f64 * time_constants) as u64;
    for _ in 0..requests {
        if p.rng.u64(..keys) >= p.live / MIB {
            p.allocate(MIB);
        }
        p.work(p.seconds / requests as f64);
    }
}

pub fn steady_loop(p: &mut Program) {
    let steps = p.count(20, 2000);
    p.allocate(100 * MIB);
    for _ in 0..steps {
        p.work_with_temporary(p.seconds / steps as f64, 8 * MIB);
    }
}

pub fn epochs(p: &mut Program) {
    let (epochs, steps) = (p.count(2, 60), p.count(20, 100));
    let (epoch, part) = (p.seconds / epochs as f64, p.between(0.0, 1.0));
    for _ in 0..epochs {
        let bytes = p.build_up(epoch, steps, MIB);
        p.free(bytes);
    }
    p.build_up(epoch * part, (steps as f64 * part) as u64, MIB);
}

pub fn cache_per_request(p: &mut Program) {
    let requests = p.count(6, 100);
    let token = p.seconds / requests as f64 / 70.0;
    for _ in 0..requests {
        p.free(p.live);
        p.work(token * 10.0);
        let tokens = p.count(10, 200);
        p.build_up(token * tokens as f64, tokens, MIB);
    }
}

pub fn random_sizes(p: &mut Program) {
    let mut slots = vec![0; p.count(1, 30) as usize];
    let steps = slots.len() as u64 * p.count(30, 200);
    for _ in 0..steps {
        let (slot, bytes) = (p.rng.usize(..slots.len()), p.count(KIB, 64 * MIB));
        p.free(std::mem::replace(&mut slots[slot], bytes));
        p.allocate(bytes);
        p.work(p.seconds / steps as f64);
    }
}

pub fn high_water_workspace(p: &mut Program) {
    let requests = p.count(30, 5000);
    for _ in 0..requests {
        let needed = p.count(MIB, 512 * MIB);
        if needed > p.live {
            p.free(p.live);
            p.allocate(needed);
        }
        p.work(p.seconds / requests as f64);
    }
}

pub fn step_change(p: &mut Program) {
    let steps = p.count(50, 2000);
    let change = p.rng.u64(..steps);
    for step in 0..steps {
        let temporary = p.rng.u64(MIB..8 * MIB);
        p.work_with_temporary(p.seconds / steps as f64, temporary);
        if step == change {
            p.allocate(500 * MIB);
        }
    }
}

pub fn short_program(p: &mut Program) {
    let seconds = p.scale(0.001, 0.8);
    p.build_up(seconds, 1000, KIB);
}
