//! Decides which tables and columns are compared with which, and by what key.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::{Result, TableReference, plan_err};
use datafusion::logical_expr::{LogicalPlan, ident};
use datafusion::prelude::DataFrame;
use futures::TryFutureExt;
use indexmap::IndexMap;
use itertools::Itertools;

use super::columns::{self, Leaf};
use super::table::{Column, TableRows};
use super::{RowDiff, RowRequest};
use crate::Options;
use crate::diff::{self, Counterpart, Successor};
use crate::error::input_error;
use crate::keys;
use crate::lake::{FieldPath, Table, Twins};
use crate::planner::{Planner, Tolerance, replace_columns};

/// The alias by which SQL from a schema diff names the new table.
const NEW: &str = "t";

pub(super) async fn align(diff: &RowDiff) -> Result<Vec<TableRows>> {
    let (RowDiff { ctx, request, .. }, planner) = (diff, Planner::new(&diff.ctx));
    let mut tables = Vec::new();
    for counterpart in counterparts(diff).await? {
        let pair = Pair::new(counterpart, request.follow_recodes);
        if pair.columns.is_empty() && pair.has_rows == [true; 2] && !diff.is_one_table() {
            // One table has gone, and another has its name.
            let [old, new] = pair.tables;
            let halves = [[old, None], [None, new]].map(|tables| Counterpart { tables, successors: Vec::new() });
            tables.extend(halves.map(|half| Pair::new(half, false)));
        } else {
            tables.push(pair);
        }
    }
    apply_options(request, &mut tables, diff.is_one_table())?;

    let (mut aligned, mut unfiltered) = (Vec::new(), None);
    for mut pair in tables {
        let [old, new] = pair.read.each_ref().map(|table| ctx.read_table(Arc::clone(&table.provider)));
        let mut frames = [old?, new?.alias(NEW)?];
        for column in &mut pair.columns {
            if let Some(sql) = column.undo.take() {
                let name = format!("lakediff_undone_{}", column.new.0);
                frames[1] = frames[1].clone().with_column(&name, frames[1].parse_sql_expr(&sql)?)?;
                let data_type = frames[1].schema().field_with_unqualified_name(&name)?.data_type().clone();
                column.undone = Some((FieldPath::of_column(&name), data_type));
            }
        }
        if let Some(filter) = &request.filter {
            match [0, 1].map(|side| filtered(frames[side].clone(), filter, &pair, side)) {
                [Ok(old), Ok(new)] => (frames, unfiltered) = ([old, new], Some(Ok(()))),
                [Err(error), _] | [_, Err(error)] => unfiltered = unfiltered.or(Some(Err(error))),
            }
        }
        let inputs: Vec<LogicalPlan> = (frames.into_iter().zip(pair.has_rows))
            .map(|(frame, has_rows)| {
                if has_rows { Ok(frame) } else { frame.limit(0, Some(0)) }.map(DataFrame::into_unoptimized_plan)
            })
            .try_collect()?;
        aligned.push((pair, inputs));
    }
    // In a lake, a filter is for the tables that have its columns.
    unfiltered.transpose()?;

    let (limit, show_values) = (request.limit, Options::of(&ctx.copied_config()).show_values);
    let finish = move |planner: Planner, (mut pair, inputs): (Pair, Vec<LogicalPlan>)| async move {
        let is_key_inferred = pair.key.is_none();
        let key = match pair.key.take() {
            Some(key) => key,
            None if pair.has_rows.contains(&false) => Vec::new(),
            None => infer_key(&planner, &pair).await?,
        };
        TableRows::new(planner, pair, (key, is_key_inferred), inputs, limit, show_values)
    };
    planner.for_each(aligned, finish).await
}

/// Namesakes, unless names are gone and others have come. Only then is a schema diff worth its pass.
async fn counterparts(diff: &RowDiff) -> Result<Vec<Counterpart>> {
    let [old, new] = &diff.lakes;
    let name = |table: &Arc<Table>| if diff.is_one_table() { String::new() } else { table.name.clone() };
    let namesakes = old.tables.iter().merge_join_by(&new.tables, |old, new| name(old).cmp(&name(new)));
    let namesakes = namesakes.map(|tables| tables.map_any(Arc::clone, Arc::clone).left_and_right());
    let namesakes =
        namesakes.map(|(old, new)| Counterpart { tables: [old, new], successors: Vec::new() }).collect_vec();

    let lacks = |side: usize| namesakes.iter().any(|pair| pair.tables[side].is_none());
    let may_have_renames = |pair: &Counterpart| {
        let paths = |table: &Arc<Table>| {
            FieldPath::leaves(&table.provider.schema()).into_iter().map(|(path, _)| path).collect()
        };
        let [old, new]: [HashSet<_>; 2] =
            pair.tables.each_ref().map(|table| table.as_ref().map(paths).unwrap_or_default());
        !old.is_subset(&new) && !new.is_subset(&old)
    };
    if diff.request.follow_recodes || (lacks(0) && lacks(1)) || namesakes.iter().any(may_have_renames) {
        return diff::counterparts(&diff.ctx, old, new, NEW).await;
    }
    for (pair, side) in namesakes.iter().cartesian_product([0, 1]) {
        if let (None, Some(table)) = (&pair.tables[side], &pair.tables[1 - side]) {
            diff.lakes[side].check_readable(&table.name)?;
        }
    }
    Ok(namesakes)
}

