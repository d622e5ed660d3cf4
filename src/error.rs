//! Errors about the user's files.

use std::error::Error;
use std::fmt::{self, Debug, Display, Formatter};

use datafusion::error::DataFusionError;
use itertools::Itertools;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'|').add(b'>').add(b'"').add(b'\'').add(b'\\');

/// The `store` of an [`object_store::Error::Generic`] whose source is a complete message of lakediff's.
pub(crate) const OWN_STORE_NAME: &str = "lakediff";

/// A lake, one of its files or a cluster cannot be used. It travels as [`DataFusionError::External`].
pub struct InputError {
    /// The file, folder or address, as the user would write it.
    pub path: String,
    /// What is wrong with it.
    pub cause: String,
}

impl Display for InputError {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.cause)
    }
}

/// This is the form in which Ballista passes an error on. It survives being quoted again.
impl Debug for InputError {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let [path, cause] = [&self.path, &self.cause].map(|text| utf8_percent_encode(text, ESCAPED));
        write!(f, "InputError<{path}|{cause}>")
    }
}

impl Error for InputError {}

impl InputError {
    pub(crate) fn of(error: &DataFusionError) -> Option<&Self> {
        if let DataFusionError::External(cause) = error.find_root() { cause.downcast_ref() } else { None }
    }

    /// Reads back what [`Debug`] wrote.
    #[cfg(feature = "cluster")]
    pub(crate) fn find_in(text: &str) -> Option<Self> {
        let parts: [&str; 2] = text.split_once("InputError<")?.1.split_once('>')?.0.split_once('|')?.into();
        let [path, cause] =
            parts.map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned());
        Some(Self { path, cause })
    }
}

pub(crate) fn input_error(path: &str, cause: impl Display) -> DataFusionError {
    DataFusionError::External(Box::new(InputError { path: path.to_owned(), cause: cause.to_string() }))
}

/// What went wrong, without the layers of the engine that the error passed through.
pub fn error_message(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::External(cause) => cause.to_string(),
        DataFusionError::ObjectStore(cause) => describe_store_error(cause),
        // DataFusion's CSV and JSON sinks discard the cause.
        DataFusionError::Internal(message) if message.starts_with("Error encountered while finalizing writes") => {
            "the output file cannot be written; other files of this statement may have been written".to_owned()
        }
        DataFusionError::SQL(cause, _) => cause.to_string(),
        DataFusionError::Plan(cause) | DataFusionError::Configuration(cause) | DataFusionError::Execution(cause) => {
            cause.split(DataFusionError::BACK_TRACE_SEP).take(1).collect()
        }
        // The pool's report names operators, where the user knows functions.
        DataFusionError::ResourcesExhausted(report)
            if report.lines().last().is_some_and(|line| line.contains("Aggregate")) =>
        {
            format!(
                "an aggregate needs more than the memory limit. Exact measures hold every distinct value: \
             compare_columns spills to disk instead, and a sketch (column_sketch) has a fixed size. \
             Resources exhausted: {}",
                report.lines().last().unwrap_or_default().trim_start_matches("Error: ")
            )
        }
        other => other.strip_backtrace(),
    }
}

/// Returns the code and message of a store's response, or else the error with its root cause. The rest of a response,
/// and the user and query of a URL, are left out because they may hold credentials.
pub(crate) fn describe_store_error(error: &object_store::Error) -> String {
    let text = error.to_string();
    if let Some(code) = find_xml_element(&text, "Code") {
        return format!("the store answered {code}: {}", find_xml_element(&text, "Message").unwrap_or_default());
    }
    let root_cause = describe_root_cause(error);
    match (error, text.split_once("Error performing ")) {
        (object_store::Error::Generic { store: OWN_STORE_NAME, .. }, _) => root_cause,
        // The method and the URL are followed by retry statistics.
        (_, Some((_, request))) => {
            let request = request.split(' ').take_while(|&word| word != "in").map(redact_url).join(" ");
            format!("{request} failed: {}", root_cause.trim_end_matches([':', ' ']))
        }
        _ if text.contains(&root_cause) => text,
        _ => format!("{text}: {root_cause}"),
    }
}

/// Removes the user, password and query from `word` if it is an HTTP URL.
fn redact_url(word: &str) -> String {
    match url::Url::parse(word) {
        Ok(url) if word.starts_with("http") => format!("{}{}", url.origin().ascii_serialization(), url.path()),
        _ => word.to_owned(),
    }
}

/// Returns the message of the last source of `error`.
pub(crate) fn describe_root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), describe_root_cause)
}

/// Returns the first line of the first element `name` in `text`, which need not be XML as a whole.
pub(crate) fn find_xml_element<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next()?.trim())
}

/// Escapes line breaks and other control characters, so that a name cannot steer a terminal.
pub fn one_line(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(escape).collect()
}

pub(crate) fn is_out_of_memory(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
}
