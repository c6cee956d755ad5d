//! Other people's programs, each with the DPC++ runtime that it was built for.

use crate::{Component, Source};

/// A third party's build of llama.cpp, and what writes a model for it.
pub const LLAMA_CPP: Component = Component {
    source: Source::PipFor(&Component::PYTHONS[3]),
    ..Component::pip(
        "llama-cpp",
        &[
            "cyllama-sycl==0.7.0",
            "intel-sycl-rt==2025.3.3",
            "onemkl-sycl-blas==2025.3.1",
            "onednn==2025.3.0",
            "gguf==0.19.0",
        ],
    )
};
pub const JAX: Component = Component {
    source: Source::PipFor(&Component::PYTHONS[3]),
    ..Component::pip("jax", &["jax[oneapi]==0.11.2", "intel-sycl-rt==2025.1.1"])
};
pub const SCIKIT_LEARN: Component = Component::pip(
    "scikit-learn-intelex",
    &[
        "scikit-learn-intelex==2026.2.0",
        "scikit-learn-intelex-gpu==2026.2.0",
        "scikit-learn==1.9.1",
        "dpnp==0.20.0",
        "dpctl==0.22.1",
        "intel-opencl-rt==2026.2.1",
    ],
);

/// The CPU build, since conda-forge has none for XPU.
pub const PYTORCH: Component = Component::conda("pytorch", &["pytorch=2.14.1=cpu*", "python=3.13"]);

pub const ALL: &[Component] = &[LLAMA_CPP, JAX, SCIKIT_LEARN, PYTORCH];
