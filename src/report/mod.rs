//! Results as tables, and as text, JSON, CSV, Markdown and HTML.

mod explanation;
mod history;
mod html;
mod markdown;
mod omissions;
mod relations;
mod rows;
mod tally;
mod text;
mod why_not;
mod windows;
mod wording;

pub use history::HistoryText;
pub(crate) use html::render;
pub use html::{html, html_table};
pub use markdown::Markdown;
pub(crate) use omissions::{format_omissions, warn_of_omissions};
pub use relations::Mermaid;
pub use rows::{Row, json_schema, to_batch};
pub use text::Text;
pub use why_not::{WhyNotText, why_not_html};
pub use windows::FitsText;

pub use crate::output::{JsonWriter, to_csv, to_json, to_text};
use crate::output::{columns, schema};
use crate::phrases::counted;
