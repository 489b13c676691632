//! Gives the merged tree its types. Serde's stock messages quote the value, which may be a secret; these never do.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserialize, Expected, IntoDeserializer, Unexpected, Visitor};

use super::Settings;
use super::faults::{Faults, quoted};
use super::tree::{Node, Value};

/// Each fault costs one more pass over the tree.
const MAX_FAULTS: usize = 20;

/// Serde stops at its first error, so each pass leaves out what has failed before, until one gets through.
pub(super) fn decode(tree: &Node) -> Result<Settings, Faults> {
    let mut faults = Faults::default();
    let failed = RefCell::new(HashSet::new());
    for _ in 0..MAX_FAULTS {
        match Settings::deserialize(Decoder { node: tree, path: String::new(), failed: &failed }) {
            Ok(settings) => return faults.or(settings),
            Err(Error::Placed(fault)) => faults.add(fault),
            Err(unplaced) => faults.add(Faults::at(&tree.place, unplaced)),
        }
        if failed.borrow().contains("") {
            break;
        }
    }
    Err(faults)
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("`{0}` is missing")]
    Missing(&'static str),
    #[error("{0}")]
    Placed(Faults),
}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::Invalid(message.to_string())
    }

    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::Invalid(format!("expected {expected}"))
    }

    fn invalid_value(unexpected: Unexpected, expected: &dyn Expected) -> Self {
        match unexpected {
            Unexpected::Unsigned(_) => Self::Invalid("the number is too large".into()),
            _ => Self::invalid_type(unexpected, expected),
        }
    }

    fn unknown_variant(_: &str, choices: &'static [&'static str]) -> Self {
        Self::Invalid(format!("expected one of: {}", choices.join(", ")))
    }

    fn missing_field(name: &'static str) -> Self {
        Self::Missing(name)
    }
}

struct Decoder<'a> {
    node: &'a Node,
    path: String,
    failed: &'a RefCell<HashSet<String>>,
}

impl<'a> Decoder<'a> {
    fn path_to(&self, step: impl Display) -> String {
        if self.path.is_empty() { step.to_string() } else { format!("{}.{step}", self.path) }
    }

    fn child(&self, step: impl Display, node: &'a Node) -> Option<Self> {
        let path = self.path_to(step);
        (!self.failed.borrow().contains(&path)).then_some(Self { node, path, failed: self.failed })
    }

    /// Blames this node for an error that no node within it has claimed.
    fn claim(&self, error: Error) -> Error {
        if matches!(error, Error::Placed(_)) {
            return error;
        }
        self.failed.borrow_mut().insert(self.path.clone());
        Error::Placed(match error {
            // It was there, and has been reported.
            Error::Missing(name) if self.failed.borrow().contains(&self.path_to(name)) => Faults::default(),
            _ if self.path.is_empty() => Faults::at(&self.node.place, error),
            _ => Faults::at(&self.node.place, format_args!("{}: {error}", self.path)),
        })
    }

    fn scalar<T>(&self, expected: &str, read: impl FnOnce(&str) -> Option<Result<T, Error>>) -> Result<T, Error> {
        let result = self.node.as_text().and_then(read);
        result.unwrap_or_else(|| Err(Error::Invalid(format!("expected {expected}")))).map_err(|error| self.claim(error))
    }

    fn unknown(&self, name: &str, valid: &[&str]) -> Error {
        self.failed.borrow_mut().insert(self.path.clone());
        let message = format!("unknown setting {}; valid here: {}", quoted(name), valid.join(", "));
        Error::Placed(Faults::at(&self.node.place, message))
    }
}

impl IntoDeserializer<'_, Error> for Decoder<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> de::Deserializer<'de> for Decoder<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.scalar("one value; quote text that starts with a bracket", |text| Some(visitor.visit_str(text)))
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.scalar("true or false", |text| match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(visitor.visit_bool(true)),
            "false" | "no" | "off" | "0" => Some(visitor.visit_bool(false)),
            _ => None,
        })
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_u64(visitor)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.scalar("a whole number, 0 or more, in digits", |text| {
            text.replace('_', "").parse().ok().map(|number| visitor.visit_u64(number))
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.scalar("one word", |text| Some(visitor.visit_enum(text.to_lowercase().into_deserializer())))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let split: Vec<Node>;
        let items = match &self.node.value {
            Value::List(items) => items,
            Value::Text(text) => {
                let parts = text.split(',').map(|part| Node::text(self.node.place.clone(), part.trim()));
                split = parts.filter(Node::is_set).collect();
                &split
            }
            _ => return Err(self.claim(Error::Invalid("expected a list, each item led by `- `".into()))),
        };
        let items = items.iter().enumerate().filter_map(|(index, item)| self.child(index, item));
        visitor.visit_seq(SeqDeserializer::new(items)).map_err(|error| self.claim(error))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        valid: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let entries: Vec<_> = match &self.node.value {
            Value::Unset => Vec::new(),
            Value::Map(entries) => {
                entries.iter().filter_map(|(name, node)| Some((name.as_str(), self.child(name, node)?))).collect()
            }
            _ => return Err(self.claim(Error::Invalid("expected settings as `name: value`, with a space".into()))),
        };
        if let Some((name, entry)) = entries.iter().find(|(name, _)| !valid.contains(name)) {
            return Err(entry.unknown(name, valid));
        }
        let entries = entries.into_iter().filter(|(_, entry)| entry.node.is_set());
        visitor.visit_map(MapDeserializer::new(entries)).map_err(|error| self.claim(error))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct map identifier ignored_any
    }
}