/// Two versions of a table, on their way to a [`TableRows`].
pub(super) struct Pair {
    pub tables: [Option<Arc<Table>>; 2],
    /// What is read: the files that differ. The other version stands in for one that is missing or has no columns.
    pub read: [Arc<Table>; 2],
    pub has_rows: [bool; 2],
    pub columns: Vec<Column>,
    /// The leaves that have no partner.
    pub unpaired: [Vec<Leaf>; 2],
    /// Positions among the columns.
    key: Option<Vec<usize>>,
}

impl Pair {
    fn new(Counterpart { tables, successors }: Counterpart, follows_recodes: bool) -> Self {
        let shows_columns = |table: &&Arc<Table>| !table.provider.schema().fields().is_empty();
        let mut has_rows = tables.each_ref().map(|table| table.as_ref().filter(shows_columns).is_some());
        let any =
            tables.iter().flatten().max_by_key(shows_columns).cloned().unwrap_or_else(|| Arc::new(Table::empty()));
        let mut read =
            [0, 1].map(|side| tables[side].clone().filter(|_| has_rows[side]).unwrap_or_else(|| Arc::clone(&any)));
        let [old, new] = read.each_ref().map(|table| FieldPath::leaves(&table.provider.schema()));

        let in_old: HashMap<&FieldPath, &Leaf> = old.iter().map(|leaf| (&leaf.0, leaf)).collect();
        let in_new: HashSet<&FieldPath> = new.iter().map(|(path, _)| path).collect();
        let successors: HashMap<&FieldPath, &Successor> =
            successors.iter().map(|successor| (&successor.new, successor)).collect();
        let column = |leaf: &Leaf| {
            let successor = successors.get(&leaf.0).filter(|found| found.old == leaf.0 || !in_new.contains(&found.old));
            let source = in_old.get(&leaf.0).or_else(|| in_old.get(&successor?.old))?;
            let undo =
                successor.filter(|found| follows_recodes && found.old == source.0).and_then(|found| found.undo.clone());
            Some(Column {
                old: Leaf::clone(source),
                new: leaf.clone(),
                undo,
                undone: None,
                tolerance: Tolerance::default(),
                is_ignored: false,
            })
        };
        let mut columns = new.iter().filter_map(column).collect_vec();
        // A field that is always null in one version does not show the fields that it has in the other.
        for (side, own, other) in [(0, &old, &new), (1, &new, &old)] {
            for (outer, data_type) in own.iter().filter(|(_, data_type)| data_type.is_null()) {
                columns.extend(other.iter().filter(|(inner, _)| inner != outer && outer.contains(inner)).map(
                    |inner| {
                        let mut ends = [inner.clone(), inner.clone()];
                        ends[side].1 = data_type.clone();
                        let [old, new] = ends;
                        Column {
                            old,
                            new,
                            undo: None,
                            undone: None,
                            tolerance: Tolerance::default(),
                            is_ignored: false,
                        }
                    },
                ));
            }
        }
        let unpaired = [(old, 0), (new, 1)].map(|(leaves, side)| {
            let paired: HashSet<&FieldPath> = columns.iter().map(|column| &column.ends()[side].0).collect();
            let is_covered = |(path, data_type): &Leaf| {
                paired.contains(path) || (data_type.is_null() && paired.iter().any(|inner| path.contains(inner)))
            };
            leaves.into_iter().filter(|leaf| !is_covered(leaf)).collect()
        });

        // Equal rows pair first, so those of a shared file cancel each other.
        let can_cancel = has_rows == [true; 2] && columns.iter().all(|column| column.undo.is_none());
        if let Some(Twins { rests, .. }) = Twins::of(&read[0], &read[1]).filter(|_| can_cancel) {
            for (side, rest) in rests.into_iter().enumerate() {
                has_rows[side] = rest.is_some();
                read[side] = rest.map_or_else(|| Arc::clone(&read[side]), Arc::new);
            }
        }
        Self { tables, read, has_rows, columns, unpaired, key: None }
    }

