//! The list of settings, found by asking `Settings` what it expects, so that no second list can fall behind.

use std::sync::LazyLock;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserialize, IntoDeserializer, Visitor};

use super::Settings;

pub(super) struct Setting {
    /// Such as `proxy.tls.cert_file`, or `accounts[].id` within a list.
    pub path: String,
    pub is_list: bool,
}

impl Setting {
    pub fn variable(&self) -> String {
        format!("FIREGATE_{}", self.path.replace('.', "_").to_uppercase())
    }
}

pub(super) static ALL: LazyLock<Vec<Setting>> = LazyLock::new(|| below(&[]));

/// The settings that can be set one by one: a list is set whole.
pub(super) fn settings() -> impl Iterator<Item = &'static Setting> {
    ALL.iter().filter(|setting| !setting.path.contains(ITEM))
}

const ITEM: &str = "[]";

fn below(steps: &[&'static str]) -> Vec<Setting> {
    let setting = |is_list| Setting { path: steps.join(".").replace(".[]", ITEM), is_list };
    let step = |name| below(&[steps, &[name]].concat());
    match Settings::deserialize(Probe(steps)) {
        Err(Shape::Section(names)) => names.iter().copied().flat_map(step).collect(),
        Err(Shape::List) => std::iter::once(setting(true)).chain(step(ITEM)).collect(),
        _ if steps.last() == Some(&ITEM) => Vec::new(),
        _ => vec![setting(false)],
    }
}

/// Follows its steps, then stops with the shape that is asked for there.
struct Probe<'a>(&'a [&'static str]);

#[derive(Debug, thiserror::Error)]
#[error("{self:?}")]
enum Shape {
    Section(&'static [&'static str]),
    List,
    Scalar,
}

impl de::Error for Shape {
    fn custom<T>(_: T) -> Self {
        Self::Scalar
    }
}

impl IntoDeserializer<'_, Shape> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> de::Deserializer<'de> for Probe<'_> {
    type Error = Shape;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Scalar)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Shape> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Shape> {
        let (_, rest) = self.0.split_first().ok_or(Shape::List)?;
        visitor.visit_seq(SeqDeserializer::new(std::iter::once(Probe(rest))))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Shape> {
        let (name, rest) = self.0.split_first().ok_or(Shape::Section(names))?;
        visitor.visit_map(MapDeserializer::new(std::iter::once((*name, Probe(rest)))))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct map enum identifier ignored_any
    }
}
