use super::super::{Changes, History, Rise};
use super::program::{MIB, Program, WEEK};
use super::tuned;

/// Each shape at fixed lengths, ended by a kill and by an exit.
fn assert_verdict(shape: fn(&mut Program), is_growth: bool) {
    for seconds in [2.0, 600.0, 3.0 * WEEK] {
        let mut program = Program::regular(seconds);
        program.sleep(10.0);
        shape(&mut program);
        assert_eq!(program.rise().is_some(), is_growth, "killed after {seconds} s");
        program.free_all(0.02);
        program.sleep(0.3);
        assert_eq!(program.rise().is_some(), is_growth, "exited after {seconds} s");
    }
}

macro_rules! verdicts {
    ($module:ident, $is_growth:literal: $($shape:ident),* $(,)?) => {
        mod $module {
            $(#[test] fn $shape() { super::assert_verdict(super::tuned::$shape, $is_growth); })*
        }
    };
}

verdicts!(fires, true:
    list, short_list, list_with_temporaries, list_after_load, pool_keeping_all, pool_replacing_its_block,
    leak_under_sawtooth, late_leak, occasional_leak, leak_with_pauses,
);
verdicts!(stays_silent, false:
    weights, several_loads, linear_cache, saturating_cache, steady_loop, epochs, cache_per_request, random_sizes,
    high_water_workspace, step_change, short_program,
);

/// Keeps 10 MiB a second.
fn leaking_for(seconds: u64) -> Program {
    let mut program = Program::regular(0.0);
    program.sleep(5.0);
    program.build_up(seconds as f64, seconds * 10, MIB);
    program
}

fn assert_rate(rise: Option<Rise>, per_second: u64) {
    let ratio = rise.unwrap().per_second / per_second as f64;
    assert!((0.85..1.15).contains(&ratio), "{rise:?}");
}

#[test]
fn a_rise_outlives_its_memory_with_the_same_figures() {
    let mut program = leaking_for(2);
    let per_second = (10 * MIB) as f64;
    let rise = Rise { since_micros: 5_000_000, until_micros: 6_900_000, gained: 19 * MIB, per_second, ongoing: true };
    assert_eq!(program.rise(), Some(rise));
    program.free_all(0.05);
    program.sleep(3.0);
    assert_eq!(program.rise(), Some(Rise { ongoing: false, ..rise }));
}

#[test]
fn a_first_ramp_is_reported_until_it_levels_off() {
    let mut program = leaking_for(30);
    assert!(program.rise().is_some());
    program.sleep(10.0);
    assert_eq!(program.rise(), None);
    program.free_all(0.01);
    assert_eq!(program.rise(), None);
}

#[test]
fn a_build_up_released_long_ago_was_a_phase() {
    let mut program = leaking_for(30);
    program.free_all(0.01);
    program.sleep(31.0);
    assert_eq!(program.rise(), None);
}

#[test]
fn a_leak_under_a_sawtooth_shows_at_every_poll_with_its_own_rate() {
    let mut program = Program::regular(0.0);
    for tooth in 0..300 {
        for _ in 0..20 {
            program.build_up(0.05, 1, 100 * MIB);
            if tooth >= 30 {
                assert_rate(program.rise(), MIB);
            }
        }
        program.free(1999 * MIB);
    }
}

#[test]
fn a_load_from_the_same_stack_is_not_in_the_rate() {
    let mut program = Program::regular(0.0);
    program.build_up(2.0, 300, 100 * MIB);
    program.build_up(60.0, 600, MIB);
    assert_rate(program.rise(), 10 * MIB);
}

#[test]
fn epochs_after_the_first_are_silent_at_every_poll() {
    let mut program = leaking_for(10);
    for epoch in 1..40 {
        program.free(program.live);
        for step in 0..50 {
            program.build_up(0.2, 1, 2 * MIB);
            // The first epoch's verdict lasts until the second gets half as high.
            assert!(program.rise().is_none() || (epoch == 1 && step < 25), "epoch {epoch}, step {step}");
        }
    }
}

fn heap_bytes(history: &History) -> usize {
    if let Changes::Many(buckets) = &history.0 { buckets.heap_bytes() } else { 0 }
}

#[test]
fn size_starts_tiny_and_stays_bounded() {
    assert!(size_of::<History>() <= 40);
    let mut history = History::default();
    history.record(0, 1);
    history.record(1_000_000, 0);
    assert_eq!(heap_bytes(&history), 0);
    for step in 1000..200_000 {
        history.record(step * step * 100, step % 7);
        assert!(heap_bytes(&history) <= 4096 + 72);
    }
}

#[test]
fn extreme_times_and_values_do_not_panic() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (time_shift, value_shift, jumps) = (rng.u32(4..50), rng.u32(4..12), rng.u32(..30));
        let (mut history, mut time, mut value) = (History::default(), 0_u64, 0_u64);
        for step in 0..400 {
            time = time.saturating_add(rng.u64(..) >> time_shift);
            value = value.saturating_add(rng.u64(..) >> value_shift);
            let extreme = [0, u64::MAX, rng.u64(..)][rng.usize(..3)];
            history.record(time, if rng.u32(..100) < jumps { extreme } else { value });
            if step % 50 == 20 {
                for now in [0, time, u64::MAX] {
                    assert!(history.rise(now).is_none_or(|rise| rise.gained > 0 && rise.per_second.is_finite()));
                }
            }
        }
    }
}
