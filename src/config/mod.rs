//! Settings: what they are, and how the file, the environment and flags combine.
//!
//! Each source becomes a tree of text whose nodes remember where they were written. The trees are merged, and only
//! then given types, so every fault can name its line or variable.

mod aliases;
mod decode;
mod environment;
mod faults;
mod paths;
mod referenced;
mod rules;
mod schema;
mod settings;
mod source;
#[cfg(test)]
mod tests;
mod tree;
mod values;
mod yaml;

use std::path::Path;

use serde_json::Value;

pub use faults::Faults;
pub use referenced::{DeclaredAccount, ResolvedWebhook};
pub use settings::*;
pub use source::Source;

/// The settings that SIGHUP applies.
const RELOADED: [&str; 2] = ["accounts", "prices_file"];

/// Valid settings. The secrets and files that they refer to are read on request, so that a command which needs none
/// of them runs without the service's environment.
#[derive(Clone)]
pub struct Config {
    pub settings: Settings,
    pub warnings: Vec<String>,
    tree: tree::Node,
    environment: environment::Environment,
}

impl Config {
    pub fn encryption_key_file(&self) -> &Path {
        self.settings.encryption_key_file.as_deref().expect("loading fills in the default")
    }

    /// The settings that differ in `newer` and that a reload does not apply.
    pub fn needs_restart(&self, newer: &Self) -> Vec<String> {
        let (before, after) = (self.settings.comparable(), newer.settings.comparable());
        schema::settings()
            .map(|setting| &setting.path)
            .filter(|path| !RELOADED.contains(&path.as_str()) && value_at(&before, path) != value_at(&after, path))
            .cloned()
            .collect()
    }
}

// Not derived: the tree and the environment hold secrets as plain text.
impl std::fmt::Debug for Config {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Config").field("warnings", &self.warnings).finish_non_exhaustive()
    }
}

impl Settings {
    fn comparable(&self) -> Value {
        // Serializing fails on a path that is not UTF-8, and every path here was made from text.
        serde_json::to_value(self).expect("settings serialize")
    }
}

fn value_at<'a>(settings: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(settings, |section, name| &section[name])
}
