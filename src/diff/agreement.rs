//! How far two columns agree on rows that belong together, beyond what chance would give.

use crate::planner::Cell;

/// Chance is measured by pairing each row with this many others.
const SHIFTS: usize = 6;
/// What is left of the strength where the columns agree, but one is filled on far fewer rows.
const PARTLY_FILLED: f64 = 0.75;

/// A row of the target, and the rows of the source that a key or a join links it to.
#[derive(Clone, Debug)]
pub(super) struct Link {
    pub target: usize,
    pub sources: Vec<usize>,
}

/// Two columns, and which of their rows belong together.
#[derive(Clone, Copy)]
pub(super) struct Trial<'a> {
    pub source: &'a [Cell],
    pub target: &'a [Cell],
    pub links: &'a [Link],
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Agreement {
    /// The rows on which either column has a value.
    pub rows: usize,
    pub agreed: usize,
    /// Cohen's kappa: 1 if all rows agree, and 0 if as many do as would by chance.
    pub strength: f64,
    /// The same on the rows where both columns have a value.
    pub strength_where_filled: f64,
    /// How unlikely that is by chance, as a log-likelihood ratio.
    pub evidence: f64,
}

impl Agreement {
    pub fn share(&self) -> f64 {
        self.agreed as f64 / self.rows.max(1) as f64
    }

    /// How far the share may be off by the luck of the sample.
    pub fn standard_error(&self) -> f64 {
        (self.share() * (1.0 - self.share()) / self.rows.max(1) as f64).sqrt()
    }

    pub fn confidence(&self) -> f64 {
        (0.4 + 0.6 * self.strength) * (1.0 - 0.5 * (-self.evidence / 4.0).exp())
    }
}

impl<'a> Trial<'a> {
    pub fn sources(&self, link: &'a Link) -> impl Iterator<Item = &'a Cell> + use<'a> {
        let source = self.source;
        link.sources.iter().map(move |&row| &source[row])
    }

    /// The source's value and the target's, on the rows where each has just one.
    pub fn pairs(self) -> impl Iterator<Item = (&'a Link, &'a Cell, &'a Cell)> {
        self.links.iter().filter_map(move |link| {
            let (source, target) = (&self.source[link.sources[0]], &self.target[link.target]);
            let is_plain =
                !source.is_null() && !target.is_null() && self.sources(link).all(|cell| cell.hash == source.hash);
            is_plain.then_some((link, source, target))
        })
    }

    /// A row agrees if `agrees` holds between any of its sources and it.
    pub fn measure(&self, agrees: impl Fn(&Cell, &Cell) -> bool) -> Agreement {
        let has_source = |link: &Link| link.sources.iter().any(|&row| !self.source[row].is_null());
        let has_target = |link: &Link| !self.target[link.target].is_null();
        let filled: Vec<&Link> = self.links.iter().filter(|link| has_source(link) && has_target(link)).collect();
        let rows = self.links.iter().filter(|link| has_source(link) || has_target(link)).count();

        let agrees = |source: &Cell, target: &Cell| match (source.is_null(), target.is_null()) {
            (false, false) => agrees(source, target),
            (source, target) => source == target,
        };
        let mut agreement = self.against_chance(&filled, &agrees);
        if agreement.evidence == 0.0 && agreement.strength == 1.0 && filled.len() < self.links.len() {
            // A mark that is either set or null says all it has to say by where the nulls are.
            let all = self.against_chance(&self.links.iter().collect::<Vec<_>>(), &agrees);
            (agreement.strength, agreement.evidence) = (all.strength, all.evidence);
            return Agreement { rows, strength_where_filled: all.strength, ..agreement };
        }
        let fill = PARTLY_FILLED + (1.0 - PARTLY_FILLED) * filled.len() as f64 / rows.max(1) as f64;
        Agreement { rows, strength: fill * agreement.strength, strength_where_filled: agreement.strength, ..agreement }
    }

    fn against_chance(&self, links: &[&Link], agrees: &impl Fn(&Cell, &Cell) -> bool) -> Agreement {
        let rows = links.len();
        let hits = |shift: usize| {
            let hit = |(link, other): &(&&Link, &&Link)| {
                other.sources.iter().any(|&row| agrees(&self.source[row], &self.target[link.target]))
            };
            let (first, last) = links.split_at(rows - shift);
            first.iter().zip(&links[shift..]).filter(hit).count() + last.iter().zip(links).filter(hit).count()
        };
        let agreed = hits(0);
        if agreed == 0 {
            return Agreement { rows, ..Agreement::default() };
        }
        let shifts = SHIFTS.min(rows - 1);
        let lucky: usize = (1..=shifts).map(|step| hits(step * rows / (shifts + 1))).sum();
        let (share, chance) = (agreed as f64 / rows as f64, lucky as f64 / (shifts * rows).max(1) as f64);
        if share <= chance {
            return Agreement { rows, agreed, strength: f64::from(agreed == rows), ..Agreement::default() };
        }
        let independent = self.independent_rows(links) as f64;
        let evidence = independent * divergence(share, chance.max(1.0 / independent));
        Agreement { rows, agreed, strength: (share - chance) / (1.0 - chance), evidence, ..Agreement::default() }
    }

    /// A thousand children of one parent are one piece of evidence, not a thousand.
    fn independent_rows(&self, links: &[&Link]) -> usize {
        let distinct = |rows: usize, row: fn(&Link) -> usize| {
            let mut is_new = vec![true; rows];
            links.iter().filter(|link| std::mem::take(&mut is_new[row(link)])).count()
        };
        distinct(self.target.len(), |link| link.target).min(distinct(self.source.len(), |link| link.sources[0]))
    }
}

/// The Kullback-Leibler divergence of two coins, if the first is the luckier.
fn divergence(p: f64, q: f64) -> f64 {
    let term = |p: f64, q: f64| if p > 0.0 { p * (p / q).ln() } else { 0.0 };
    if p > q { term(p, q) + term(1.0 - p, 1.0 - q) } else { 0.0 }
}
