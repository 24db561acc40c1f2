//! `scripts/slurm-submit`, on a real one-node Slurm that the test starts and stops.

use std::process::{Child, Stdio};

use serde_json::json;

use crate::contract::case::{Backend, Case};
use crate::support::{BIN, MI300X, Outcome, Place, Project, repo, wait_for};

struct Cluster<'a> {
    project: &'a Project,
    daemons: Vec<Child>,
}

impl<'a> Cluster<'a> {
    fn start(project: &'a Project) -> Self {
        let dir = project.aside.display();
        let host = project.sh("hostname -s");
        let gpus = project.sysroot().join("dev/dri");
        let [ours, node] = [(); 2]
            .map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|port| port.local_addr().unwrap().port());
        let config = format!(
            "ClusterName=test\nSlurmctldHost={host}(127.0.0.1)\nSlurmctldPort={ours}\nSlurmdPort={node}\nSlurmUser=root\n\
            AuthInfo=socket={dir}/munge.sock\nStateSaveLocation={dir}/state\nSlurmdSpoolDir={dir}/spool\n\
            SlurmctldPidFile={dir}/slurmctld.pid\nSlurmdPidFile={dir}/slurmd.pid\nMailProg=/bin/true\n\
            ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\nSelectType=select/cons_tres\n\
            SelectTypeParameters=CR_CPU\nSchedulerParameters=sched_interval=1,batch_sched_delay=0\nSlurmdParameters=config_overrides\n\
            GresTypes=gpu\nNodeName={host} NodeAddr=127.0.0.1 CPUs=8 Gres=gpu:3\nPartitionName=all Nodes=ALL Default=YES State=UP\n"
        );
        project.write("../aside/slurm.conf", config);
        project.write(
            "../aside/gres.conf",
            format!("Name=gpu File={}/renderD[128-130]\n", gpus.display()),
        );
        project.sh("cd ../aside; mkdir state spool; head -c 64 /dev/urandom >munge.key; chmod 600 munge.key");
        let mut cluster = Self { project, daemons: Vec::new() };
        let munge = format!(
            "munged -F -f -S {dir}/munge.sock --key-file {dir}/munge.key --pid-file {dir}/munge.pid --seed-file {dir}/seed"
        );
        for daemon in [&*munge, "slurmctld -D", "slurmd -D"] {
            let line = format!("exec {daemon} >>{dir}/daemons.log 2>&1");
            cluster.daemons.push(project.program("sh").args(["-c", &line]).spawn().unwrap());
            wait_for("munge", || project.aside.join("munge.sock").exists());
        }
        wait_for("the node", || cluster.ask("sinfo -h -o %t") == "idle");
        cluster
    }

    fn ask(&self, line: &str) -> String {
        let output =
            self.project.program("sh").args(["-c", line]).stderr(Stdio::null()).output().unwrap();
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// Returns the array's job id.
    fn submit(&self, folder: &str, options: &str) -> String {
        let line = format!(
            "{} 3 {folder} {options} -- --sysroot {}",
            repo("scripts/slurm-submit").display(),
            self.project.sysroot().display()
        );
        let submitted =
            Outcome::new(self.project.program("sh").args(["-c", &line]).output().unwrap(), None)
                .exits(0);
        submitted.stdout.split(' ').next().unwrap().to_owned()
    }

    fn merged(&self, folder: &str) -> Outcome {
        wait_for("the queue to empty", || self.ask("squeue -h && echo empty") == "empty");
        let again = self.project.run_to("again", &format!("replay {folder}/merged"));
        assert_eq!(
            again.run["exit_code"],
            self.project.json(&format!("{folder}/merged/run.json"))["exit_code"]
        );
        again
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}",
                self.ask("tail -n 15 ../aside/daemons.log */*.log; timeout 5 scancel --me")
            );
        }
        for daemon in self.daemons.iter_mut().rev() {
            let _ = daemon.kill();
            let _ = daemon.wait();
        }
    }
}

#[test]
#[ignore = "needs Slurm, munge and root"]
fn shards_keep_to_their_gpus_and_a_cancelled_task_makes_the_merge_red() {
    let job = |name| {
        format!(
            "  {name}: {{ run: [sh, job, {name}], region: probe_region, env: {{ CAPTURE: matmul }} }}\n"
        )
    };
    let mut project =
        Project::on(Place::Host, &format!("probes:\n{}", ["a", "b", "c"].map(job).concat()));
    let aside = project.aside.display().to_string();
    project.write("job", format!("echo $ROCR_VISIBLE_DEVICES $SLURM_JOB_GPUS; touch {aside}/began-$1; while [ -e {aside}/hold-$1 ]; do sleep 0.1; done"));
    project.set("SLURM_CONF", &format!("{aside}/slurm.conf"));
    project.set("PROBEGATE", BIN);
    let cluster = Cluster::start(&project);
    let began = |jobs: &[&str]| {
        wait_for("the jobs", || {
            jobs.iter().all(|job| project.aside.join(format!("began-{job}")).exists())
        })
    };

    project.sh("cd ../aside; touch hold-a hold-b hold-c");
    cluster.submit("whole", "--gres=gpu:1");
    began(&["a", "b", "c"]);
    project.sh("rm ../aside/hold-[ac] ../aside/hold-b ../aside/began-*");
    cluster.merged("whole").exits(0).has("t/c/scoped", "pass", "");
    assert_eq!(project.sh("cat whole/merged/t/[abc]/stdout.log | sort"), "0 0\n1 1\n2 2");

    // One task is cancelled as it runs, and one before it starts.
    project.sh("touch ../aside/hold-b");
    let array = cluster.submit("cancelled", "--gres=gpu:3");
    began(&["b"]);
    cluster.ask(&format!("scancel {array}_3 {array}_2"));
    let merged = cluster.merged("cancelled").has("t/a/scoped", "pass", "").has(
        "probegate/run/shards",
        "error unproved",
        "missing shards: 3/3",
    );
    assert!(merged.red().contains(&"t/b/exit") && merged.red().contains(&"t/c/exit"));
}

#[test]
#[ignore = "needs Slurm, munge, Apptainer and root"]
fn under_apptainer_each_task_gets_only_the_node_of_its_own_gpu() {
    let mut case = Case::small(Backend::ApptainerAsRoot);
    case.machine(&MI300X);
    let aside = case.aside.display().to_string();
    case.project_mut().set("SLURM_CONF", &format!("{aside}/slurm.conf"));
    case.project_mut().set("PROBEGATE", BIN);
    case.shared_folder("shared");
    // All three must be running at once, or Slurm could give them the same GPU.
    let script = "ls /dev/dri; mktemp shared/XXXXXX >&2; until [ $(ls shared | wc -l) = 3 ]; do sleep 0.1; done";
    for name in ["a", "b", "c"] {
        case.gate(name, script)["gpu"] = json!({ "arch": "gfx942", "count": 1 });
    }
    case.write("probegate.yaml", case.suite.to_string());
    let cluster = Cluster::start(&case);
    cluster.submit("whole", "--gres=gpu:1");
    cluster.merged("whole").exits(0);
    let nodes = case.sh("cat whole/merged/t/[abc]/stdout.log | sort | xargs");
    assert_eq!(nodes, "renderD128 renderD129 renderD130");
}
