//! Parses YAML into a tree that knows where each key is written and how each scalar is spelt.
//! Aliases and merge keys are expanded here, within a limit. `expand` edits the tree, and `typed`
//! reads it.
//!
//! The text is parsed twice, because serde gives either a scalar's type or its spelling, and not
//! both.

use std::cell::Cell;
use std::fmt;

use indexmap::IndexMap;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

/// What aliases may add to a suite, where each value counts as its text and `NODE_COST` bytes.
const MAX_ALIASED_BYTES: usize = 16 << 20;
const NODE_COST: usize = 32;
pub const TOO_MANY_ALIASES: &str =
    "aliases repeat over 16 MiB of this suite; use `matrix`, or keep long text in a file";
const MERGE_KEY: &str = "<<";

/// Run folders store these three types as JSON, so their names and shapes are fixed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    /// The byte at which its key is written; for a list's item, the item itself if that is known.
    pub at: Option<usize>,
    pub value: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Value {
    /// The text exactly as written, since `RATE: 0.10` must reach a job as `0.10`.
    Scalar(String, Type),
    List(Vec<Node>),
    Map(IndexMap<String, Node>),
}

/// What YAML takes a scalar for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    Null,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(#[serde(with = "as_text")] f64),
    Text,
    /// Text with a `${{ }}` replaced, which is read as a number only where a key takes one.
    Substituted,
}

/// JSON has no number for YAML's `.inf` and `.nan`.
mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(number)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl Node {
    pub fn parse(text: &str) -> Result<Self, serde_yaml::Error> {
        // A file with no alias has at most one value for every two bytes.
        let budget = Cell::new(MAX_ALIASED_BYTES + text.len() * NODE_COST / 2);
        let yaml = || serde_yaml::Deserializer::from_str(text);
        let mut root = Builder { text, budget: &budget }.deserialize(yaml())?;
        Speller(&mut root).deserialize(yaml())?;
        root.apply_merge_keys();
        Ok(root)
    }

    /// The value of a key, in any letter case.
    pub fn get(&self, key: &str) -> Option<&Self> {
        Some(&self.entries()?[self.index_of(key)?])
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let index = self.index_of(key)?;
        Some(&mut self.entries_mut()?[index])
    }

    pub fn remove(&mut self, key: &str) -> Option<Self> {
        let index = self.index_of(key)?;
        self.entries_mut()?.shift_remove_index(index).map(|(_, node)| node)
    }

    fn index_of(&self, key: &str) -> Option<usize> {
        let map = self.entries()?;
        map.get_index_of(key).or_else(|| map.keys().position(|own| own.eq_ignore_ascii_case(key)))
    }

    pub fn entries(&self) -> Option<&IndexMap<String, Self>> {
        if let Value::Map(map) = &self.value { Some(map) } else { None }
    }

    pub fn entries_mut(&mut self) -> Option<&mut IndexMap<String, Self>> {
        if let Value::Map(map) = &mut self.value { Some(map) } else { None }
    }

    /// In bytes, as the limits on a suite count them.
    pub fn size(&self) -> usize {
        NODE_COST
            + match &self.value {
                Value::Scalar(text, _) => text.len(),
                Value::List(items) => items.iter().map(Self::size).sum(),
                Value::Map(map) => map.iter().map(|(key, node)| key.len() + node.size()).sum(),
            }
    }

    /// Where the last key of `path` is written, or else the nearest key above it.
    pub fn position(&self, path: &[&str]) -> Option<usize> {
        let (first, rest) = path.split_first()?;
        let node = self.get(first)?;
        node.position(rest).or(node.at)
    }

    /// A map's own keys win over merged ones, and an earlier merged map over a later one.
    fn apply_merge_keys(&mut self) {
        match &mut self.value {
            Value::Scalar(..) => {}
            Value::List(items) => items.iter_mut().for_each(Self::apply_merge_keys),
            Value::Map(map) => {
                map.values_mut().for_each(Self::apply_merge_keys);
                let Some(maps) = map.get(MERGE_KEY).and_then(Self::maps_to_merge) else { return };
                let merged: Vec<_> = maps.into_iter().flat_map(|other| other.clone()).collect();
                map.shift_remove(MERGE_KEY);
                for (key, node) in merged {
                    map.entry(key).or_insert(node);
                }
            }
        }
    }

    /// `None` unless this is a map or a list of maps.
    fn maps_to_merge(&self) -> Option<Vec<&IndexMap<String, Self>>> {
        let nodes = match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        };
        nodes.iter().map(Self::entries).collect()
    }
}

