//! Reads the values that a suite may write either as a scalar or as a map, such as `3` or `{ min: 1
//! }`. An untagged enum could read them too, but its errors give no line and no reason.

use std::borrow::Cow;
use std::fmt::{self, Display};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::values::Pattern;

/// A number, or a minimum and a maximum.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bounds<T> {
    pub min: Option<T>,
    pub max: Option<T>,
}

pub type Count = Bounds<u64>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MinMax<T> {
    /// The lowest value allowed.
    min: Option<T>,
    /// The highest value allowed.
    max: Option<T>,
}

impl<T: Copy + PartialOrd> Bounds<T> {
    pub fn allow(&self, value: T) -> bool {
        self.min.is_none_or(|min| min <= value) && self.max.is_none_or(|max| value <= max)
    }

    fn exactly(value: T) -> Self {
        Self { min: Some(value), max: Some(value) }
    }
}

impl TextPattern {
    pub fn written(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Regex(own) => own.regex.0.as_str(),
        }
    }
}

impl Bounds<f64> {
    /// A value beyond each end, for a control.
    pub fn well_past(self) -> impl Iterator<Item = f64> {
        let step = |bound: f64| bound.abs().max(1.0);
        let below = self.min.map(|min| min - step(min));
        let above = self.max.map(|max| max + step(max));
        [below, above].into_iter().flatten()
    }
}

impl<T: Display + PartialEq> Display for Bounds<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.min, &self.max) {
            (Some(min), Some(max)) if min == max => write!(f, "{min}"),
            (Some(min), Some(max)) => write!(f, "{min} to {max}"),
            (Some(min), None) => write!(f, "at least {min}"),
            (None, Some(max)) => write!(f, "at most {max}"),
            (None, None) => f.write_str("any number"),
        }
    }
}

impl<'de, T: Deserialize<'de> + Copy + PartialOrd + Default> Deserialize<'de> for Bounds<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de, T: Deserialize<'de> + Copy + PartialOrd> Visitor<'de> for Bounds<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number, or { min: A, max: B }")
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self, E> {
        T::deserialize(number.into_deserializer()).map(Self::exactly)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self, E> {
        T::deserialize(number.into_deserializer()).map(Self::exactly)
    }

    /// `${{ }}` gives a number as text.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        if let Ok(whole) = text.parse() {
            return self.visit_u64(whole);
        }
        if let Ok(number) = text.parse() {
            return self.visit_f64(number);
        }
        let value: Result<T, E> = T::deserialize(text.into_deserializer());
        value.map(Self::exactly).map_err(|_| E::invalid_type(de::Unexpected::Str(text), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        match MinMax::deserialize(MapAccessDeserializer::new(map))? {
            MinMax { min: None, max: None } => Err(de::Error::custom("give min, max or both")),
            MinMax { min: Some(min), max: Some(max) } if min > max => {
                Err(de::Error::custom("min is above max; swap them"))
            }
            MinMax { min, max } => Ok(Self { min, max }),
        }
    }
}

impl<T: JsonSchema> JsonSchema for Bounds<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Bounds_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "An exact value, or a map with `min`, `max` or both.",
            "anyOf": [T::json_schema(generator), MinMax::<T>::json_schema(generator)],
        })
    }
}

/// Text, or `{ from_env: NAME }` for a secret from the runner's environment.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum EnvValue {
    Text(#[schemars(schema_with = "any_scalar")] String),
    Secret(FromEnv),
}

pub fn any_scalar(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": ["string", "number", "boolean"] })
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FromEnv {
    /// The runner's variable that has the secret.
    pub from_env: String,
}

impl<'de> Deserialize<'de> for EnvValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Self::Text(String::new()))
    }
}

impl<'de> Visitor<'de> for EnvValue {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a text, or { from_env: NAME }")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self::Text(text.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        FromEnv::deserialize(MapAccessDeserializer::new(map)).map(Self::Secret)
    }
}

/// Plain text, or `{ regex: PATTERN }`. Under `lacks`, a pattern also needs an `example` that it
/// finds.
// Text is never a pattern, or `[ PASSED ]` would be found in `[ FAILED ]`.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(untagged)]
pub enum TextPattern {
    Text(String),
    Regex(SoughtRegex),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SoughtRegex {
    /// The pattern to search for.
    pub regex: Pattern,
    /// Under `lacks`: a line that it would find.
    pub example: Option<String>,
}

impl<'de> Deserialize<'de> for TextPattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::Text(String::new()))
    }
}

impl<'de> Visitor<'de> for TextPattern {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a text in quotes, or { regex: PATTERN }")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        if text.is_empty() {
            Err(E::custom("give some text to look for"))
        } else {
            Ok(Self::Text(text.into()))
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        SoughtRegex::deserialize(MapAccessDeserializer::new(map)).map(Self::Regex)
    }
}
