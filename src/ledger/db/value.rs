//! Values on their way into and out of a database. The schema has only integers and text.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ledger::{Error, Result};

/// A null keeps its type, which PostgreSQL needs to know.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    Int(Option<i64>),
    Text(Option<Cow<'a, str>>),
    /// For `= ANY($n)`.
    Ints(&'a [i64]),
}

impl Value<'_> {
    pub fn json(document: &impl Serialize) -> Self {
        let mut text = Vec::with_capacity(512);
        serde_json::to_writer(&mut text, document).expect("documents have only text and number keys");
        String::from_utf8(text).expect("JSON is UTF-8").into()
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl From<$type> for Value<'_> {
            fn from(number: $type) -> Self {
                Some(number).into()
            }
        }

        impl From<Option<$type>> for Value<'_> {
            fn from(number: Option<$type>) -> Self {
                Self::Int(number.map(|number| number.try_into().unwrap_or(i64::MAX)))
            }
        }

        impl Column for $type {
            fn read(row: &dyn Row, index: usize) -> Result<Option<Self>> {
                let out_of_range = |_| Error::Corrupt(format!("column {index} is out of range"));
                row.int(index)?.map(|number| number.try_into().map_err(out_of_range)).transpose()
            }
        }
    )*};
}

integers!(i64, u64, u32, u16);

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Some(text).into()
    }
}

impl<'a> From<Option<&'a str>> for Value<'a> {
    fn from(text: Option<&'a str>) -> Self {
        Self::Text(text.map(Cow::Borrowed))
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(Some(Cow::Owned(text)))
    }
}

pub trait Row {
    fn int(&self, index: usize) -> Result<Option<i64>>;
    fn text(&self, index: usize) -> Result<Option<&str>>;
}

impl dyn Row + '_ {
    pub fn get<T: Column>(&self, index: usize) -> Result<T> {
        self.optional(index)?.ok_or_else(|| Error::Corrupt(format!("column {index} is null")))
    }

    pub fn optional<T: Column>(&self, index: usize) -> Result<Option<T>> {
        T::read(self, index)
    }

    pub fn json<T: DeserializeOwned>(&self, index: usize) -> Result<T> {
        serde_json::from_str(self.text(index)?.unwrap_or_default()).map_err(|error| Error::Corrupt(error.to_string()))
    }
}

pub trait Column: Sized {
    fn read(row: &dyn Row, index: usize) -> Result<Option<Self>>;
}

impl Column for String {
    fn read(row: &dyn Row, index: usize) -> Result<Option<Self>> {
        Ok(row.text(index)?.map(Into::into))
    }
}
