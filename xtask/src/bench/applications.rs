//! What recording costs the main thread of real applications.

use super::case::{Case, Measured, Rounds, Tool, paired};
use super::{Options, Table};
use anyhow::Result;
use std::process::Command;
use syclscope_tests::{Application, Device, PyTorch, Runtime, repository};

/// The name, the application, and its script with the arguments. Each prints its CPU time for one step.
const SCRIPTS: [(&str, Application, &[&str]); 4] = [
    ("dpnp, a step on 32 × 32, Intel's driver", Application::DPNP, &["heat.py", "32", "1000"]),
    ("dpnp, a step on 32 × 32, CPU device", DPNP_ON_CPU, &["heat.py", "32", "500"]),
    ("dpnp, a step on 1024 × 1024, CPU device", DPNP_ON_CPU, &["heat.py", "1024", "30"]),
    ("llama.cpp, decoding a token, Intel's driver", Application::LLAMA_CPP, &["app_llama.py", "1500", "timed"]),
];
const DPNP_ON_CPU: Application = Application::DPNP.on(Device::Cpu);
const PYTORCH: &str = "PyTorch, a training step on small tensors";

/// `command` is `env` with the variables and the words of what is to run.
fn case_of(runtime: Runtime, device: Device, command: &Command) -> Result<Case> {
    let variables =
        command.get_envs().filter_map(|(name, value)| Some(format!("{}={}", name.display(), value?.display())));
    let arguments = variables.chain(command.get_args().map(|word| word.display().to_string())).collect();
    Case { runtime, device, program: which::which("env")?, arguments }.on_one_core()
}

/// The ratios are to the untraced time.
pub fn against_untraced(options: &Options) -> Result<()> {
    let mut table = Table::new("CPU µs a step", &["Untraced", "Again", "Direct", "Ratio", "Floor"]);
    for (name, application, words) in SCRIPTS.into_iter().filter(|(name, ..)| options.wants(name)) {
        let Some(runtime) = application.runtime() else { continue };
        let mut command = Command::new("env");
        let script = repository().join("tests/programs").join(words[0]);
        application.add_python_to(&runtime, &mut command).arg(script).args(&words[1..]);
        let case = case_of(runtime, application.device, &command)?;
        // Fills the caches of compiled kernels.
        case.measure(Tool::None)?;

        let [untraced, direct, floor, again] =
            &case.in_turns([Tool::None, Tool::Direct, Tool::Floor, Tool::None], options)?;
        let [ratio, floor] =
            [direct, floor].map(|ours| paired([ours, untraced], Measured::nanos, |[ours, none]| ours / none));
        let [untraced, direct, again] = [untraced, direct, again].map(micros);
        table.row(
            name,
            case.runtime.release,
            format_args!("{untraced:.0} | {again:.0} | {direct:.0} | {ratio:.2} | {floor:.2}"),
        );
    }
    Ok(())
}

/// The ratio is of the time added, to the time that `torch.profiler` adds with memory and stacks.
pub fn against_torch_profiler(options: &Options) -> Result<()> {
    let Some(pytorch) = PyTorch::installed().filter(|_| options.wants(PYTORCH)) else { return Ok(()) };
    let mut command = Command::new("env");
    let script = repository().join("tests/programs/pytorch/transformer.py");
    pytorch.prepare(&mut command, "").arg(pytorch.python()).arg(script).arg("timed");
    let case = case_of(pytorch.runtime, Device::Gpu(2), &command)?;

    let all @ [untraced, profiler, direct, _] =
        &case.in_turns([Tool::None, Tool::TorchProfiler, Tool::Direct, Tool::None], options)?;
    let ratio =
        paired([untraced, profiler, direct], Measured::nanos, |[none, theirs, ours]| (ours - none) / (theirs - none));
    let [untraced, profiler, direct, again] = all.each_ref().map(micros);
    Table::new("CPU µs a step", &["Untraced", "Again", "`torch.profiler`", "Direct", "Ratio"]).row(
        PYTORCH,
        case.runtime.release,
        format_args!("{untraced:.0} | {again:.0} | {profiler:.0} | {direct:.0} | {ratio:.2}"),
    );
    Ok(())
}

fn micros(rounds: &Rounds) -> f64 {
    rounds.nanos() / 1e3
}
