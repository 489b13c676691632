//! Where settings come from, and which source wins.

use std::path::{Path, PathBuf};

use super::environment::{Environment, Variables};
use super::faults::{Faults, Place};
use super::tree::Node;
use super::{Config, Database, Settings, aliases, decode, paths, rules, schema, yaml};

/// Flags win over the environment, then come `.env.local`, `.env` and the file.
#[derive(Clone)]
pub struct Source {
    file: Option<PathBuf>,
    variables: Variables,
    pub(super) dotenv_folder: Option<PathBuf>,
    flags: Vec<(String, String)>,
}

impl Source {
    /// Captures the process environment. `.env` files are looked for in the current directory.
    pub fn new(file: Option<PathBuf>) -> Self {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
        Self { dotenv_folder: Some(".".into()), ..Self::with_env(file, variables) }
    }

    /// Uses these variables alone: neither the process's nor a `.env` file's.
    pub fn with_env<N: Into<String>, V: Into<String>>(
        file: Option<PathBuf>,
        variables: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        let variables = Variables::new(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        Self { file, variables, dotenv_folder: None, flags: Vec::new() }
    }

    /// Sets a path such as `proxy.listen` from a flag.
    #[must_use]
    pub fn set(mut self, path: &str, value: &str) -> Self {
        self.flags.push((path.into(), value.into()));
        self
    }

    /// Reads the file and the `.env` files afresh.
    pub fn load(&self) -> Result<Config, Faults> {
        let environment = Environment::read(self.dotenv_folder.as_deref(), &self.variables)?;
        let mut tree = self.merge(&environment)?;
        let mut faults = Faults::default();
        let credentials = environment.get("CREDENTIALS_DIRECTORY").map(|(folder, _)| folder);
        paths::resolve(&mut tree, "", credentials, &mut faults);
        faults.keep(aliases::refuse_foreign_store(&tree, &environment));
        let Some(mut settings) = faults.keep(decode::decode(&tree)) else { return Err(faults) };
        faults.add(rules::faults(&settings, &tree));
        derive_defaults(&mut settings);
        let mut warnings = unknown_variables(&environment, &tree);
        warnings.extend(rules::warnings(&settings, &tree));
        faults.or(Config { settings, warnings, tree, environment })
    }

    fn merge(&self, environment: &Environment) -> Result<Node, Faults> {
        let mut tree = self.file.as_deref().map_or_else(|| Ok(Node::unset(Place::named("settings"))), read_file)?;
        for variables in &environment.0 {
            tree.overlay(layer(aliases::translate(variables, &tree))?);
            tree.overlay(layer(schema::settings().filter_map(|setting| {
                variables.get(&setting.variable()).map(|(text, place)| (setting.path.as_str(), text, place))
            }))?);
        }
        let flag = Place::named("command line");
        tree.overlay(layer(self.flags.iter().map(|(path, text)| (path.as_str(), text, flag.clone())))?);
        aliases::add_default_account(&mut tree, environment);
        Ok(tree)
    }
}

fn read_file(path: &Path) -> Result<Node, Faults> {
    let text = paths::read_text(path).map_err(|error| {
        Faults::at(&Place::named(path.display()), format_args!("cannot read the settings: {error}"))
    })?;
    yaml::parse(&text, &Place::Line(path.to_string_lossy().into(), 1))
}

/// The tree of some variables or flags. Only a list is ever read as YAML, so other text needs no quoting.
fn layer<'a>(settings: impl IntoIterator<Item = (&'a str, impl AsRef<str>, Place)>) -> Result<Node, Faults> {
    let mut tree = Node::unset(Place::named("settings"));
    for (path, text, place) in settings {
        let text = text.as_ref();
        let is_flow =
            text.starts_with('[') && schema::settings().any(|setting| setting.is_list && setting.path == path);
        tree.set(path, if is_flow { yaml::parse(text, &place)? } else { Node::text(place, text) });
    }
    Ok(tree)
}

fn derive_defaults(settings: &mut Settings) {
    settings.encryption_key_file.get_or_insert_with(|| match &settings.database {
        Database::Sqlite(ledger) => ledger.with_file_name("encryption.key"),
        Database::Postgres(_) => "./data/encryption.key".into(),
    });
    // A long interval alone is valid, as in firecrawl-guard, which has no second setting.
    settings.jobs.max_poll_interval_ms = settings.jobs.max_poll_interval_ms.max(settings.jobs.poll_interval_ms);
}

/// Not faults: Kubernetes makes up such names for a service called firegate.
fn unknown_variables(environment: &Environment, tree: &Node) -> Vec<String> {
    let names = environment.0.iter().flat_map(Variables::names);
    names
        .filter(|name| name.starts_with("FIREGATE_") && *name != "FIREGATE_CONFIG")
        .filter(|name| !schema::settings().any(|setting| setting.variable() == *name) && !tree.refers_to(name))
        .map(|name| format!("{name}: no such setting, so the variable is ignored"))
        .collect()
}
