//! An OpenAPI operation, worked out from a handler's arguments and return type.

use axum::{Extension, Json, extract::State, response::NoContent};
use http::StatusCode;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::admin::problem::{self, Problem};

/// A status that is answered with a [`Problem`], and its cause.
pub type Failure = (StatusCode, &'static str);

const INVALID: Failure = (StatusCode::BAD_REQUEST, "The request cannot be read.");
const TOO_LARGE: Failure = (StatusCode::PAYLOAD_TOO_LARGE, "The body is over 8 MiB.");
const NOT_JSON: Failure =
    (StatusCode::UNSUPPORTED_MEDIA_TYPE, "The body is not sent as `application/json`.");

/// There are two, because a request may leave out an `Option` and a response never does.
pub struct Generators {
    pub requests: SchemaGenerator,
    pub responses: SchemaGenerator,
}

pub struct Operation<'a> {
    pub generators: &'a mut Generators,
    /// The description of the successful response.
    pub success: &'static str,
    pub json: Value,
}

impl Operation<'_> {
    /// Adds a parameter for each field of `T`.
    pub fn parameters<T: JsonSchema>(&mut self, location: &str) {
        let mut object = T::json_schema(&mut self.generators.requests).to_value();
        let required = object["required"].as_array().cloned().unwrap_or_default();
        for (name, field) in object["properties"].as_object_mut().expect("a struct") {
            let field = field.as_object_mut().expect("a schema with a type");
            let parameter = json!({
                "name": name,
                "in": location,
                "required": required.iter().any(|required| required == name),
                "description": field.remove("description"),
                "schema": without_null(field),
            });
            self.json["parameters"].as_array_mut().expect("a list").push(parameter);
        }
        self.failure(INVALID);
    }

    pub fn body<T: JsonSchema>(&mut self, is_required: bool) {
        let content = content("application/json", self.generators.requests.subschema_for::<T>());
        self.json["requestBody"] = json!({ "required": is_required, "content": content });
        [INVALID, TOO_LARGE, NOT_JSON].into_iter().for_each(|failure| self.failure(failure));
    }

    pub fn success<T: JsonSchema>(&mut self, status: StatusCode) {
        self.response::<T>(status, self.success, "application/json");
    }

    pub fn failure(&mut self, (status, cause): Failure) {
        self.response::<Problem>(status, cause, problem::MEDIA_TYPE);
    }

    fn response<T: JsonSchema>(&mut self, status: StatusCode, description: &str, media_type: &str) {
        let content = content(media_type, self.generators.responses.subschema_for::<T>());
        self.json["responses"][status.as_str()] =
            json!({ "description": description, "content": content });
    }
}

fn content(media_type: &str, schema: Schema) -> Value {
    json!({ media_type: { "schema": schema } })
}

/// A parameter can be left out, but a URL cannot say null.
fn without_null(schema: &mut Map<String, Value>) -> Value {
    if let Some(Value::Array(types)) = schema.get("type") {
        schema.insert("type".to_owned(), types[0].clone());
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    schema.get("anyOf").map_or_else(|| json!(schema), |choices| choices[0].clone())
}

/// What a handler's argument or return type adds to its operation.
pub trait Describe {
    fn describe(_: &mut Operation) {}
}

impl<T> Describe for State<T> {}

impl<T> Describe for Extension<T> {}

impl<T: Describe> Describe for Result<T, Problem> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}

/// As a response. A request's JSON is read with `Body`.
impl<T: JsonSchema> Describe for Json<T> {
    fn describe(operation: &mut Operation) {
        operation.success::<T>(StatusCode::OK);
    }
}

impl Describe for NoContent {
    fn describe(operation: &mut Operation) {
        operation.json["responses"]["204"] = json!({ "description": operation.success });
    }
}

/// A handler whose arguments and return type all describe themselves.
pub trait DescribeHandler<Arguments> {
    fn describe(operation: &mut Operation);
}

macro_rules! describe_handlers {
    ($(($($argument:ident),*)),+) => {$(
        impl<H, F, $($argument: Describe),*> DescribeHandler<($($argument,)*)> for H
        where
            H: Fn($($argument),*) -> F,
            F: Future<Output: Describe>,
        {
            fn describe(operation: &mut Operation) {
                $($argument::describe(operation);)*
                F::Output::describe(operation);
            }
        }
    )+};
}

describe_handlers!((), (A), (A, B), (A, B, C), (A, B, C, D));
