//! A scheduler and executors, as processes on 127.0.0.1.

use std::fs::{self, File};
use std::process::Child;

use crate::support::{Scratch, wait_until};

pub struct Node {
    pub process: Child,
    log: String,
}

impl Node {
    pub fn start(scratch: &Scratch, name: &str, arguments: &[&str]) -> Self {
        let log = scratch.path(&format!("{name}.log"));
        let mut command = scratch.command(arguments);
        command.env("TMPDIR", scratch.path("")).stderr(File::create(&log).unwrap());
        Self { process: command.spawn().unwrap(), log }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn wait_for(&self, text: &str) {
        wait_until(text, || self.log().contains(text));
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

pub struct Cluster {
    pub address: String,
    pub scheduler: Node,
    pub executors: Vec<Node>,
    /// The nodes do not share the client's working folder.
    pub home: Scratch,
}

impl Cluster {
    pub fn start() -> Self {
        Self::with(2, &[])
    }

    pub fn with(executors: usize, options: &[&str]) -> Self {
        let home = Scratch::new();
        let scheduler = Node::start(&home, "scheduler", &["scheduler", "--port", "0"]);
        scheduler.wait_for("\n");
        let address = scheduler.log().lines().next().unwrap().rsplit(' ').next().unwrap().to_owned();
        let arguments = [&["executor", "--scheduler", &address, "--cores", "1"], options].concat();
        let executors: Vec<_> =
            (0..executors).map(|number| Node::start(&home, &format!("executor-{number}"), &arguments)).collect();
        if !executors.is_empty() {
            scheduler.wait_for(&format!("executors: {}", executors.len()));
        }
        Self { address, scheduler, executors, home }
    }

    /// Runs the command with and without the cluster, and gives its output if that is the same.
    #[track_caller]
    pub fn agrees(&self, scratch: &Scratch, arguments: &[&str]) -> String {
        let (embedded, remote) =
            (scratch.run(arguments), scratch.run(&[arguments, &["--cluster", &self.address]].concat()));
        assert_eq!(remote, embedded, "{arguments:?}");
        embedded.stdout + &embedded.stderr
    }

    #[track_caller]
    pub fn sql(&self, scratch: &Scratch, sql: &str) -> String {
        self.agrees(scratch, &["sql", "--format", "csv", "-c", sql])
    }
}
