//! Scores the verdict on seeded synthetic histories, which are model-labelled by construction.

mod caches;
mod cases;
mod held_out;
mod program;
mod tuned;

use program::Program;

const RUNS_PER_SHAPE: u64 = 400;

type Shape = (&'static str, fn(&mut Program));

macro_rules! shapes {
    ($($shape:ident),* $(,)?) => { &[$((stringify!($shape), $shape)),*] };
}
use shapes;

/// Prints a row for each shape, and returns the share of runs that were called growth at their end.
fn share_reported(title: &str, shapes: &[Shape]) -> f64 {
    let mut table = String::new();
    let mut total = 0;
    for (name, shape) in shapes {
        let salt = name.bytes().fold(0, |salt: u64, byte| salt.wrapping_mul(31).wrapping_add(byte.into()));
        let is_reported = |run: &u64| {
            let mut program = Program::random(salt.wrapping_add(*run));
            shape(&mut program);
            program.end();
            program.rise().is_some()
        };
        let reported = (0..RUNS_PER_SHAPE).filter(is_reported).count();
        table += &format!("  {name:<32}{reported:>5} of {RUNS_PER_SHAPE}\n");
        total += reported;
    }
    let runs = shapes.len() as u64 * RUNS_PER_SHAPE;
    println!("{title}: {total} of {runs} reported\n{table}");
    total as f64 / runs as f64
}

#[test]
fn scores_on_tuned_shapes() {
    let found = share_reported("tuned leaks", tuned::LEAKS);
    let false_alarms = share_reported("tuned healthy", tuned::HEALTHY);
    assert!(found >= 0.95 && false_alarms <= 0.01, "found {found}, false alarms {false_alarms}");
}

#[test]
fn scores_on_held_out_shapes() {
    let found = share_reported("held-out leaks", held_out::LEAKS);
    let false_alarms = share_reported("held-out healthy", held_out::HEALTHY);
    assert!(found >= 0.95 && false_alarms <= 0.01, "found {found}, false alarms {false_alarms}");
}
