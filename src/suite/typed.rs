//! A serde deserializer that fills in the types of `model` from a `tree`. Known keys and words
//! match in any letter case, and an error keeps the position of the value that caused it.

use std::fmt::Display;

use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use super::tree::{Node, Type, Value};
use crate::text;

/// Keys that mean the same when left empty as when left out. Any other would silently drop a check.
const MAY_BE_EMPTY: [&str; 4] = ["probes", "gates", "env", "per_target"];

/// A first field of this name is a struct whose keys are written among those of the struct that holds it.
/// serde's `flatten` would do that too, but it accepts unknown keys and loses their positions:
/// <https://github.com/serde-rs/serde/issues/2283>.
const COMMON: &str = "common";

/// Something wrong with a suite, and the byte at which it is written.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub at: Option<usize>,
    pub message: String,
}

impl Problem {
    pub fn at(node: &Node, message: impl Display) -> Self {
        Self { at: node.at, message: message.to_string() }
    }

    pub fn or_at(self, node: &Node) -> Self {
        Self { at: self.at.or(node.at), ..self }
    }

    fn unknown_key(name: &str, known: &[&str]) -> Self {
        match name {
            "<<" => de::Error::custom("a merge key takes an alias of a map, or a list of them"),
            _ => Self::unknown("key", name, known),
        }
    }

    fn unknown(what: &str, name: &str, known: &[&str]) -> Self {
        let hint = text::did_you_mean(name, known.iter().copied());
        let hint = hint.map(|hint| format!("; {hint}")).unwrap_or_default();
        de::Error::custom(format!(
            "unknown {what} `{name}`{hint} (here it can be {})",
            known.join(", ")
        ))
    }
}

impl de::Error for Problem {
    fn custom<T: Display>(message: T) -> Self {
        Self { at: None, message: message.to_string() }
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self::unknown_key(name, known)
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("value", name, known)
    }

    fn missing_field(name: &'static str) -> Self {
        Self::custom(format!("add the missing key `{name}`"))
    }
}

fn in_known_case<'a>(word: &'a str, known: &[&'a str]) -> &'a str {
    known.iter().find(|known| known.eq_ignore_ascii_case(word)).unwrap_or(&word)
}

fn is_among(word: &str, known: &[&str]) -> bool {
    known.iter().any(|known| known.eq_ignore_ascii_case(word))
}

impl Node {
    pub fn read<T: de::DeserializeOwned>(&self) -> Result<T, Problem> {
        if matches!(self.value, Value::Scalar(_, Type::Null)) && self.at.is_some() {
            return Err(Problem::at(self, "this has no value; give it one, or remove it"));
        }
        T::deserialize(self).map_err(|problem| problem.or_at(self))
    }

    fn substituted<T: std::str::FromStr>(&self) -> Option<T> {
        if let Value::Scalar(text, Type::Substituted) = &self.value {
            text.parse().ok()
        } else {
            None
        }
    }

    fn visit_map<'de, V: Visitor<'de>>(
        &self,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let entries: Vec<_> = match &self.value {
            Value::Map(map) => map.iter().map(|(key, node)| (key.as_str(), node)).collect(),
            Value::Scalar(_, Type::Null) => Vec::new(),
            _ => return self.deserialize_any(visitor),
        };
        let [COMMON, own_keys @ ..] = known else {
            return visitor.visit_map(Entries::new(entries, known));
        };
        let (own, others) = entries.into_iter().partition(|(key, _)| is_among(key, own_keys));
        let common = Some(CommonEntries { entries: others, own_keys });
        visitor.visit_map(Entries { common, ..Entries::new(own, own_keys) })
    }
}

/// The entries of a map that are left for its [`COMMON`] field.
struct CommonEntries<'a> {
    entries: Vec<(&'a str, &'a Node)>,
    /// The map's other keys, for an error.
    own_keys: &'static [&'static str],
}

impl<'de> Deserializer<'de> for CommonEntries<'_> {
    type Error = Problem;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        if let Some((key, node)) = self.entries.iter().find(|(key, _)| !is_among(key, keys)) {
            return Err(Problem::unknown_key(key, &[keys, self.own_keys].concat()).or_at(node));
        }
        visitor.visit_map(Entries::new(self.entries, keys))
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_map(Entries::new(self.entries, &[]))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// A key that takes a number or a truth value also takes one that `${{ }}` gave.
macro_rules! also_substituted {
    ($($method:ident => $visit:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            match self.substituted() {
                Some(value) => visitor.$visit(value),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Problem;

    also_substituted!(
        deserialize_bool => visit_bool,
        deserialize_u32 => visit_u64,
        deserialize_u64 => visit_u64,
        deserialize_f64 => visit_f64
    );

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.value {
            Value::Scalar(_, Type::Null) => visitor.visit_unit(),
            Value::Scalar(_, Type::Bool(value)) => visitor.visit_bool(*value),
            Value::Scalar(_, Type::Unsigned(number)) => visitor.visit_u64(*number),
            Value::Scalar(_, Type::Signed(number)) => visitor.visit_i64(*number),
            Value::Scalar(_, Type::Float(number)) => visitor.visit_f64(*number),
            Value::Scalar(text, Type::Text | Type::Substituted) => visitor.visit_str(text),
            Value::List(items) => visitor.visit_seq(Items(items.iter())),
            Value::Map(_) => self.visit_map(&[], visitor),
        }
    }

    /// Any scalar will do as text, exactly as it is spelt.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.value {
            Value::Scalar(text, _) => visitor.visit_str(text),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.value {
            Value::Scalar(..) => Err(de::Error::custom(
                "write it as a list, such as [python3, x.py]; no shell splits a text into words",
            )),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.visit_map(&[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match self.value {
            Value::List(_) => Err(de::Error::custom("write keys and values here, not a list")),
            _ => self.visit_map(keys, visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        words: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match &self.value {
            Value::Scalar(word, _) => {
                visitor.visit_enum(in_known_case(word, words).into_deserializer())
            }
            _ => Err(de::Error::custom(format!("write one of {}", words.join(", ")))),
        }
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 f32 char bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        let read = |node| seed.deserialize(node).map_err(|problem: Problem| problem.or_at(node));
        self.0.next().map(read).transpose()
    }
}

struct Entries<'a> {
    rest: std::vec::IntoIter<(&'a str, &'a Node)>,
    known: &'static [&'static str],
    current: Option<(&'a str, &'a Node)>,
    /// These come first, as one entry.
    common: Option<CommonEntries<'a>>,
}

impl<'a> Entries<'a> {
    fn new(entries: Vec<(&'a str, &'a Node)>, known: &'static [&'static str]) -> Self {
        Self { rest: entries.into_iter(), known, current: None, common: None }
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        if self.common.is_some() {
            return seed.deserialize(COMMON.into_deserializer()).map(Some);
        }
        self.current = self.rest.next().map(|(key, node)| (in_known_case(key, self.known), node));
        let Some((key, node)) = self.current else { return Ok(None) };
        let read = seed.deserialize(key.into_deserializer());
        read.map(Some).map_err(|problem: Problem| problem.or_at(node))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Problem> {
        if let Some(common) = self.common.take() {
            return seed.deserialize(common);
        }
        let (key, node) = self.current.ok_or_else(|| de::Error::custom("a value has no key"))?;
        if matches!(node.value, Value::Scalar(_, Type::Null)) && !MAY_BE_EMPTY.contains(&key) {
            return Err(Problem::at(
                node,
                format!("`{key}` has no value; give it one, or remove it"),
            ));
        }
        seed.deserialize(node).map_err(|problem| problem.or_at(node))
    }
}
