//! Parses one JSON record after another into the same list of tokens.
//!
//! Most records differ from the one before in nothing but their scalars. Then the text between
//! those is only compared, and the names are neither parsed nor looked up again.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, JiterErrorType, Peek};

use super::json::{Json, Kind, Token};
use super::values::JsonKind;
use crate::lake::limits;

/// After so many records in a row with layouts of their own, only one in so many is compared.
const PATIENCE: usize = 8;

/// What is wrong with a record, and at which offset.
pub(super) struct Fault {
    pub at: usize,
    pub cause: String,
}

impl From<JiterError> for Fault {
    fn from(error: JiterError) -> Self {
        let cause = match error.error_type {
            JiterErrorType::JsonError(cause) => format!("invalid JSON: {cause}"),
            JiterErrorType::WrongType { .. } => "invalid JSON: expected a value".to_owned(),
        };
        Self { at: error.index, cause }
    }
}

pub(super) struct Record<'a> {
    pub value: Json<'a>,
    pub length: usize,
    /// Records with the same number have the same names at the same offsets.
    pub layout: usize,
}

#[derive(Default)]
pub(super) struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    /// The index of each scalar's token, with the text that leads up to it.
    scalars: Vec<(usize, &'a [u8])>,
    /// What follows the last scalar, if the last record was sound.
    ending: Option<&'a [u8]>,
    layout: usize,
    misses: usize,
    text: &'a str,
    scalars_end: usize,
}

impl<'a> Parser<'a> {
    /// The value at the start of `text`.
    pub fn parse(&mut self, text: &'a str) -> Result<Record<'_>, Fault> {
        self.text = text;
        let is_worth_trying = self.misses < PATIENCE || self.misses.is_multiple_of(PATIENCE);
        let repeated = if is_worth_trying { self.parse_like_last() } else { None };
        self.misses = if repeated.is_some() { 0 } else { self.misses + 1 };
        let length = repeated.map_or_else(|| self.parse_anew(), Ok)?;
        Ok(Record { value: Json(&self.tokens), length, layout: self.layout })
    }

    fn parse_like_last(&mut self) -> Option<usize> {
        let (ending, mut rest) = (self.ending?, self.text.as_bytes());
        for &(index, lead) in &self.scalars {
            rest = rest.strip_prefix(lead)?;
            let (text, mut jiter) = (&self.text[self.text.len() - rest.len()..], jiter(rest));
            let token = &mut self.tokens[index];
            (token.kind, token.text) = scalar(text, &mut jiter, Peek::new(*rest.first()?)).ok()?;
            rest = &rest[jiter.current_index()..];
        }
        Some(self.text.len() - rest.strip_prefix(ending)?.len())
    }

    fn parse_anew(&mut self) -> Result<usize, Fault> {
        self.tokens.clear();
        self.scalars.clear();
        (self.ending, self.scalars_end, self.layout) = (None, 0, self.layout + 1);
        let mut jiter = jiter(self.text.as_bytes());
        let peek = jiter.peek()?;
        self.value(&mut jiter, peek, Cow::Borrowed(""), 0)?;
        self.ending = Some(&self.text.as_bytes()[self.scalars_end..jiter.current_index()]);
        Ok(jiter.current_index())
    }

    #[inline(always)]
    fn value(&mut self, jiter: &mut Jiter, peek: Peek, name: Cow<'a, str>, depth: usize) -> Result<(), Fault> {
        if matches!(peek, Peek::Array | Peek::Object) {
            return self.container(jiter, peek, name, depth);
        }
        self.scalars.push((self.tokens.len(), &self.text.as_bytes()[self.scalars_end..jiter.current_index()]));
        let (kind, text) = scalar(self.text, jiter, peek)?;
        self.scalars_end = jiter.current_index();
        self.tokens.push(Token { kind, name, text, descendants: 0 });
        Ok(())
    }

    fn container(&mut self, jiter: &mut Jiter, peek: Peek, name: Cow<'a, str>, depth: usize) -> Result<(), Fault> {
        if depth > limits::DEPTH {
            return Err(Fault { at: jiter.current_index(), cause: limits::too_deep() });
        }
        let (index, kind) = (self.tokens.len(), if peek == Peek::Array { Kind::Array } else { Kind::Object });
        self.tokens.push(Token { kind, name, text: Cow::Borrowed(""), descendants: 0 });
        if kind == Kind::Array {
            let mut item = jiter.known_array()?;
            while let Some(peek) = item {
                self.value(jiter, peek, Cow::Borrowed(""), depth + 1)?;
                self.check_size(jiter)?;
                item = jiter.array_step()?;
            }
        } else {
            let mut member = jiter.known_object()?.map(|name| keep(self.text, name));
            while let Some(name) = member {
                let peek = jiter.peek()?;
                self.value(jiter, peek, name, depth + 1)?;
                self.check_size(jiter)?;
                member = jiter.next_key()?.map(|name| keep(self.text, name));
            }
        }
        self.tokens[index].descendants = self.tokens.len() - index - 1;
        Ok(())
    }

    #[inline]
    fn check_size(&self, jiter: &Jiter) -> Result<(), Fault> {
        if self.tokens.len() <= limits::RECORD_VALUES {
            return Ok(());
        }
        let cause = format!("the record has more than {} values", limits::RECORD_VALUES);
        Err(Fault { at: jiter.current_index(), cause })
    }
}

#[inline]
fn jiter(bytes: &[u8]) -> Jiter<'_> {
    // Python writes NaN and Infinity bare.
    Jiter::new(bytes).with_allow_inf_nan()
}

/// Takes the scalar at which `jiter` stands in `text`.
#[inline(always)]
fn scalar<'a>(text: &'a str, jiter: &mut Jiter, peek: Peek) -> Result<(Kind, Cow<'a, str>), JiterError> {
    Ok(match peek {
        Peek::String => (Kind::Scalar(JsonKind::String), keep(text, jiter.known_str()?)),
        Peek::Null => (Kind::Null, jiter.known_null().map(|()| "null")?.into()),
        Peek::True | Peek::False => {
            (Kind::Scalar(JsonKind::Boolean), if jiter.known_bool(peek)? { "true" } else { "false" }.into())
        }
        _ => {
            let start = jiter.current_index();
            let length = jiter.known_number_bytes(peek)?.len();
            (Kind::Scalar(JsonKind::Number), text[start..start + length].into())
        }
    })
}

/// A string without escapes lies in the text, but `Jiter` lends it only until its next call.
#[inline]
fn keep<'a>(text: &'a str, string: &str) -> Cow<'a, str> {
    let start = string.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
    text.get(start..start.wrapping_add(string.len())).map_or_else(|| string.to_owned().into(), Cow::Borrowed)
}
