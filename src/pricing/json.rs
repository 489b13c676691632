//! Reading a JSON body, and typed access to the fields that affect its price.

use std::fmt;
use std::ops::RangeInclusive;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::Invalid;

pub(super) type Object = Map<String, Value>;

const MAX_DEPTH: u8 = 64;

/// Parses a request body: a JSON object nested at most 64 deep. Of duplicate keys the last wins, as at Firecrawl.
pub fn parse_body(bytes: &[u8]) -> Result<Map<String, Value>, Invalid> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if bytes.trim_ascii().is_empty() {
        return Ok(Map::new());
    }
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    match Depth(0).deserialize(&mut parser).and_then(|value| parser.end().map(|()| value)) {
        Ok(Value::Object(body)) => Ok(body),
        Ok(_) => Err(Invalid("The body must be a JSON object.".into())),
        Err(error) => Err(Invalid(format!("The body can't be read as JSON: {error}."))),
    }
}

/// Builds a `Value` inside this many containers. `Value`'s own `Deserialize` won't do: it parses the string under one
/// magic key as JSON with a fresh depth limit, so a crafted body could overflow the stack.
#[derive(Clone, Copy)]
struct Depth(u8);

impl Depth {
    fn deeper<E: Error>(self) -> Result<Self, E> {
        if self.0 < MAX_DEPTH {
            Ok(Self(self.0 + 1))
        } else {
            Err(E::custom(format!("nested past {MAX_DEPTH} levels")))
        }
    }
}

impl<'de> DeserializeSeed<'de> for Depth {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Depth {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let (inner, mut items) = (self.deeper()?, Vec::new());
        while let Some(item) = access.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let (inner, mut object) = (self.deeper()?, Map::new());
        while let Some(key) = access.next_key()? {
            object.insert(key, access.next_value_seed(inner)?);
        }
        Ok(object.into())
    }
}

pub(super) fn must_be(key: &str, what: impl fmt::Display) -> Invalid {
    Invalid(format!("{key} must be {what}."))
}

/// A field that may be absent, but not of another type: to Firecrawl, `null` is not absence.
fn typed<'a, T>(
    object: &'a Object,
    key: &str,
    what: &str,
    read: impl FnOnce(&'a Value) -> Option<T>,
) -> Result<Option<T>, Invalid> {
    object.get(key).map(|value| read(value).ok_or_else(|| must_be(key, what))).transpose()
}

pub(super) fn flag(object: &Object, key: &str) -> Result<Option<bool>, Invalid> {
    typed(object, key, "true or false", Value::as_bool)
}

pub(super) fn is_on(object: &Object, key: &str) -> Result<bool, Invalid> {
    Ok(flag(object, key)? == Some(true))
}

pub(super) fn text<'a>(object: &'a Object, key: &str) -> Result<Option<&'a str>, Invalid> {
    typed(object, key, "a string", Value::as_str)
}

pub(super) fn list<'a>(object: &'a Object, key: &str) -> Result<Option<&'a [Value]>, Invalid> {
    typed(object, key, "an array", |value| value.as_array().map(Vec::as_slice))
}

/// An array of strings; empty if absent.
pub(super) fn texts<'a>(object: &'a Object, key: &str) -> Result<Vec<&'a str>, Invalid> {
    let read = |value: &'a Value| value.as_array()?.iter().map(Value::as_str).collect();
    Ok(typed(object, key, "an array of strings", read)?.unwrap_or_default())
}

pub(super) fn nested<'a>(object: &'a Object, key: &str) -> Result<Option<&'a Object>, Invalid> {
    typed(object, key, "an object", Value::as_object)
}

pub(super) fn amount(object: &Object, key: &str) -> Result<Option<f64>, Invalid> {
    typed(object, key, "a number, 0 or more", |value| value.as_f64().filter(|number| *number >= 0.0))
}

/// A whole number in any spelling, such as `20.0` or `2e1`. It is written back as `20`.
pub(super) fn whole(object: &mut Object, key: &str, range: RangeInclusive<u64>) -> Result<Option<u64>, Invalid> {
    let Some(value) = object.get_mut(key) else { return Ok(None) };
    let number = value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|number| number as u64);
    let number = number
        .filter(|number| range.contains(number))
        .ok_or_else(|| must_be(key, format_args!("a whole number from {} to {}", range.start(), range.end())))?;
    *value = number.into();
    Ok(Some(number))
}

/// An entry of `formats`, `parsers` or `sources`: a name, or an object with a `type` and its settings.
pub(super) fn entry<'a>(value: &'a Value, key: &str) -> Result<(&'a str, Option<&'a Object>), Invalid> {
    let name = value.as_str().or_else(|| value.get("type")?.as_str());
    let name = name.ok_or_else(|| must_be(key, "an array of names, or of objects with a type"))?;
    Ok((name, value.as_object()))
}
