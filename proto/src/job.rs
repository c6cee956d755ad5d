//! The batch job, rank and pod of a process, from the few variables that the library records.

use crate::v1::{Identity, Job};

/// All that is recorded of a program's environment. `docs/safety.md` lists them too.
pub const VARIABLES: [&str; 17] = [
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
    "SLURM_PROCID",
    "SLURM_STEP_NUM_TASKS",
    "PBS_JOBID",
    "PALS_RANKID",
    "PMI_RANK",
    "PMI_SIZE",
    "PMIX_RANK",
    "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_SIZE",
    "RANK",
    "WORLD_SIZE",
    "TORCHELASTIC_RUN_ID",
    "POD_NAME",
    "POD_NAMESPACE",
    "KUBERNETES_SERVICE_PORT",
];

/// A longer value is not recorded.
pub const MAX_VALUE_BYTES: usize = 255;

/// A rank's variable, and those that may give the number of ranks. The innermost launcher comes first, since
/// torchrun runs under `mpiexec`, and that under Slurm.
const LAUNCHERS: [(&str, &[&str]); 6] = [
    ("RANK", &["WORLD_SIZE"]),
    ("OMPI_COMM_WORLD_RANK", &["OMPI_COMM_WORLD_SIZE"]),
    // With PMIx, PALS does not say how many there are. The job's script can.
    ("PALS_RANKID", &["PMI_SIZE", "WORLD_SIZE"]),
    ("PMI_RANK", &["PMI_SIZE"]),
    ("PMIX_RANK", &["PMI_SIZE", "SLURM_STEP_NUM_TASKS", "WORLD_SIZE"]),
    ("SLURM_PROCID", &["SLURM_STEP_NUM_TASKS"]),
];

impl Job {
    /// `None` for a process that is no part of any job or pod.
    pub fn of(identity: &Identity) -> Option<Self> {
        let text = |name: &str| identity.job_variables.get(name).cloned();
        let number = |name: &str| text(name)?.parse().ok();
        let is_meant = |name: &str| match name {
            "RANK" => text("WORLD_SIZE").is_some(),
            // A batch script has it too, and is no rank.
            "SLURM_PROCID" => text("SLURM_STEP_ID").is_some(),
            _ => true,
        };
        let (rank, ranks) = LAUNCHERS
            .into_iter()
            .filter(|(rank, _)| is_meant(rank))
            .find_map(|(rank, sizes)| Some((number(rank)?, sizes.iter().find_map(|size| number(size)))))
            .unzip();
        let (scheduler, id) = [("slurm", "SLURM_JOB_ID"), ("pbs", "PBS_JOBID"), ("torchrun", "TORCHELASTIC_RUN_ID")]
            .into_iter()
            // `none` is what torchrun calls a run that was given no name.
            .find_map(|(scheduler, name)| Some((scheduler.to_owned(), text(name).filter(|id| id != "none")?)))
            .unwrap_or_default();
        let pod = text("POD_NAME").or_else(|| text("KUBERNETES_SERVICE_PORT").map(|_| identity.host.clone()));
        let namespace = text("POD_NAMESPACE").unwrap_or_default();
        let job = Self { scheduler, id, rank, ranks: ranks.flatten(), pod: pod.unwrap_or_default(), namespace };
        (job != Self::default()).then_some(job)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(variables: &str) -> Job {
        let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
        let job_variables = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        Job::of(&Identity { job_variables, host: "node".into(), ..Identity::default() }).unwrap_or_default()
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        let step = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2";
        for (variables, id, rank, ranks) in [
            ("SLURM_JOB_ID=7 SLURM_PROCID=0", "7", None, None),
            (step, "7", Some(1), Some(2)),
            (&format!("{step} PMIX_RANK=1"), "7", Some(1), Some(2)),
            (&format!("{step} OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8"), "7", Some(5), Some(8)),
            (&format!("{step} RANK=9 WORLD_SIZE=16 TORCHELASTIC_RUN_ID=a"), "7", Some(9), Some(16)),
            ("PBS_JOBID=3.head PALS_RANKID=4", "3.head", Some(4), None),
            ("PBS_JOBID=3.head PALS_RANKID=4 PMIX_RANK=4 WORLD_SIZE=24", "3.head", Some(4), Some(24)),
            ("PMI_RANK=2 PMI_SIZE=3", "", Some(2), Some(3)),
            ("RANK=1 TORCHELASTIC_RUN_ID=none", "", None, None),
        ] {
            let job = job(variables);
            assert_eq!((job.id.as_str(), job.rank, job.ranks), (id, rank, ranks), "{variables}");
        }
    }

    #[test]
    fn a_pod_that_is_not_told_its_name_has_its_hosts() {
        assert_eq!(job("KUBERNETES_SERVICE_PORT=443").pod, "node");
        assert_eq!(job("KUBERNETES_SERVICE_PORT=443 POD_NAME=train-0").pod, "train-0");
    }
}
