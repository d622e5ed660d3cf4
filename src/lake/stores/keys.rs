//! Object keys that are no valid [`Path`], such as `a//b.csv` or the directory marker `a/`.
//!
//! `object_store` fails a whole listing at the first key with an empty or otherwise invalid segment, and drops a
//! leading or trailing slash. So such segments are escaped in the response, before `object_store` parses it.

use std::borrow::Cow;
use std::sync::LazyLock;

use bytes::Bytes;
use itertools::Itertools;
use object_store::client::HttpRequest;
use object_store::path::{Error, Path, PathPart};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::{Captures, Regex};

/// Starts a percent-encoded segment. Unicode reserves this code point for a program's internal use.
const ESCAPE_PREFIX: char = '\u{fdd0}';

/// S3 and Google Cloud Storage list an object's key as `Key`, and Azure as `Name`.
static KEY_ELEMENT: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new("<(Key|Name)>([^<]+)"));

pub(super) fn is_recursive_listing(request: &HttpRequest) -> bool {
    let parameters = || request.uri().query().unwrap_or_default().split('&');
    parameters().any(|parameter| ["list-type=2", "comp=list"].contains(&parameter))
        && !parameters().any(|parameter| parameter.starts_with("delimiter="))
}

/// Escapes the invalid segments of each key in the XML `body` of a listing.
pub(super) fn escape_listing(body: Bytes) -> Bytes {
    let (Ok(xml), Ok(key_element)) = (str::from_utf8(&body), &*KEY_ELEMENT) else {
        return body;
    };
    let escape_key =
        |element: &Captures| format!("<{}>{}", &element[1], element[2].split('/').map(escape_segment).join("/"));
    key_element.replace_all(xml, escape_key).into_owned().into()
}

fn escape_segment(xml: &str) -> Cow<'_, str> {
    match quick_xml::escape::unescape(xml) {
        Ok(segment)
            if segment.is_empty() || segment.starts_with(ESCAPE_PREFIX) || PathPart::parse(&segment).is_err() =>
        {
            format!("{ESCAPE_PREFIX}{}", utf8_percent_encode(&segment, NON_ALPHANUMERIC)).into()
        }
        _ => xml.into(),
    }
}

/// Returns the key of a listed object as its store has it, or `None` if `location` is that key.
pub(in crate::lake) fn unescape_key(location: &Path) -> Option<String> {
    let mut segments = location.as_ref().split('/').map(|segment| match segment.strip_prefix(ESCAPE_PREFIX) {
        Some(escaped) => percent_decode_str(escaped).decode_utf8_lossy(),
        None => segment.into(),
    });
    location.as_ref().contains(ESCAPE_PREFIX).then(|| segments.join("/"))
}

/// Like [`Path::parse`], but keeps the empty segments inside `key`.
pub(in crate::lake) fn parse_key(key: &str) -> Result<Path, Error> {
    if key.starts_with('/') || key.ends_with('/') {
        return Err(Error::EmptySegment { path: key.to_owned() });
    }
    key.split('/').try_fold(Path::ROOT, |path, segment| {
        Ok(path.join(PathPart::parse(segment).map_err(|source| Error::BadSegment { path: key.to_owned(), source })?))
    })
}
