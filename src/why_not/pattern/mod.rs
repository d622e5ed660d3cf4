//! Turns a tree pattern into goals.

mod parse;

use std::collections::{HashMap, HashSet};

use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::common::{Column, DFSchema, Result, ScalarValue};
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};
use itertools::Itertools;
use lakediff_udfs::value::Family;

use self::parse::{Step, Term, Test, error_at};
use super::goal::{Count, Goal};
use crate::lake::item_of;
use crate::names;
use crate::planner::AnyItem;

pub(super) fn goals(pattern: &str, result: &DFSchema) -> Result<Vec<Goal>> {
    let (mut goals, mut inner, mut families) = (Vec::new(), Vec::new(), HashMap::new());
    for terms in parse::parse(pattern)? {
        let (goal, in_lists) = Row::build(&terms, result, &mut families)?.into_goal()?;
        inner.push(in_lists);
        match goals.iter_mut().find(|(known, _)| *known == goal) {
            Some((_, copies)) => *copies += 1,
            None => goals.push((goal, 1)),
        }
    }
    let outer = goals.iter().flat_map(|(goal, _)| &goal.variables).map(|(name, _)| name).collect_vec();
    for (row, (position, name)) in
        inner.iter().enumerate().flat_map(|(row, own)| own.iter().map(move |found| (row, found)))
    {
        let is_elsewhere =
            inner.iter().enumerate().any(|(other, own)| other != row && own.iter().any(|(_, own)| own == name));
        if is_elsewhere || outer.contains(&name) {
            return Err(error_at(
                *position,
                format!("?{name} is in several rows, so each must have it outside a list"),
            ));
        }
    }
    let with_copies = |(mut goal, number): (Goal, u64)| {
        goal.rows.extend((number > 1).then_some(Count { op: Operator::GtEq, number }));
        goal
    };
    Ok(goals.into_iter().map(with_copies).collect())
}

/// One expected row, as tests on its columns and on named elements of its lists.
struct Row<'a> {
    result: &'a DFSchema,
    /// Each element's name and its list, which may lie in an earlier element.
    elements: Vec<(Column, Expr)>,
    tests: Vec<Expr>,
    lengths: Vec<(Expr, Count)>,
    rows: Vec<Count>,
    /// Each with its position.
    variables: Vec<(String, Expr, usize)>,
    /// The kind of value that each variable has, in any row.
    families: &'a mut HashMap<String, Option<Family>>,
    /// The paths of the lists that may have other elements too.
    open: Vec<Vec<Step>>,
}

/// A value and its type. `None` is the row itself.
type Place = Option<(Expr, DataType)>;

impl<'a> Row<'a> {
    fn build(terms: &[Term], result: &'a DFSchema, families: &'a mut HashMap<String, Option<Family>>) -> Result<Self> {
        let is_open = |(_, _, test): &(usize, &[Step], &Test)| matches!(test, Test::AnyOthers | Test::Length(_));
        let open = terms
            .iter()
            .flat_map(paths)
            .filter(is_open)
            .map(|(_, path, _)| folded(path.strip_suffix(&[Step::Items]).unwrap_or(path)));
        let (elements, tests, lengths, rows, variables) = Default::default();
        let mut row = Self { result, elements, tests, lengths, rows, variables, families, open: open.collect() };
        row.add(terms.to_vec(), &None, 0)?;
        Ok(row)
    }

    /// The first `depth` steps of each path have led to `place`.
    fn add(&mut self, terms: Vec<Term>, place: &Place, depth: usize) -> Result<()> {
        let mut named = Vec::new();
        for term in terms {
            let members = if let Term::Group(members) = term { members } else { vec![term] };
            let mut by_list = indexmap::IndexMap::<String, Vec<Term>>::new();
            for member in members {
                let lists = paths(&member).into_iter().map(|(_, path, test)| next_list(path, test, depth).map(folded));
                match (lists.dedup().exactly_one(), &member) {
                    (_, &Term::Rows(count)) => self.rows.push(count),
                    (Ok(Some(list)), _) => by_list.entry(format!("{list:?}")).or_default().push(member),
                    (_, Term::Path(position, path, test)) => self.add_test(place, &path[depth..], test, *position)?,
                    (_, Term::Group(_)) => self.add(vec![member], place, depth)?,
                }
            }
            for members in by_list.into_values() {
                named.extend(self.add_element(members, place, depth)?);
            }
        }
        for (list, number) in
            named.iter().unique().map(|list| (list, named.iter().filter(|&other| other == list).count() as u64))
        {
            self.add_length(list.clone(), Count { op: Operator::Eq, number }, place);
        }
        Ok(())
    }