    pub fn name(&self) -> &str {
        self.tables.iter().rev().flatten().next().map_or("", |table| &table.name)
    }

    /// The compared columns that go by this name in either version. `None` if the table has no such column at all.
    fn find(&self, name: &str) -> Option<Vec<usize>> {
        let qualified =
            self.tables.iter().flatten().filter_map(|table| name.strip_prefix(&table.name)?.strip_prefix('.'));
        [name].into_iter().chain(qualified).find_map(|name| {
            let found =
                [1, 0].map(|side| columns::find(name, self.columns.iter().map(|column| &column.ends()[side].0)));
            let is_unpaired = !columns::find(name, self.unpaired.iter().flatten().map(|(path, _)| path)).is_empty();
            found.into_iter().find(|found| !found.is_empty()).or(is_unpaired.then(Vec::new))
        })
    }

    fn paths(&self) -> impl Iterator<Item = &FieldPath> {
        self.columns.iter().flat_map(Column::ends).chain(self.unpaired.iter().flatten()).map(|(path, _)| path)
    }

    /// The stated key, or what it has for this table.
    fn stated_key(&self, names: &[String], all: &[Self]) -> Result<Option<Vec<usize>>> {
        let is_for =
            |pair: &Self, name: &String| name.strip_prefix(pair.name()).is_some_and(|rest| rest.starts_with('.'));
        let own = names.iter().filter(|name| all.len() > 1 && is_for(self, name)).collect_vec();
        let bare =
            names.iter().filter(|name| all.len() == 1 || !all.iter().any(|pair| is_for(pair, name))).collect_vec();
        let mine = if own.is_empty() { bare } else { own };
        let Some(found) = mine.iter().map(|name| self.find(name)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        match mine.iter().zip(&found).find(|(_, columns)| columns.is_empty()) {
            Some((name, _)) => plan_err!("only one version of {} has {name}, so it cannot be the key", self.name()),
            None => Ok((names.is_empty() || !mine.is_empty()).then(|| found.concat())),
        }
    }
}

fn apply_options(request: &RowRequest, tables: &mut [Pair], is_one_table: bool) -> Result<()> {
    let tolerances: Vec<_> = request.tolerances.iter().map(|text| columns::parse_tolerance(text)).try_collect()?;
    let names = request.key.iter().flatten().chain(&request.ignore).map(String::as_str);
    for name in names.chain(tolerances.iter().filter_map(|(name, _)| *name)) {
        if tables.iter().all(|table| table.find(name).is_none()) {
            let place = if is_one_table { tables[0].name() } else { "the lake" };
            return Err(columns::unknown(place, name, tables.iter().flat_map(Pair::paths)));
        }
    }
    for index in 0..tables.len() {
        tables[index].key =
            request.key.as_ref().map(|key| tables[index].stated_key(key, tables)).transpose()?.flatten();
        let table = &mut tables[index];
        for column in request.ignore.iter().filter_map(|name| table.find(name)).concat() {
            table.columns[column].is_ignored = true;
        }
        // One that names its column outweighs one for all.
        let mut is_named = HashSet::new();
        for (name, tolerance) in tolerances.iter().sorted_by_key(|(name, _)| name.is_none()) {
            let is_amount = |column: &Column| {
                column.ends().iter().any(|(_, own)| own.is_numeric() || (name.is_some() && own.is_temporal()))
            };
            let named = name.map(|name| table.find(name).unwrap_or_default());
            let chosen =
                named.clone().unwrap_or_else(|| (0..table.columns.len()).filter(|at| !is_named.contains(at)).collect());
            let chosen = chosen.into_iter().filter(|&at| is_amount(&table.columns[at])).collect_vec();
            if let Some(name) =
                name.filter(|_| chosen.is_empty() && named.as_ref().is_some_and(|named| !named.is_empty()))
            {
                return plan_err!("{name} holds no numbers or times, so it can have no tolerance");
            }
            for &at in &chosen {
                let Tolerance { absolute, relative } = &mut table.columns[at].tolerance;
                (*absolute, *relative) = (absolute.max(tolerance.absolute), relative.max(tolerance.relative));
            }
            is_named.extend(named.into_iter().flatten());
        }
        if table.columns.iter().all(|column| column.is_ignored)
            && table.key.as_ref().is_none_or(Vec::is_empty)
            && table.has_rows == [true; 2]
        {
            return Err(input_error(table.name(), "its two versions have no column in common that is left to compare"));
        }
    }
    Ok(())
}

/// The filter may call a renamed column by either of its names, and sees a recode undone.
fn filtered(frame: DataFrame, filter: &str, pair: &Pair, side: usize) -> Result<DataFrame> {
    let fields = frame.schema().fields().iter();
    let mut meanings: IndexMap<&String, &String> = fields.map(|field| (field.name(), field.name())).collect();
    let columns = pair.columns.iter().filter(|column| column.ends().iter().all(|(path, _)| path.steps.is_empty()));
    for column in columns {
        let [own, other] = [side, 1 - side].map(|side| &column.ends()[side].0.column);
        let meaning = column.undone.as_ref().filter(|_| side == 1).map_or(own, |(path, _)| &path.column);
        meanings.insert(own, meaning);
        meanings.entry(other).or_insert(meaning);
    }
    let table = TableReference::bare(pair.name());
    let named = meanings.iter().map(|(name, meaning)| ident(*meaning).alias_qualified(Some(table.clone()), *name));
    let named = frame.clone().select(named.collect_vec())?;
    let predicate = replace_columns(named.parse_sql_expr(filter)?, |column| {
        meanings.get(&column.name).filter(|_| named.schema().has_column(column)).map(|meaning| ident(*meaning))
    })?;
    frame.clone().filter(predicate)
}

/// The likeliest key of the old version that is one of the new too, and whose values mostly stayed.
async fn infer_key(planner: &Planner, pair: &Pair) -> Result<Vec<usize>> {
    let usable =
        pair.columns.iter().enumerate().filter(|(_, column)| !column.is_ignored && column.tolerance.is_exact());
    let usable = usable.filter(|(_, column)| !column.new.1.is_floating() && !column.new.0.is_repeated());
    // A key tends to stand first where the table was designed, which is more often the old version.
    let designed = FieldPath::leaves(&pair.read[0].provider.schema());
    let names: HashSet<_> = designed.iter().map(|(path, _)| path.column.as_str()).collect();
    let places: HashMap<_, _> = designed.iter().enumerate().map(|(place, (path, _))| (path, place)).collect();
    let usable = usable.sorted_by_key(|(_, column)| places.get(&column.old.0)).collect_vec();
    let likely = |side: usize| {
        let leaves = usable.iter().map(|(_, column)| column.ends()[side].clone()).collect();
        planner
            .profile_leaves(&pair.read[side], leaves, &[])
            .and_then(|(profile, _)| keys::likely(planner.clone(), profile))
    };
    let (old, new) = futures::try_join!(likely(0), likely(1))?;
    let positions = |key: &keys::Key| key.iter().map(|column| column.position).collect_vec();
    let shared = old.iter().filter_map(|key| {
        let partner = new.iter().find(|other| positions(other) == positions(key))?;
        // Containment, as one version may have many times the rows of the other.
        let kept = key.iter().zip(partner).map(|(old, new)| {
            let overlap = old.sketch.overlap(&new.sketch);
            overlap.shared as f64 / overlap.left.min(overlap.right).max(1) as f64
        });
        Some((key, kept.fold(1.0, f64::min)))
    });
    let find_best = |max_width: usize| {
        shared.clone().filter(|(key, _)| key.len() <= max_width).map(|(_, kept)| kept).fold(0.0, f64::max)
    };
    // Each column of a composite key keeps its values even if no row stays, so that is little evidence against others.
    let [best_single, best] = [1, usize::MAX].map(find_best);
    let min_kept = |key: &keys::Key| if key.len() == 1 { f64::max(best_single / 2.0, best / 20.0) } else { best / 2.0 };
    // pandas and R write the row's position under an empty heading, and renumber it when rows go.
    let is_row_label = |key: &keys::Key| {
        let has_label_name = |name: &str| name == "Unnamed: 0" || (name == "column_1" && !names.contains("column_2"));
        matches!(&key[..], [only] if has_label_name(&only.name) && only.is_number() && !only.is_distinctive())
    };
    let is_leading = |key: &keys::Key| key[0].position == 0 && key.iter().all(|column| column.position < 2 * key.len());
    let is_dirty = |key: &keys::Key| match &key[..] {
        [only] => only.null_share() > 0.0 || only.sketch.sample().iter().any(|&(_, rows)| rows > 1),
        _ => true,
    };
    // A first column is the key even if a few rows repeat it. A later one yields to a column that none repeat.
    let candidates = shared.clone().filter(|&(key, kept)| kept >= min_kept(key));
    let key = candidates.min_by_key(|(key, _)| (is_row_label(key), is_dirty(key) && !is_leading(key)));
    Ok(key.map(|(key, _)| key.iter().map(|column| usable[column.position].0).collect()).unwrap_or_default())
}
