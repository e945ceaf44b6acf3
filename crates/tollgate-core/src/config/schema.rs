//! The policy's JSON Schema, for editors. It knows keys and types; values are the parser's to judge.

use schemars::{
    generate::SchemaSettings,
    json_schema,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Value, json};

use super::{List, Secret, settings::Settings, values::Tiers};
use crate::rules::Statuses;

/// Gives a type its schema, which is written out wherever the type is used.
macro_rules! describe {
    ($type:ty $(where $item:ident)?, |$generator:pat_param| $schema:expr) => {
        impl$(<$item: schemars::JsonSchema>)? schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $schema
            }
        }
    };
}

/// Derives the schema of a table of settings, whose doc comments become the descriptions.
///
/// `toml::Spanned` cannot implement `JsonSchema`, so this derives it for a twin that has no spans.
macro_rules! Schema {
    ($(#[$($attribute:tt)*])* $visibility:vis struct $name:ident $fields:tt) => {
        #[allow(dead_code)]
        const _: () = {
            type Spanned<T> = T;

            #[derive(schemars::JsonSchema)]
            $(#[$($attribute)*])*
            struct Twin $fields

            impl Twin {
                /// What `#[serde(default)]` calls. `for<'a>` lets a table have no default.
                fn default() -> $name where for<'a> $name: Default {
                    Default::default()
                }
            }

            $crate::config::schema::describe!($name, |generator| {
                <Twin as schemars::JsonSchema>::json_schema(generator)
            });
        };
    };
}

pub(crate) use Schema;
pub(crate) use describe;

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

/// Editors offer the words. The pattern lets in other letter cases, and variables.
pub(crate) fn keywords(words: &[&str]) -> schemars::Schema {
    let any_case = |letter: char| match letter {
        'a'..='z' => format!("[{letter}{}]", letter.to_ascii_uppercase()),
        _ => letter.to_string(),
    };
    let choice: String = words.join("|").chars().map(any_case).collect();
    let pattern = format!(r"^\s*({choice})\s*$|\$\{{");
    json_schema!({ "type": "string", "anyOf": [{ "enum": words }, { "pattern": pattern }] })
}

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

/// The JSON Schema of a policy file, in draft 7, which TOML editors read.
pub fn json_schema() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(fit_to_toml));
    let mut schema = settings.into_generator().into_root_schema_for::<Settings>().to_value();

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
