//! Settings as they were written: untyped text, with the place of each piece.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::faults::{Faults, Place};

#[derive(Clone)]
pub(super) struct Node {
    pub place: Place,
    pub value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    Unset,
    Text(String),
    List(Vec<Node>),
    Map(BTreeMap<String, Node>),
}

impl Node {
    pub fn unset(place: Place) -> Self {
        Self { place, value: Value::Unset }
    }

    pub fn text(place: Place, text: &str) -> Self {
        Self { place, value: if text.is_empty() { Value::Unset } else { Value::Text(text.into()) } }
    }

    pub fn is_set(&self) -> bool {
        !matches!(self.value, Value::Unset)
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    fn child(&self, step: &str) -> Option<&Self> {
        match &self.value {
            Value::Map(entries) => entries.get(step),
            Value::List(items) => items.get(step.parse::<usize>().ok()?),
            Value::Unset | Value::Text(_) => None,
        }
    }

    /// The node that sets a path such as `accounts.0.id`.
    pub fn get(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, Self::child).filter(|node| node.is_set())
    }

    /// Where `path` is set, or else the nearest section around it.
    pub fn place_of(&self, path: &str) -> &Place {
        let mut steps = path.split('.');
        let descent = std::iter::successors(Some(self), |node| node.child(steps.next()?));
        &descent.last().unwrap_or(self).place
    }

    pub fn fault(&self, path: &str, message: impl Display) -> Faults {
        Faults::at(self.place_of(path), format_args!("{path}: {message}"))
    }

    /// Whether some `*_env` setting names this variable.
    pub fn refers_to(&self, variable: &str) -> bool {
        match &self.value {
            Value::Map(entries) => entries.iter().any(|(name, node)| {
                (name.ends_with("_env") && node.as_text() == Some(variable)) || node.refers_to(variable)
            }),
            Value::List(items) => items.iter().any(|item| item.refers_to(variable)),
            Value::Unset | Value::Text(_) => false,
        }
    }

    /// Sets `path`, making the sections on the way.
    pub fn set(&mut self, path: &str, node: Self) {
        let nested = path.rsplit('.').fold(node, |inner, name| Self {
            place: inner.place.clone(),
            value: Value::Map([(name.to_owned(), inner)].into()),
        });
        self.merge(nested, &|_| None);
    }

    /// Lays a stronger source over this one. Its `token` also displaces a weaker `token_file`, and the reverse.
    pub fn overlay(&mut self, upper: Self) {
        self.merge(upper, &|name| Some(name.strip_suffix("_file").map_or(format!("{name}_file"), str::to_owned)));
    }

    fn merge(&mut self, upper: Self, displaced_by: &dyn Fn(&str) -> Option<String>) {
        match (&mut self.value, upper.value) {
            (_, Value::Unset) => {}
            (Value::Map(lower), Value::Map(upper)) => {
                for displaced in upper.keys().filter_map(|name| displaced_by(name)) {
                    lower.remove(&displaced);
                }
                for (name, node) in upper {
                    lower.entry(name).or_insert_with(|| Self::unset(node.place.clone())).merge(node, displaced_by);
                }
            }
            // A malformed section stays to be reported: replacing it would drop what else it meant to set.
            (Value::Text(_) | Value::List(_), Value::Map(_)) => {}
            (_, value) => *self = Self { place: upper.place, value },
        }
    }
}
