//! How the types of settings describe themselves in the JSON Schema.

/// Gives a type its schema, which is written out wherever the type is used.
#[cfg(feature = "schema")]
#[doc(hidden)]
#[macro_export]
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

#[cfg(not(feature = "schema"))]
#[doc(hidden)]
#[macro_export]
macro_rules! describe {
    ($($ignored:tt)*) => {};
}

/// Derives the schema of a table of settings, whose doc comments become the descriptions.
///
/// `toml::Spanned` cannot implement `JsonSchema`, so this derives it for a twin that has no spans.
#[cfg(feature = "schema")]
#[doc(hidden)]
#[macro_export]
macro_rules! Schema {
    ($(#[$($attribute:tt)*])* $visibility:vis struct $name:ident $fields:tt) => {
        #[allow(dead_code)]
        const _: () = {
            type Spanned<T> = T;
            type IgnoredAny = ();

            #[derive(schemars::JsonSchema)]
            $(#[$($attribute)*])*
            // A key is described where it is used, and not by its type.
            #[schemars(description = "")]
            struct Twin $fields

            impl Twin {
                /// What `#[serde(default)]` calls. `for<'a>` lets a table have no default.
                fn default() -> $name where for<'a> $name: Default {
                    Default::default()
                }
            }

            $crate::describe!($name, |generator| {
                <Twin as schemars::JsonSchema>::json_schema(generator)
            });
        };
    };
}

/// Editors offer the words. The pattern lets in other letter cases, and variables.
#[cfg(feature = "schema")]
pub(crate) fn keywords(words: &[&str]) -> schemars::Schema {
    let any_case = |letter: char| match letter {
        'a'..='z' => format!("[{letter}{}]", letter.to_ascii_uppercase()),
        _ => letter.to_string(),
    };
    let choice: String = words.join("|").chars().map(any_case).collect();
    let pattern = format!(r"^\s*({choice})\s*$|\$\{{");
    schemars::json_schema!({ "type": "string", "anyOf": [{ "enum": words }, { "pattern": pattern }] })
}
