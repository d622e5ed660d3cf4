//! Recognises the row numbers that pandas writes beside the columns of a frame.

use datafusion::arrow::datatypes::Field;
use datafusion::parquet::file::metadata::FileMetaData;
use serde::Deserialize;

use super::metadata::get_key_value;

#[derive(Deserialize)]
struct PandasMetadata {
    /// Field names, or objects that describe a range.
    index_columns: Vec<serde_json::Value>,
    columns: Vec<PandasColumn>,
}

#[derive(Deserialize)]
struct PandasColumn {
    name: Option<serde_json::Value>,
    field_name: Option<String>,
}

/// Returns whether `field` is an unnamed integer index, which pandas stores once a frame was filtered or sorted.
///
/// An index of dates or text is data even without a name.
pub(super) fn is_row_number_index(field: &Field, metadata: &FileMetaData) -> bool {
    let name = field.name();
    let is_unnamed_index = |pandas: PandasMetadata| {
        let has_name = |column: &PandasColumn| column.name.as_ref().is_some_and(|label| label != name.as_str());
        pandas.index_columns.iter().any(|index| index == name.as_str())
            && !pandas.columns.iter().any(|column| column.field_name.as_ref() == Some(name) && has_name(column))
    };
    name.starts_with("__index_level_")
        && field.data_type().is_integer()
        && get_key_value(metadata, "pandas")
            .and_then(|json| serde_json::from_str(json).ok())
            .is_some_and(is_unnamed_index)
}
