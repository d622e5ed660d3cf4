//! Nodes that die or are missing, and users who give up.

use std::fs;
use std::net::TcpListener;
use std::process::Stdio;

use super::nodes::{Cluster, Node};
use crate::support::{Scratch, assert_contains, interrupt, wait_until};

const ENDLESS: &str = "SELECT sum(a.id * b.id % 7 * c.id) FROM 't.csv' a, 't.csv' b, 't.csv' c";

fn numbers() -> Scratch {
    Scratch::with(&[("t.csv", &(0..5000).fold("id\n".to_owned(), |text, id| format!("{text}{id}\n")))])
}

#[tokio::test]
async fn a_killed_executor_changes_nothing() {
    let (scratch, mut cluster) = (Scratch::new(), Cluster::start());
    for (side, name) in [("old", "name"), ("new", "label")] {
        for table in 0..4 {
            let rows = format!("SELECT value AS id, md5((value + {table})::TEXT) AS {name} FROM range(40000)");
            scratch.save(&format!("{side}/t{table}.csv"), &rows).await;
        }
    }
    let mut diff = scratch.command(&["diff", "old", "new", "--cluster", &cluster.address]);
    let mut diff = diff.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    cluster.executors[0].wait_for("reading");
    cluster.executors[0].process.kill().unwrap();
    assert!(diff.try_wait().unwrap().is_none());

    let output = diff.wait_with_output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(String::from_utf8_lossy(&output.stdout), scratch.run(&["diff", "old", "new"]).stdout);
    cluster.scheduler.wait_for("executors: 1");
}

#[test]
fn ctrl_c_cancels_the_job() {
    let (scratch, cluster) = (numbers(), Cluster::with(1, &[]));
    let mut client = Node::start(&scratch, "client", &["sql", "--cluster", &cluster.address, "-c", ENDLESS]);
    wait_until("the join to start", || cluster.executors[0].log().matches("reading").count() >= 3);
    interrupt(&client.process);
    assert_eq!(client.process.wait().unwrap().code(), Some(130));
    // The only core must be free again.
    assert_eq!(cluster.sql(&scratch, "SELECT count(*) AS n FROM 't.csv'"), "n\n5000\n");
}

#[test]
fn an_executor_leaves_no_files() {
    let (scratch, mut cluster) = (numbers(), Cluster::with(1, &[]));
    cluster.sql(&scratch, "SELECT count(*) FROM 't.csv'");
    let folders =
        || fs::read_dir(cluster.home.path("")).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir());
    assert_eq!(folders().count(), 1);
    interrupt(&cluster.executors[0].process);
    assert!(cluster.executors[0].process.wait().unwrap().success());
    assert_eq!(folders().count(), 0);
}

#[test]
fn a_missing_scheduler_is_named() {
    let scratch = numbers();
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (address, cause) in [(closed, "refused"), (mute.local_addr().unwrap(), "does not answer")] {
        let outcome = scratch.run(&["profile", "t.csv", "--cluster", &address.to_string()]);
        assert_eq!(outcome.status, 2);
        assert_contains(&outcome.stderr, &format!("{address}: cannot reach the scheduler"));
        assert_contains(&outcome.stderr, cause);
    }
    assert_contains(
        &scratch.run(&["executor", "--scheduler", &closed.to_string()]).stderr,
        "cannot reach the scheduler",
    );
    assert_contains(&scratch.run(&["profile", "t.csv", "--cluster", "50050"]).stderr, "HOST:PORT");
}

#[test]
fn a_scheduler_that_dies_is_named() {
    let (scratch, mut cluster) = (numbers(), Cluster::with(1, &[]));
    let mut client = Node::start(&scratch, "client", &["sql", "--cluster", &cluster.address, "-c", ENDLESS]);
    cluster.executors[0].wait_for("reading");
    cluster.scheduler.process.kill().unwrap();
    assert_eq!(client.process.wait().unwrap().code(), Some(2));
    assert_contains(&client.log(), "cannot reach the scheduler");
}

#[test]
fn a_cluster_without_executors_says_so() {
    let cluster = Cluster::with(0, &[]);
    assert_contains(&numbers().run(&["profile", "t.csv", "--cluster", &cluster.address]).stderr, "no executors");
}

#[tokio::test]
async fn bad_files_give_the_same_errors() {
    let (scratch, cluster) = (Scratch::with(&[("short.csv", "a,b\n1,2\n3\n4,5\n")]), Cluster::start());
    assert_contains(&cluster.agrees(&scratch, &["profile", "short.csv"]), "short.csv: line 3");
    assert_contains(&cluster.agrees(&scratch, &["profile", "short.csv", "--skip-bad-rows"]), "warning");

    scratch.save("t.parquet", "SELECT md5(value::TEXT) AS a FROM range(5000)").await;
    let mut bytes = fs::read(scratch.path("t.parquet")).unwrap();
    bytes[4..400].fill(0xff);
    scratch.write("it's \"ö\".parquet", bytes);
    assert_contains(&cluster.agrees(&scratch, &["profile", "it's \"ö\".parquet"]), "ö\".parquet: cannot be read");
}
