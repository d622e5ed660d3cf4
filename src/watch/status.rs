//! What the page shows beside the results.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::diff::Analysis;
use crate::lake::{FieldPath, Lake, Omission, OmissionKind};

pub(super) const COVERAGE: &str = "watch/coverage.json";
const KEPT_FAILURES: usize = 20;

/// What this process has done so far.
#[derive(Default)]
pub(super) struct Status(Mutex<State>);

#[derive(Clone, Default)]
pub(super) struct State {
    pub last_look: Option<Look>,
    /// The newest first.
    pub failures: VecDeque<(DateTime<Utc>, String)>,
    /// How the subscription and each outlet is doing.
    pub connections: BTreeMap<String, Result<String, String>>,
}

#[derive(Clone)]
pub(super) struct Look {
    pub started: DateTime<Utc>,
    pub seconds: f64,
    pub error: Option<String>,
}

impl Status {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn looked(&self, started: DateTime<Utc>, error: Option<String>) {
        self.state().last_look = Some(Look { started, seconds: (Utc::now() - started).as_seconds_f64(), error });
    }

    pub fn fail(&self, message: &str) {
        log::warn!("{message}");
        let failures = &mut self.state().failures;
        failures.push_front((Utc::now(), message.to_owned()));
        failures.truncate(KEPT_FAILURES);
    }

    /// A failure that goes on is logged once.
    pub fn connection(&self, name: &str, condition: Result<String, String>) {
        let before = self.state().connections.insert(name.to_owned(), condition.clone());
        if let Err(cause) = condition
            && !matches!(before, Some(Err(_)))
        {
            self.fail(&format!("{name}: {cause}; trying again"));
        }
    }
}

/// The tables and columns of the last version that was looked at.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Coverage {
    pub version: u64,
    pub tables: Vec<CoveredTable>,
    /// The files that hold no data.
    pub passed_over: Vec<String>,
    /// What may hold data, and was not read or not compared.
    #[serde(default)]
    pub omissions: Vec<Omission>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct CoveredTable {
    pub name: String,
    /// Those whose values can speak for them.
    pub judged: Vec<String>,
    /// The others, each with the reason.
    pub unjudged: Vec<(String, String)>,
}

impl Coverage {
    /// Returns the coverage of `lake`, which follows that of `self`. `analysis` is `None` for the first version.
    pub fn advance(&self, version: u64, lake: &Lake, analysis: Option<&Analysis>) -> Self {
        let mut omissions = analysis.map_or_else(|| lake.list_omissions(), |analysis| analysis.diff.omissions.clone());
        omissions.retain(|omission| omission.in_new);
        // A diff of two empty versions omits nothing, but the table is not covered until it has records again.
        let is_still_empty = |omission: &&Omission| {
            let table = lake.tables.iter().find(|table| table.name == omission.table);
            omission.kind == OmissionKind::EmptyTable
                && table.is_some_and(|table| table.provider.schema().fields().is_empty())
        };
        let carried: Vec<_> =
            self.omissions.iter().filter(is_still_empty).filter(|own| !omissions.contains(own)).cloned().collect();
        omissions.extend(carried);

        let verdicts = analysis.into_iter().flat_map(|analysis| analysis.explanation().verdicts);
        let reasons: HashMap<String, &str> = verdicts
            .filter(|verdict| !verdict.is_old)
            .filter_map(|verdict| Some((verdict.column, verdict.basis.err()?)))
            .collect();
        let tables = lake.tables.iter().map(|table| {
            let mut covered = CoveredTable { name: table.name.clone(), judged: Vec::new(), unjudged: Vec::new() };
            for (path, _) in FieldPath::leaves(&table.provider.schema()) {
                match reasons.get(&format!("{}.{path}", table.name)) {
                    Some(&reason) => covered.unjudged.push((path.to_string(), reason.to_owned())),
                    None => covered.judged.push(path.to_string()),
                }
            }
            covered
        });
        Self { version, tables: tables.collect(), passed_over: lake.list_dataless_files().collect(), omissions }
    }
}
