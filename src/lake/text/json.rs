//! JSON records. Numbers stay as they are spelled, so that none is rounded.

use std::borrow::Cow;

use super::marks::Marks;
use super::values::JsonKind;

/// How the records of a file are set apart.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Framing {
    /// One on each line.
    #[default]
    Lines,
    /// They are the items of one array.
    Array,
    /// One after the other, regardless of lines.
    Sequence,
}

impl Framing {
    pub fn sniff(head: &str) -> Self {
        let mut lines = head.split(['\n', '\r']).map(str::trim_ascii).filter(|line| !line.is_empty());
        let (first, second) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
        let is_whole = |line: &str| line.starts_with('{') && line.ends_with('}');
        match first.as_bytes() {
            [b'[', ..] => Self::Array,
            // A first line that is merely cut short is one bad row among lines.
            [b'{', .., b'['] => Self::Sequence,
            [b'{', ..] if !is_whole(first) && !is_whole(second) && !second.is_empty() => Self::Sequence,
            // Firehose writes no line break between records.
            [b'{', ..] if second.is_empty() && first.contains("}{") => Self::Sequence,
            _ => Self::Lines,
        }
    }

    /// Where the last whole record of `text` ends.
    pub fn last_record_end(self, text: &str) -> Option<usize> {
        let bytes = text.as_bytes();
        if self == Self::Lines {
            return memchr::memrchr2(b'\n', b'\r', bytes).map(|at| at + 1);
        }
        let (mut depth, mut end, mut is_in_string, mut escaped) = (0usize, None, false, usize::MAX);
        for at in Marks::new(text, *b"\"\\{}[]") {
            match bytes[at] {
                _ if at == escaped => {}
                b'\\' => escaped = at + 1,
                b'"' => is_in_string = !is_in_string,
                _ if is_in_string => {}
                b'{' | b'[' => depth += 1,
                _ if depth == 0 => break,
                _ => {
                    depth -= 1;
                    end = if depth == 0 { Some(at + 1) } else { end };
                }
            }
        }
        end
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Null,
    Scalar(JsonKind),
    Array,
    Object,
}

/// One JSON value. Those inside it follow it directly in the record's list of tokens.
pub(super) struct Token<'a> {
    pub kind: Kind,
    /// Its name in the object that holds it.
    pub name: Cow<'a, str>,
    /// A string's content, or the spelling of another scalar.
    pub text: Cow<'a, str>,
    pub descendants: usize,
}

/// A value with all that is inside it.
#[derive(Clone, Copy)]
pub(super) struct Json<'a>(pub &'a [Token<'a>]);

impl<'a> Json<'a> {
    pub fn token(self) -> &'a Token<'a> {
        &self.0[0]
    }

    /// Its name in the object that holds it.
    pub fn name(self) -> &'a str {
        &self.token().name
    }

    pub fn member(self, name: &str) -> Option<Self> {
        self.children().find(|child| child.name() == name).filter(|_| self.token().kind == Kind::Object)
    }

    /// Returns the value that the member names in `path` lead to.
    pub fn descend(self, path: &[String]) -> Option<Self> {
        path.iter().try_fold(self, |object, name| object.member(name))
    }

    /// The items of an array, or the members of an object.
    pub fn children(self) -> impl Iterator<Item = Self> {
        let mut rest = &self.0[1..];
        std::iter::from_fn(move || rest.split_off(..1 + rest.first()?.descendants).map(Self))
    }

    /// The children, each with the offset at which [`at`](Self::at) finds it.
    pub fn located_children(self) -> impl Iterator<Item = (usize, Self)> {
        self.children().scan(1, |next, child| Some((std::mem::replace(next, *next + child.0.len()), child)))
    }

    #[inline]
    pub fn at(self, offset: usize) -> Self {
        Self(&self.0[offset..=offset + self.0[offset].descendants])
    }

    /// Appends the value without white space. With `sorts_members`, equal values give equal text.
    pub fn write(self, sorts_members: bool, output: &mut String) {
        let Token { kind, text, .. } = self.token();
        match kind {
            Kind::Scalar(JsonKind::String) => write_string(text, output),
            Kind::Null | Kind::Scalar(_) => output.push_str(text),
            Kind::Array | Kind::Object => {
                let mut children: Vec<_> = self.children().collect();
                if sorts_members && *kind == Kind::Object {
                    children.sort_by_key(|child| child.name());
                }
                output.push(if *kind == Kind::Array { '[' } else { '{' });
                for (index, child) in children.into_iter().enumerate() {
                    output.extend((index > 0).then_some(','));
                    if *kind == Kind::Object {
                        write_string(child.name(), output);
                        output.push(':');
                    }
                    child.write(sorts_members, output);
                }
                output.push(if *kind == Kind::Array { ']' } else { '}' });
            }
        }
    }
}

pub(super) fn write_string(text: &str, output: &mut String) {
    output.push_str(&serde_json::Value::from(text).to_string());
}
