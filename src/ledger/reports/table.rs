//! Reports as CSV.

use serde::Serialize;
use serde_json::Value;

/// These fields of each row, after a line of their names if `header` is set.
pub fn csv(columns: &[&str], header: bool, rows: &[impl Serialize]) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let names = header.then(|| columns.iter().map(|&name| name.to_owned()).collect::<Vec<_>>());
    let rows = rows.iter().map(|row| serde_json::json!(row));
    for cells in names.into_iter().chain(rows.map(|row| columns.iter().map(|&name| cell(&row[name])).collect())) {
        writer.write_record(cells).expect("the rows are of one length");
    }
    writer.into_inner().expect("memory takes any write")
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // A spreadsheet would run these as formulas. The apostrophe is its own mark for text.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}"),
        Value::String(text) => text.clone(),
        number => number.to_string(),
    }
}
