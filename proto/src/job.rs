//! The batch job, rank and pod of a process, from the few variables that the library records.

use crate::v1::{Identity, Job};

/// All that is recorded of a program's environment. `docs/safety.md` lists them too.
pub const VARIABLES: [&str; 23] = [
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
    "SLURM_PROCID",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_RESTART_COUNT",
    "PBS_JOBID",
    "PALS_APID",
    "PALS_RANKID",
    "PMI_RANK",
    "PMI_SIZE",
    "PMIX_RANK",
    "PMIX_NAMESPACE",
    "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_SIZE",
    "RANK",
    "WORLD_SIZE",
    "LOCAL_RANK",
    "GROUP_WORLD_SIZE",
    "TORCHELASTIC_RUN_ID",
    "TORCHELASTIC_RESTART_COUNT",
    "POD_NAME",
    "POD_NAMESPACE",
    "KUBERNETES_SERVICE_PORT",
];

/// A longer value is not recorded.
pub const MAX_VALUE_BYTES: usize = 255;

/// For each launcher: the variable with the rank, and the variables that may give the number of ranks. MPI's launchers
/// come first, since they may run inside a Slurm step.
const LAUNCHERS: [(&str, &[&str]); 5] = [
    ("OMPI_COMM_WORLD_RANK", &["OMPI_COMM_WORLD_SIZE"]),
    ("PALS_RANKID", &["PMI_SIZE"]),
    ("PMI_RANK", &["PMI_SIZE"]),
    ("PMIX_RANK", &["PMI_SIZE", "SLURM_STEP_NUM_TASKS"]),
    ("SLURM_PROCID", &["SLURM_STEP_NUM_TASKS"]),
];

/// A process's place among those that a launcher started.
#[derive(Clone, Copy)]
struct Place {
    rank: u32,
    ranks: Option<u32>,
}

struct Variables<'a>(&'a Identity);

impl Job {
    /// `None` for a process that is no part of any job or pod.
    pub fn of(identity: &Identity) -> Option<Self> {
        let variables = Variables(identity);
        let (scheduler, id) = [
            ("slurm", variables.text("SLURM_JOB_ID")),
            ("pbs", variables.text("PBS_JOBID")),
            ("torchrun", variables.torchrun_id()),
        ]
        .into_iter()
        .find_map(|(scheduler, id)| Some((scheduler, id?)))
        .unwrap_or_default();
        let pod = variables.text("POD_NAME").or(variables.text("KUBERNETES_SERVICE_PORT").map(|_| &*identity.host));
        let restarts = variables.number("SLURM_RESTART_COUNT").unwrap_or(0);
        let (place, launch) = variables.place_and_launch(id);
        let launch = (restarts > 0).then(|| format!("restart {restarts}")).into_iter().chain(launch);
        let job = Self {
            scheduler: scheduler.into(),
            id: id.into(),
            rank: place.map(|place| place.rank),
            ranks: place.and_then(|place| place.ranks),
            pod: pod.unwrap_or_default().into(),
            namespace: variables.text("POD_NAMESPACE").unwrap_or_default().into(),
            launch: Vec::from_iter(launch).join(", "),
            restarts,
        };
        (job != Self::default()).then_some(job)
    }
}

