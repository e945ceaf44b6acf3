//! The policy's JSON Schema, for editors. It knows keys and types; values are the parser's to judge.

use schemars::{
    JsonSchema,
    generate::SchemaSettings,
    json_schema,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Value, json};

use super::{
    List,
    settings::{Settings, values::Tiers},
};
use crate::{describe, rules::Statuses, text::Secret};

describe!(Secret, |generator| String::json_schema(generator));

describe!(List<T> where T, |generator| {
    let item = generator.subschema_for::<T>();
    json_schema!({ "anyOf": [item, { "type": "array", "items": item }] })
});

describe!(Tiers, |_| {
    let rate = json!({ "type": "string" });
    json_schema!({ "type": ["string", "array", "object"], "items": rate, "additionalProperties": rate })
});

describe!(Statuses, |_| {
    json_schema!({ "type": ["integer", "string", "array"], "items": { "type": ["integer", "string"] } })
});

/// TOML has no null, and validators do not know Rust's formats of number.
fn fit_to_toml(schema: &mut schemars::Schema) {
    schema.remove("format");
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
    }
}

/// A profile gives only what it changes, and the name of a rule or watch.
fn make_partial(schema: &mut schemars::Schema) {
    if let Some(Value::Array(mut keys)) = schema.remove("required") {
        keys.retain(|key| key == "name");
        if !keys.is_empty() {
            schema.insert("required".to_owned(), keys.into());
        }
    }
}

/// A table that accepts unknown keys describes only some of its own, and leaves the others be.
fn add_keys(table: &mut Value, more: &Value) {
    for (name, key) in more["properties"].as_object().into_iter().flatten() {
        if key["properties"].is_object() && key["additionalProperties"].is_null() {
            add_keys(&mut table["properties"][name], key);
        } else {
            table["properties"][name] = key.clone();
        }
    }
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(fit_to_toml));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// The JSON Schema, in draft 7, of a policy file from which a server also reads `Server`.
pub fn json_schema<Server: JsonSchema>() -> Value {
    let mut schema = schema_of::<Settings>();
    add_keys(&mut schema, &schema_of::<Server>());

    let mut keys = schema["properties"].clone();
    keys.as_object_mut().expect("a table").retain(|key, _| key != "profile" && key != "test");
    let mut profile =
        json_schema!({ "type": "object", "properties": keys, "additionalProperties": false });
    RecursiveTransform(make_partial).transform(&mut profile);

    schema["title"] = "Tollgate policy".into();
    schema["properties"]["profile"] = json!({
        "description": "Named changes, which `--profile` lays over the file.",
        "type": "object",
        "additionalProperties": profile,
    });
    schema
}
