//! The grammar of tree patterns.
//!
//! ```text
//! pattern = row | ("{" row "}")+          row  = term ("AND" term)*
//! term    = "(" row ")" | "count" "(" ("*" | path) ")" comparison number | path "[" test "]"
//! path    = name ("/" name | "//" name?)*   test = "*" | "?" name | comparison? value
//! ```

use datafusion::common::{DataFusionError, Result, ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::Operator;

use crate::why_not::goal::Count;

/// Of brackets, and of the steps of a path.
const MAX_DEPTH: usize = 32;
const MAX_TERMS: usize = 256;
const COMPARISONS: [(&str, Operator); 7] = [
    ("<=", Operator::LtEq),
    (">=", Operator::GtEq),
    ("!=", Operator::NotEq),
    ("<>", Operator::NotEq),
    ("<", Operator::Lt),
    (">", Operator::Gt),
    ("=", Operator::Eq),
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Term {
    Group(Vec<Term>),
    Rows(Count),
    /// With the number of the character at which it starts.
    Path(usize, Vec<Step>, Test),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Field(String),
    Items,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Test {
    Compare(Operator, ScalarValue),
    Variable(String),
    Length(Count),
    AnyOthers,
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    terms: usize,
}

/// The terms of each expected row.
pub(super) fn parse(text: &str) -> Result<Vec<Vec<Term>>> {
    let mut parser = Parser { text, rest: text, terms: 0 };
    let mut rows = Vec::new();
    while parser.takes("{") {
        rows.push(parser.row(0)?);
        parser.expect("}", "AND or }")?;
    }
    let follower = if rows.is_empty() { "AND or the end" } else { "{ or the end" };
    if rows.is_empty() {
        rows.push(parser.row(0)?);
    }
    if parser.rest.trim().is_empty() { Ok(rows) } else { Err(parser.expected(follower)) }
}

pub(super) fn error_at(position: usize, cause: impl std::fmt::Display) -> DataFusionError {
    plan_datafusion_err!("at character {position} of the pattern: {cause}")
}

impl<'a> Parser<'a> {
    fn position(&self) -> usize {
        self.text[..self.text.len() - self.rest.trim_start().len()].chars().count() + 1
    }

    fn expected(&self, wanted: &str) -> DataFusionError {
        let found = self.rest.split_whitespace().next().map(|word| format!("found {word:.16}"));
        error_at(self.position(), format!("expected {wanted}, but {}", found.as_deref().unwrap_or("it ends")))
    }

    fn takes(&mut self, sign: &str) -> bool {
        self.rest.trim_start().strip_prefix(sign).inspect(|&rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, sign: &str, wanted: &str) -> Result<()> {
        if self.takes(sign) { Ok(()) } else { Err(self.expected(wanted)) }
    }

    /// The next run of these characters, and what follows it.
    fn peek(&self, belongs: impl Fn(char) -> bool) -> (&'a str, &'a str) {
        let rest = self.rest.trim_start();
        rest.split_at(rest.find(|c| !belongs(c)).unwrap_or(rest.len()))
    }

    fn takes_word(&mut self, wanted: &str) -> bool {
        let (word, rest) = self.peek(is_in_name);
        word.eq_ignore_ascii_case(wanted).then(|| self.rest = rest).is_some()
    }

    fn row(&mut self, depth: usize) -> Result<Vec<Term>> {
        let mut terms = vec![self.term(depth)?];
        while self.takes_word("and") {
            terms.push(self.term(depth)?);
        }
        Ok(terms)
    }

    fn term(&mut self, depth: usize) -> Result<Term> {
        let (position, (word, rest)) = (self.position(), self.peek(is_in_name));
        self.terms += 1;
        if depth >= MAX_DEPTH {
            Err(error_at(position, format!("it is nested more than {MAX_DEPTH} levels deep")))
        } else if self.terms > MAX_TERMS {
            Err(error_at(position, format!("it has more than {MAX_TERMS} terms")))
        } else if self.takes("(") {
            let terms = self.row(depth + 1)?;
            self.expect(")", "AND or )").map(|()| Term::Group(terms))
        } else if let Some(rest) = rest.trim_start().strip_prefix('(').filter(|_| word.eq_ignore_ascii_case("count")) {
            self.rest = rest;
            let path = if self.takes("*") { None } else { Some(self.path()?) };
            self.expect(")", ")")?;
            let op = self.comparison().ok_or_else(|| self.expected("=, <, >, <=, >= or !="))?;
            let (digits, rest) = self.peek(|c| c.is_ascii_digit());
            let count = Count { op, number: digits.parse().map_err(|_| self.expected("a whole number"))? };
            self.rest = rest;
            Ok(path.map_or(Term::Rows(count), |path| Term::Path(position, path, Test::Length(count))))
        } else {
            let path = self.path()?;
            self.expect("[", "[, / or //")?;
            let test = self.test()?;
            self.expect("]", "]").map(|()| Term::Path(position, path, test))
        }
    }

    fn path(&mut self) -> Result<Vec<Step>> {
        let mut steps = vec![Step::Field(self.name()?)];
        while steps.len() <= MAX_DEPTH {
            if self.takes("//") {
                steps.push(Step::Items);
                if self.rest.trim_start().starts_with(['[', '/', ')']) {
                    continue;
                }
            } else if !self.takes("/") {
                return Ok(steps);
            }
            steps.push(Step::Field(self.name()?));
        }
        Err(error_at(self.position(), format!("it is nested more than {MAX_DEPTH} levels deep")))
    }

    fn name(&mut self) -> Result<String> {
        match (self.quoted()?, self.peek(is_in_name)) {
            (Some(name), _) => Ok(name),
            (_, ("", _)) => Err(self.expected("a name")),
            (_, (name, rest)) => {
                self.rest = rest;
                Ok(name.to_owned())
            }
        }
    }

    /// A quote inside is doubled, as in SQL, or follows a backslash.
    fn quoted(&mut self) -> Result<Option<String>> {
        let mut characters = self.rest.trim_start().chars();
        let Some(quote) = characters.next().filter(|quote| "\"'`".contains(*quote)) else {
            return Ok(None);
        };
        let mut text = String::new();
        while let Some(c) = characters.next() {
            let next = characters.clone().next();
            if (c == quote && next == Some(quote)) || (c == '\\' && (next == Some(quote) || next == Some('\\'))) {
                text.extend(characters.next());
            } else if c == quote {
                self.rest = characters.as_str();
                return Ok(Some(text));
            } else {
                text.push(c);
            }
        }
        Err(error_at(self.position(), format!("expected a closing {quote} for the text that starts here")))
    }

    fn comparison(&mut self) -> Option<Operator> {
        COMPARISONS.into_iter().find(|(sign, _)| self.takes(sign)).map(|(_, op)| op)
    }

    fn test(&mut self) -> Result<Test> {
        if self.takes("*") {
            return Ok(Test::AnyOthers);
        } else if self.takes("?") {
            return self.name().map(Test::Variable);
        }
        let op = self.comparison().unwrap_or(Operator::Eq);
        if let Some(text) = self.quoted()? {
            return Ok(Test::Compare(op, text.into()));
        }
        let (word, rest) = self.peek(|c| is_in_name(c) || "+-.".contains(c));
        let value = match word.to_lowercase().as_str() {
            "null" if matches!(op, Operator::Eq | Operator::NotEq) => ScalarValue::Null,
            word if let Ok(flag) = word.parse::<bool>() => flag.into(),
            word if let Ok(whole) = word.parse::<i64>() => whole.into(),
            word if let Ok(whole) = word.parse::<u64>() => whole.into(),
            word if let Some(number) = word.parse::<f64>().ok().filter(|number| number.is_finite()) => number.into(),
            _ => return Err(self.expected("a number, text in quotes, true, false, null, ?name or *")),
        };
        self.rest = rest;
        Ok(Test::Compare(op, value))
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
