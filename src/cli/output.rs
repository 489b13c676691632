//! Tables and JSON on standard output, and remarks on standard error.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use comfy_table::{Table, presets};
use serde::Serialize;
use serde_json::Value;

use crate::ledger::manage::WindowView;

#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct ClosedPipe;

/// A line on standard output. `println!` would panic on a closed pipe.
pub fn say(text: impl Display) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        written => written.context("cannot write to standard output"),
    }
}

/// A remark for a person, kept apart from the data.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

pub fn print<T: Serialize>(json: bool, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
    say(if json { serde_json::to_string_pretty(value)? } else { text(value) })
}

/// Text from outside, with nothing left that a terminal would obey.
pub fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

fn grid<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows.into_iter().map(|row| row.map(|cell| plain(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    grid(std::iter::once(header.map(str::to_uppercase)).chain(rows))
}

/// A value as one cell, in the words of its JSON form.
pub fn cell(value: impl Serialize) -> String {
    match serde_json::json!(value) {
        Value::Null => "-".into(),
        Value::String(text) => text,
        Value::Number(number) if number.is_f64() => format!("{:.2}", number.as_f64().unwrap_or_default()),
        Value::Array(items) if items.is_empty() => "-".into(),
        Value::Array(items) => {
            items.iter().map(cell).collect::<Vec<_>>().join(if items[0].is_object() { "; " } else { ", " })
        }
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null() && **value != false);
            let set: Vec<_> = set.map(|(name, value)| format!("{name} {}", cell(value))).collect();
            if set.is_empty() { "defaults".into() } else { set.join(", ") }
        }
        other => other.to_string(),
    }
}

/// An object, a field a line.
pub fn fields<T: Serialize>(value: &T) -> String {
    let value = serde_json::json!(value);
    grid(value.as_object().into_iter().flatten().map(|(name, value)| [name.clone(), cell(value)]))
}

/// Such as `12+30/50`: spent, then what is held, then the limit.
pub fn window(view: &WindowView) -> String {
    let held = if view.held > 0 { format!("+{}", view.held) } else { String::new() };
    format!("{}{held}{}", view.spent, view.limit.map_or(String::new(), |limit| format!("/{limit}")))
}
