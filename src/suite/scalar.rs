//! Gives `Deserialize`, `Serialize` and `JsonSchema` to each type that a suite writes as one scalar.
//! All three follow from the type's `FromStr` and `Display`.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use super::glob::Glob;
use super::mount::{CachePlace, Mount};
use super::release::Release;
use super::units::{GpuTime, Slowdown};
use super::values::{Iterations, Pattern, Size, Time, Ulimit, WorkFolder, WorkPath};
use crate::gpu_code::TargetId;

/// Parses any scalar from its text. A list is given to the parser as `[a,b]`, to refuse.
struct Scalar<T> {
    expecting: &'static str,
    parsed: PhantomData<T>,
}

impl<'de, T: FromStr<Err = String>> Visitor<'de> for Scalar<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.expecting)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
        let items = Vec::<String>::deserialize(SeqAccessDeserializer::new(items))?;
        self.visit_str(&format!("[{}]", items.join(",")))
    }
}

/// Takes the type, how to ask the deserializer for it, a description, and its JSON Schema type.
macro_rules! scalar {
    ($type:ident, $method:ident, $expecting:literal, $json:tt) => {
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.$method(Scalar { expecting: $expecting, parsed: PhantomData })
            }
        }

        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": $json, "description": $expecting })
            }
        }
    };
}

scalar!(Time, deserialize_any, "a time such as 90s or 5m", ["string", "number"]);
scalar!(Size, deserialize_any, "a size such as 512m or 16g", ["string", "integer"]);
scalar!(Pattern, deserialize_str, "a regular expression", "string");
scalar!(Iterations, deserialize_any, "launches such as 3, 2-4 or 1,3,5-7", ["string", "integer"]);
scalar!(Ulimit, deserialize_any, "a limit such as 65536, 1024:4096 or -1", ["string", "integer"]);
scalar!(Release, deserialize_str, "a ROCm release such as 7.1", ["string", "number"]);
scalar!(GpuTime, deserialize_any, "a time with its unit, such as 2ms or 50us", "string");
scalar!(Slowdown, deserialize_any, "a percentage such as 5%", "string");
scalar!(TargetId, deserialize_str, "an architecture such as gfx942 or gfx942:xnack+", "string");
scalar!(Mount, deserialize_str, "SOURCE:/TARGET or SOURCE:/TARGET:ro", "string");
scalar!(CachePlace, deserialize_str, "a folder, such as /root/.cache/pip", "string");
scalar!(
    Glob,
    deserialize_str,
    "a path within the source, or a glob such as logs/**/*.txt",
    "string"
);
scalar!(WorkFolder, deserialize_str, "a folder within the source", "string");
scalar!(WorkPath, deserialize_str, "a path within the source", "string");