    /// All these terms hold for one element. Gives its list, if that may have no others than those named.
    fn add_element(&mut self, members: Vec<Term>, place: &Place, depth: usize) -> Result<Option<Expr>> {
        let all = members.iter().flat_map(paths).collect_vec();
        let (position, path, test) = all[0];
        let to_list = next_list(path, test, depth).unwrap_or_default();
        let (list, data_type) = self.follow(place, &to_list[depth..], position)?;
        let item = item_of(&data_type)
            .ok_or_else(|| error_at(position, format!("// needs a list, but this is {data_type}")))?;
        if all.iter().all(|(.., test)| **test == Test::AnyOthers) {
            return Ok(None);
        }
        let name = Column::new_unqualified(format!("element {}", self.elements.len()));
        self.elements.push((name.clone(), list.clone()));
        // Brackets also bind the elements further down, unless they ask for two values in one place.
        let values = all.iter().filter(|(.., test)| matches!(test, Test::Compare(Operator::Eq, _)));
        let binds = values.map(|(_, path, _)| format!("{:?}", folded(path))).all_unique()
            && !members.iter().any(|member| matches!(member, Term::Group(_)));
        let is_named =
            all.iter().any(|(.., test)| !matches!(test, Test::Length(_))) && !self.open.contains(&folded(to_list));
        let (inside, depth) = (Some((name.into(), item.data_type().clone())), to_list.len() + 1);
        self.add(if binds { vec![Term::Group(members)] } else { members }, &inside, depth)?;
        Ok(is_named.then_some(list))
    }

    fn add_length(&mut self, list: Expr, count: Count, place: &Place) {
        if place.is_none() { self.lengths.push((list, count)) } else { self.tests.push(count.of_list(list)) }
    }

    fn add_test(&mut self, place: &Place, path: &[Step], test: &Test, position: usize) -> Result<()> {
        let is_about_list = matches!(test, Test::AnyOthers | Test::Length(_));
        let (value, data_type) = self.follow(place, path.strip_suffix(&[Step::Items]).unwrap_or(path), position)?;
        match test {
            _ if is_about_list && item_of(&data_type).is_none() => {
                return Err(error_at(position, format!("only a list has elements, but this is {data_type}")));
            }
            Test::AnyOthers => {}
            Test::Length(count) => self.add_length(value, *count, place),

            Test::Compare(op, ScalarValue::Null) => {
                self.tests.push(if *op == Operator::Eq { value.is_null() } else { value.is_not_null() })
            }
            Test::Compare(..) | Test::Variable(_) if data_type.is_nested() => {
                return Err(error_at(position, "this is no plain value; step into it with / or //"));
            }
            Test::Variable(name) => {
                let family = Family::of(&data_type);
                if *self.families.entry(name.clone()).or_insert(family) != family {
                    return Err(error_at(
                        position,
                        format!("?{name} stands for another kind of value here than before"),
                    ));
                }
                self.variables.push((name.clone(), value, position));
            }
            Test::Compare(op, given) => {
                let is_exact = !given.data_type().is_floating() || data_type.is_floating();
                let typed = match given.cast_to(&data_type) {
                    _ if data_type.is_null() => given.clone(),
                    Ok(typed) if is_exact => typed,
                    _ if given.data_type().is_numeric() && data_type.is_numeric() => given.clone(),
                    typed => {
                        typed.map_err(|_| error_at(position, format!("{given} is no value of the type {data_type}")))?
                    }
                };
                self.tests.push(binary_expr(value, *op, lit(typed)));
            }
        }
        Ok(())
    }

