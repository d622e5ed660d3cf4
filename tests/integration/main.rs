//! All of lakediff's Rust tests. They share one binary because each takes seconds to link.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail as the test does")]

#[cfg(feature = "cluster")]
mod cluster;
mod command;
mod diff;
mod docs;
mod keys;
mod measures;
mod memory;
mod object_stores;
mod omissions;
mod output;
mod reading;
mod rows;
mod similarity;
mod sql;
mod support;
mod versions;
mod why_not;
mod windows;
