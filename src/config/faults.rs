//! What is wrong with the settings, and where it was written.

use std::fmt;
use std::sync::Arc;

#[derive(Clone)]
pub(super) enum Place {
    Line(Arc<str>, usize),
    /// A variable, a flag or a whole file.
    Named(Arc<str>),
}

impl Place {
    pub fn named(name: impl fmt::Display) -> Self {
        Self::Named(name.to_string().into())
    }

    /// A line of the text that this place holds. A variable is named alone, however many lines it has.
    pub fn at_line(&self, line: usize) -> Self {
        match self {
            Self::Line(file, _) => Self::Line(file.clone(), line),
            Self::Named(_) => self.clone(),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(file, line) => write!(f, "{file}:{line}"),
            Self::Named(name) => f.write_str(name),
        }
    }
}

/// One fault a line, each led by `file:line` or a variable's name. No secret or YAML is quoted.
#[derive(Clone, Debug, Default, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct Faults(Vec<String>);

impl Faults {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub(super) fn at(place: &Place, message: impl fmt::Display) -> Self {
        Self(vec![format!("{place}: {message}")])
    }

    pub(super) fn add(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// Keeps the faults of `result`, so that the caller can go on and find the rest.
    pub(super) fn keep<T>(&mut self, result: Result<T, Self>) -> Option<T> {
        result.map_err(|more| self.add(more)).ok()
    }

    pub(super) fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

/// A name that the operator wrote, fit for a message. A slip can put a secret where a name belongs, so only short,
/// word-like text is repeated.
pub(super) fn quoted(name: &str) -> String {
    let wordlike = name.chars().all(|c| c.is_alphanumeric() || "_-. ".contains(c));
    let digits = name.chars().filter(char::is_ascii_digit).count();
    if wordlike && digits <= 4 && name.len() <= 40 && !name.starts_with("fc-") && !name.starts_with("fg_") {
        format!("`{name}`")
    } else {
        "(not shown: it may be a secret)".into()
    }
}