impl Variables<'_> {
    fn text(&self, name: &str) -> Option<&str> {
        self.0.job_variables.get(name).map(String::as_str)
    }

    fn number(&self, name: &str) -> Option<u32> {
        self.text(name)?.parse().ok()
    }

    /// `none` is what torchrun calls a run that was given no name.
    fn torchrun_id(&self) -> Option<&str> {
        self.text("TORCHELASTIC_RUN_ID").filter(|&id| id != "none")
    }

    /// The process's place, and the parts of `Job.launch`. A part must be the same on all nodes of the launch, or its
    /// ranks would be taken for missing.
    fn place_and_launch(&self, job_id: &str) -> (Option<Place>, Vec<String>) {
        let (task, world_size) = (self.task(), self.number("WORLD_SIZE"));
        let worker = self.number("RANK").zip(world_size).filter(|&(_, ranks)| self.is_rank_its_own(task, ranks));
        let Some((rank, ranks)) = worker else {
            // With PMIx, PALS does not give the number of ranks. The job's script can supply it in `WORLD_SIZE`.
            let counted =
                |task: Place| Place { ranks: task.ranks.or(world_size.filter(|&size| size > task.rank)), ..task };
            return (task.map(counted), Vec::from_iter(task.and_then(|task| self.launch_of(task))));
        };
        let agents = self.number("GROUP_WORLD_SIZE");
        // Name the launch after the task only if it covers all agents or ranks, since a script may start each node's
        // torchrun with a separate `srun`.
        let whole = task.filter(|task| task.ranks.is_some() && [agents, Some(ranks)].contains(&task.ranks));
        let run = self.torchrun_id().filter(|&id| id != job_id).map(|id| format!("run {id}"));
        // Each node's torchrun counts only its own restarts, so the count is usable only with a single agent.
        let attempt = self.number("TORCHELASTIC_RESTART_COUNT").filter(|&count| count > 0 && agents == Some(1));
        let parts = [whole.and_then(|task| self.launch_of(task)), run, attempt.map(|count| format!("retry {count}"))];
        (Some(Place { rank, ranks: Some(ranks) }), parts.into_iter().flatten().collect())
    }

    /// The rank and the number of ranks that `srun` or MPI's launcher gave this process.
    fn task(&self) -> Option<Place> {
        // A batch script has `SLURM_PROCID` too but is not a rank, so that variable counts only within a step.
        let is_meant = |name: &str| name != "SLURM_PROCID" || self.text("SLURM_STEP_ID").is_some();
        LAUNCHERS.into_iter().filter(|(rank, _)| is_meant(rank)).find_map(|(rank, sizes)| {
            Some(Place { rank: self.number(rank)?, ranks: sizes.iter().find_map(|size| self.number(size)) })
        })
    }

    /// Whether `srun` itself started the tasks. Under `mpirun`, the tasks of Slurm's step are only helpers, one on each
    /// node or on each remote node.
    fn is_from_srun(&self, task: Place) -> bool {
        self.text("OMPI_COMM_WORLD_RANK").is_none()
            && task.ranks.is_some()
            && task.ranks == self.number("SLURM_STEP_NUM_TASKS")
    }

    /// Whether a launcher within the task has set `RANK`. Otherwise all tasks may have inherited one value.
    fn is_rank_its_own(&self, task: Option<Place>, world_size: u32) -> bool {
        let Some(task) = task.filter(|task| task.ranks != Some(1)) else { return true };
        if self.text("TORCHELASTIC_RUN_ID").is_some() {
            // If the tasks are not torchrun's agents, one of its workers has run `mpirun`.
            let counts = self.number("GROUP_WORLD_SIZE").zip(task.ranks);
            self.is_from_srun(task) || counts.is_none_or(|(agents, tasks)| agents == tasks)
        } else {
            self.text("LOCAL_RANK").is_some() && task.ranks.is_some_and(|tasks| world_size > tasks)
        }
    }

    fn launch_of(&self, task: Place) -> Option<String> {
        let step = self.text("SLURM_STEP_ID").filter(|_| self.is_from_srun(task)).map(|step| format!("step {step}"));
        step.or_else(|| Some(format!("launch {}", self.text("PALS_APID").or(self.text("PMIX_NAMESPACE"))?)))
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
    fn a_rank_that_all_tasks_have_inherited_is_not_theirs() {
        let torchrun = "TORCHELASTIC_RUN_ID=none LOCAL_RANK=1 RANK=9 WORLD_SIZE=16";
        for task in [
            "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2",
            "PMI_RANK=1 PMI_SIZE=2",
            "SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2",
        ] {
            for (others, rank, ranks) in [
                ("RANK=0 WORLD_SIZE=1", 1, 2),
                ("RANK=0 WORLD_SIZE=2 LOCAL_RANK=0", 1, 2),
                ("RANK=5 WORLD_SIZE=8", 1, 2),
                ("RANK=5 WORLD_SIZE=8 LOCAL_RANK=1", 5, 8),
                (&format!("{torchrun} GROUP_WORLD_SIZE=2"), 9, 16),
            ] {
                let job = job(&format!("{task} {others}"));
                assert_eq!((job.rank, job.ranks), (Some(rank), Some(ranks)), "{task} {others}");
            }
        }
        assert_eq!(job(&format!("{torchrun} GROUP_WORLD_SIZE=1 PMI_RANK=1 PMI_SIZE=2")).rank, Some(1));
        assert_eq!(job("PALS_RANKID=4 RANK=0 WORLD_SIZE=1"), Job { rank: Some(4), ..Job::default() });
    }

    #[test]
    fn a_launch_is_named_only_by_what_all_its_ranks_share() {
        let step = "SLURM_JOB_ID=7 SLURM_STEP_ID=3 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2";
        let torchrun = "RANK=9 WORLD_SIZE=16 TORCHELASTIC_RESTART_COUNT=1 TORCHELASTIC_RUN_ID";
        for (variables, launch) in [
            (step, "step 3"),
            (&format!("{step} SLURM_RESTART_COUNT=1 PMIX_RANK=1 PMIX_NAMESPACE=slurm.pmix.7.3"), "restart 1, step 3"),
            // The ranks on the node of `mpirun` itself are in no step.
            (&format!("{step} OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=a@1"), "launch a@1"),
            (&format!("{step} PMI_RANK=5 PMI_SIZE=8"), ""),
            ("PBS_JOBID=3.head PALS_RANKID=4 PALS_APID=f00d", "launch f00d"),
            (&format!("{step} {torchrun}=none GROUP_WORLD_SIZE=2"), "step 3"),
            (&format!("{step} {torchrun}=tune GROUP_WORLD_SIZE=4"), "run tune"),
            (&format!("{torchrun}=tune GROUP_WORLD_SIZE=1"), "retry 1"),
        ] {
            assert_eq!(job(variables).launch, launch, "{variables}");
        }
    }

    #[test]
    fn a_pod_that_is_not_told_its_name_has_its_hosts() {
        assert_eq!(job("KUBERNETES_SERVICE_PORT=443").pod, "node");
        assert_eq!(job("KUBERNETES_SERVICE_PORT=443 POD_NAME=train-0").pod, "train-0");
    }
}
