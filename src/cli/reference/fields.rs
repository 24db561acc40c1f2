//! Lists the properties of JSON Schemas as nested Markdown lists. A type that is used in several
//! places is described once.

use std::collections::BTreeMap;

use serde_json::Value;

pub struct Fields<'a> {
    page: String,
    types: &'a Value,
    marks_required: bool,
    /// The title of the section that is being written.
    title: &'a str,
    /// For each type with properties: the section and the path at which they were listed.
    listed: BTreeMap<&'a str, (&'a str, String)>,
    /// The description of each type that is one value, such as a time.
    values: BTreeMap<&'a str, String>,
}

/// What a property has, behind any references, lists, maps and nulls.
#[derive(Default)]
struct Shape<'a> {
    /// `.NAME` for each map on the way.
    suffix: String,
    /// Such as `list` and `Time`, or the choices of an enum.
    words: Vec<String>,
    /// The name and the schema of a type with properties.
    object: Option<(&'a str, &'a Value)>,
}

fn description(schema: &Value) -> String {
    let text = schema["description"].as_str().unwrap_or_default();
    text.replace('\n', " ").replace("`None`", "null")
}

fn each<'a>(schema: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    schema[key].as_array().into_iter().flatten()
}

impl<'a> Fields<'a> {
    pub fn new(introduction: &str, types: &'a Value) -> Self {
        Self {
            page: introduction.into(),
            types,
            marks_required: false,
            title: "",
            listed: BTreeMap::new(),
            values: BTreeMap::new(),
        }
    }

    pub fn marking_required(self) -> Self {
        Self { marks_required: true, ..self }
    }

    pub fn section(&mut self, title: &'a str, schema: &'a Value) {
        self.title = title;
        self.page += &format!("\n## {title}\n\n");
        let mut shape = Shape::default();
        self.look(schema, &mut shape);
        if let Some((name, _)) = shape.object {
            self.listed.insert(name, (title, String::new()));
        }
        self.list(shape.object.map_or(schema, |(_, object)| object), "", 0);
    }

    pub fn finish(mut self) -> String {
        self.page += "\n## Values\n\n";
        for (name, description) in &self.values {
            self.page += &format!("- *{name}*: {}.\n", description.trim_end_matches('.'));
        }
        self.page
    }

    fn look(&mut self, schema: &'a Value, shape: &mut Shape<'a>) {
        if let Some(name) = schema["$ref"].as_str().and_then(|it| it.strip_prefix("#/$defs/")) {
            let named = &self.types[name];
            let is_enum = named["enum"].is_array() || named["oneOf"].is_array();
            if named["properties"].is_object() {
                shape.object = Some((name, named));
            } else if is_enum {
                self.look(named, shape);
            } else {
                // A generic type has its parameter after an underscore.
                let name = name.split('_').next().unwrap_or(name);
                self.values.insert(name, description(named));
                shape.words.push(format!("*{name}*"));
            }
        } else if schema["additionalProperties"].is_object() {
            shape.suffix += ".NAME";
            self.look(&schema["additionalProperties"], shape);
        } else if schema["items"].is_object() && schema["type"][0] != "string" {
            shape.words.push("list".into());
            self.look(&schema["items"], shape);
        } else if schema["type"] == "boolean" {
            shape.words.push("boolean".into());
        }
        for choice in each(schema, "enum").chain([&schema["const"]]).filter_map(Value::as_str) {
            shape.words.push(format!("`{choice}`"));
        }
        for alternative in each(schema, "anyOf").chain(each(schema, "oneOf")) {
            self.look(alternative, shape);
        }
    }

    fn list(&mut self, object: &'a Value, path: &str, depth: usize) {
        for (name, property) in object["properties"].as_object().into_iter().flatten() {
            let mut shape = Shape::default();
            if self.marks_required && each(object, "required").any(|it| it == name) {
                shape.words.push("required".into());
            }
            self.look(property, &mut shape);
            let name = format!("{name}{}", shape.suffix);
            self.page += &format!("{}- `{name}`", "  ".repeat(depth));
            if !shape.words.is_empty() {
                self.page += &format!(" ({})", shape.words.join(", "));
            }
            self.page += &format!(": {}", description(property));
            match shape.object {
                Some((kind, _)) if self.listed.contains_key(kind) => self.refer_to(kind),
                Some((kind, inner)) => {
                    self.page += "\n";
                    self.listed.insert(kind, (self.title, format!("{path}{name}")));
                    self.list(inner, &format!("{path}{name}."), depth + 1);
                }
                None => self.page += "\n",
            }
        }
    }

    fn refer_to(&mut self, kind: &str) {
        let (title, path) = &self.listed[kind];
        let anchor = title.to_lowercase().replace(' ', "-").replace('.', "");
        let label = if path.is_empty() { title } else { path.as_str() };
        self.page += &format!(" See [`{label}`](#{anchor}).\n");
    }
}