    fn follow(&self, place: &Place, path: &[Step], position: usize) -> Result<(Expr, DataType)> {
        let mut place = place.clone();
        for name in path.iter().filter_map(|step| if let Step::Field(name) = step { Some(name) } else { None }) {
            place = Some(match place {
                None => {
                    let (index, field) = find(self.result.fields(), name, position)?;
                    (Expr::from(self.result.qualified_field(index)), field.data_type().clone())
                }
                Some((outer, DataType::Struct(fields))) => {
                    let (_, field) = find(&fields, name, position)?;
                    (outer.field(field.name().as_str()), field.data_type().clone())
                }
                Some((_, other)) => {
                    let hint = if item_of(&other).is_some() { "; step into a list with //" } else { "" };
                    return Err(error_at(position, format!("{other} has no field {name}{hint}")));
                }
            });
        }
        place.ok_or_else(|| error_at(position, "expected a name"))
    }

    /// Also gives the variables that stand only inside lists.
    fn into_goal(mut self) -> Result<(Goal, Vec<(usize, String)>)> {
        let names: HashSet<Column> = self.elements.iter().map(|(name, _)| name.clone()).collect();
        let is_outside = |expr: &Expr| expr.column_refs().iter().all(|column| !names.contains(column));
        let mut goal = Goal { lengths: self.lengths, rows: self.rows, ..Goal::default() };
        let mut in_lists = Vec::new();
        for name in self.variables.iter().map(|(name, ..)| name).unique() {
            let uses = self
                .variables
                .iter()
                .filter(|(own, ..)| own == name)
                .sorted_by_key(|(_, value, _)| !is_outside(value))
                .collect_vec();
            let (_, first, position) = uses[0];
            self.tests.extend(uses[1..].iter().map(|(_, other, _)| other.clone().eq(first.clone())));
            match is_outside(first) {
                true => goal.variables.push((name.clone(), first.clone())),
                false => in_lists.push((*position, name.clone())),
            }
        }
        (goal.conditions, goal.elements) =
            quantify(self.elements, self.tests)?.into_iter().partition(|test| AnyItem::list_of(test).is_none());
        Ok((goal, in_lists))
    }
}

/// Puts each test inside the elements that it speaks of, and no further in.
fn quantify(elements: Vec<(Column, Expr)>, mut tests: Vec<Expr>) -> Result<Vec<Expr>> {
    for (name, list) in elements.into_iter().rev() {
        let own = tests.extract_if(.., |test| test.column_refs().contains(&name)).collect_vec();
        tests.push(AnyItem::test(list, &name, conjunction(own).unwrap_or(lit(true)))?);
    }
    Ok(tests)
}

fn paths(term: &Term) -> Vec<(usize, &[Step], &Test)> {
    match term {
        Term::Group(members) => members.iter().flat_map(paths).collect(),
        Term::Rows(_) => Vec::new(),
        Term::Path(position, path, test) => vec![(*position, path, test)],
    }
}

/// The path up to the next list that it steps into.
fn next_list<'a>(path: &'a [Step], test: &Test, depth: usize) -> Option<&'a [Step]> {
    let at = depth + path[depth..].iter().position(|step| *step == Step::Items)?;
    let is_about_list = at + 1 == path.len() && matches!(test, Test::AnyOthers | Test::Length(_));
    (!is_about_list).then(|| &path[..at])
}

fn folded(path: &[Step]) -> Vec<Step> {
    path.iter()
        .map(|step| if let Step::Field(name) = step { Step::Field(name.to_lowercase()) } else { Step::Items })
        .collect()
}

fn find<'a>(fields: &'a Fields, name: &str, position: usize) -> Result<(usize, &'a FieldRef)> {
    let known = fields.iter().map(|field| field.name());
    match names::find(name, known.clone())[..] {
        [only] => Ok((only, &fields[only])),
        [] => Err(error_at(position, format!("there is {}", names::no_column(name, known)))),
        _ => Err(error_at(position, format!("several columns are called {name}; give them names of their own"))),
    }
}
