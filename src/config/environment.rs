//! Variables, from the process and from `.env` files. The process environment is never changed.

use std::collections::BTreeMap;
use std::path::Path;

use super::faults::{Faults, Place};
use super::paths::read_text;

/// The variables of one source. An empty one counts as unset.
#[derive(Clone)]
pub(super) struct Variables {
    file: Option<&'static str>,
    values: BTreeMap<String, String>,
}

impl Variables {
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut values: BTreeMap<_, _> = pairs.into_iter().collect();
        values.retain(|_, value| !value.trim().is_empty());
        Self { file: None, values }
    }

    fn read(folder: &Path, file: &'static str) -> Result<Self, Faults> {
        let text = read_text(&folder.join(file)).map_err(|error| Faults::at(&Place::named(file), error))? + "\n";
        let pairs = dotenvy::from_read_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>().map_err(|error| {
            // The error quotes the text, which may be a secret, and has no line number.
            let bad = if let dotenvy::Error::LineParse(bad, _) = &error { bad.lines().next() } else { None };
            let is_bad = |line: &str| !line.starts_with('#') && line.contains(bad.unwrap_or_default());
            let line = text.lines().position(is_bad).unwrap_or_default() + 1;
            let message = "expected NAME=value; put single quotes around a value with spaces, quotes or backslashes";
            Faults::at(&Place::Line(file.into(), line), message)
        })?;
        Ok(Self { file: Some(file), ..Self::new(pairs) })
    }

    pub fn get(&self, name: &str) -> Option<(&str, Place)> {
        let value = self.values.get(name)?.trim();
        Some((value, self.file.map_or_else(|| Place::named(name), |file| Place::named(format!("{name} in {file}")))))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }
}

/// Sources of variables, weakest first.
#[derive(Clone)]
pub(super) struct Environment(pub Vec<Variables>);

impl Environment {
    pub fn read(dotenv_folder: Option<&Path>, process: &Variables) -> Result<Self, Faults> {
        let mut layers = Vec::new();
        for file in [".env", ".env.local"] {
            // `.env` is also a common name for a Python environment's folder.
            if let Some(folder) = dotenv_folder.filter(|folder| folder.join(file).is_file()) {
                layers.push(Variables::read(folder, file)?);
            }
        }
        layers.push(process.clone());
        Ok(Self(layers))
    }

    pub fn get(&self, name: &str) -> Option<(&str, Place)> {
        self.0.iter().rev().find_map(|variables| variables.get(name))
    }
}
