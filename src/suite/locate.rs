//! Finds places in the YAML text. The parser gives a position only with an error, so each search
//! is a parse that fails where it finds what it seeks.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// Keys that mean the same when left empty as when left out.
const MAY_BE_EMPTY: [&str; 4] = ["probes", "gates", "env", "per_target"];

/// Fails at a duplicate key, which YAML parsers drop silently, or at a key with no value, which
/// would silently drop a check.
pub fn lint(text: &str) -> Result<(), serde_yaml::Error> {
    Lint(None).deserialize(serde_yaml::Deserializer::from_str(text))
}

/// The byte at which the last key of `path` is written, or else the nearest key above it.
pub fn position(text: &str, path: &[&str]) -> Option<usize> {
    (1..=path.len()).rev().find_map(|length| {
        let seek = Seek(&path[..length]);
        let error = seek.deserialize(serde_yaml::Deserializer::from_str(text)).err()?;
        error.to_string().contains(FOUND).then(|| error.location()).flatten().map(|at| at.index())
    })
}

/// Scalars by path.
pub type Scalars = BTreeMap<Vec<String>, String>;

/// Fills in each of `scalars` exactly as it is written, in one pass.
pub fn raw(text: &str, scalars: &mut Scalars) -> Result<(), serde_yaml::Error> {
    Gather(Vec::new(), scalars).deserialize(serde_yaml::Deserializer::from_str(text))
}

const FOUND: &str = "found the key";

/// A key, refused with the message that the function gives for it.
struct Key<F>(F);

impl<'de, F: FnOnce(&str) -> Option<String>> DeserializeSeed<'de> for Key<F> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<F: FnOnce(&str) -> Option<String>> Visitor<'_> for Key<F> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key; put quotes round text that begins with {")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        self.0(key).map_or_else(|| Ok(key.to_owned()), |message| Err(E::custom(message)))
    }
}

/// Holds the key whose value is being visited.
struct Lint<'a>(Option<&'a str>);

impl<'de> DeserializeSeed<'de> for Lint<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, _: $type) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for Lint<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("plain YAML; put quotes round text that begins with !")
    }

    accept!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        if text.contains('\0') { Err(E::custom("a NUL character; remove it")) } else { Ok(()) }
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        match self.0.filter(|key| !MAY_BE_EMPTY.contains(key)) {
            Some(key) => Err(E::custom(format!("`{key}` has no value; give it one, or remove it"))),
            None => Ok(()),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Lint(None))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut seen = HashSet::new();
        while let Some(key) = map.next_key_seed(Key(|key: &str| {
            seen.contains(key).then(|| format!("duplicate key `{key}`; rename or remove one"))
        }))? {
            map.next_value_seed(Lint(Some(&key)))?;
            seen.insert(key);
        }
        Ok(())
    }
}

/// Fails at the last key of its path.
struct Seek<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Some((first, rest)) = self.0.split_first() else { return Ok(()) };
        let found = |key: &str| (rest.is_empty() && key == *first).then(|| FOUND.to_owned());
        while let Some(key) = map.next_key_seed(Key(found))? {
            match key == *first {
                true => map.next_value_seed(Seek(rest))?,
                false => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

/// Holds the path so far, and goes only where a wanted scalar lies.
struct Gather<'a>(Vec<String>, &'a mut Scalars);

impl<'de> DeserializeSeed<'de> for Gather<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match self.1.range_mut(self.0.clone()..).next() {
            Some((path, text)) if *path == self.0 => {
                String::deserialize(deserializer).map(|raw| *text = raw)
            }
            Some((path, _)) if path.starts_with(&self.0) => deserializer.deserialize_map(self),
            _ => IgnoredAny::deserialize(deserializer).map(drop),
        }
    }
}

impl<'de> Visitor<'de> for Gather<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key()? {
            map.next_value_seed(Gather([&self.0[..], &[key]].concat(), self.1))?;
        }
        Ok(())
    }
}