/// The first reading, which finds the shape and the types.
#[derive(Clone, Copy)]
struct Builder<'a> {
    text: &'a str,
    budget: &'a Cell<usize>,
}

impl Builder<'_> {
    fn node<E: de::Error>(self, value: Value) -> Result<Node, E> {
        let length = if let Value::Scalar(text, _) = &value { text.len() } else { 0 };
        let left = self.budget.get().checked_sub(NODE_COST + length);
        self.budget.set(left.ok_or_else(|| E::custom(TOO_MANY_ALIASES))?);
        Ok(Node { at: None, value })
    }

    fn typed<E: de::Error>(self, kind: Type) -> Result<Node, E> {
        self.node(Value::Scalar(String::new(), kind))
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_typed {
    ($($method:ident($type:ty) => $kind:expr),*) => {
        $(fn $method<E: de::Error>(self, value: $type) -> Result<Node, E> {
            self.typed($kind(value))
        })*
    };
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("plain YAML; put quotes round text that begins with !")
    }

    visit_typed!(
        visit_bool(bool) => Type::Bool,
        visit_u64(u64) => Type::Unsigned,
        visit_i64(i64) => Type::Signed,
        visit_f64(f64) => Type::Float,
        visit_u128(u128) => |number| Type::Float(number as f64),
        visit_i128(i128) => |number| Type::Float(number as f64)
    );

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        self.typed(Type::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Node, E> {
        Err(E::custom("the file is empty; write a suite with `probegate init`"))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        if text.contains('\0') {
            return Err(E::custom("a NUL character; remove it"));
        }
        self.node(Value::Scalar(text.into(), Type::Text))
    }

    /// The parser gives no positions, but it lends out a slice of the file where it can.
    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Node, E> {
        let at = text.as_ptr().addr().checked_sub(self.text.as_ptr().addr());
        Ok(Node { at: at.filter(|&at| at < self.text.len()), ..self.visit_str(text)? })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(self)? {
            list.push(item);
        }
        self.node(Value::List(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let mut map = IndexMap::new();
        while let Some(Key { name, at }) =
            entries.next_key_seed(NewKey { builder: self, earlier: &map })?
        {
            map.insert(name, Node { at, ..entries.next_value_seed(self)? });
        }
        self.node(Value::Map(map))
    }
}

struct Key {
    name: String,
    at: Option<usize>,
}

/// Reads a key and its position. It refuses a duplicate, which YAML parsers drop silently.
struct NewKey<'a> {
    builder: Builder<'a>,
    earlier: &'a IndexMap<String, Node>,
}

impl NewKey<'_> {
    fn accept<E: de::Error>(&self, key: &str, node: Node) -> Result<Key, E> {
        if self.earlier.contains_key(key) {
            return Err(E::custom(format!("duplicate key `{key}`; rename or remove one")));
        }
        Ok(Key { name: key.to_owned(), at: node.at })
    }
}

impl<'de> DeserializeSeed<'de> for NewKey<'_> {
    type Value = Key;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for NewKey<'_> {
    type Value = Key;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key; put quotes round text that begins with {")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<Self::Value, E> {
        self.accept(key, self.builder.visit_str(key)?)
    }

    fn visit_borrowed_str<E: de::Error>(self, key: &'de str) -> Result<Self::Value, E> {
        self.accept(key, self.builder.visit_borrowed_str(key)?)
    }
}

/// The second reading. The parser gives a number's spelling only to a reader that asks for text,
/// and only the first reading shows where there is a scalar to ask for.
struct Speller<'a>(&'a mut Node);

impl<'de> DeserializeSeed<'de> for Speller<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match &mut self.0.value {
            Value::Scalar(text, _) => String::deserialize(deserializer).map(|spelt| *text = spelt),
            _ => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Speller<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("what the first reading found")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Value::List(list) = &mut self.0.value else { return Ok(()) };
        list.iter_mut().try_for_each(|node| items.next_element_seed(Speller(node)).map(drop))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let Value::Map(map) = &mut self.0.value else { return Ok(()) };
        map.values_mut().try_for_each(|node| {
            entries.next_key::<String>()?;
            entries.next_value_seed(Speller(node))
        })
    }
}
