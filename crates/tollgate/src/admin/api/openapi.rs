//! The OpenAPI document.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::{operation::Generators, route::Route};

const DESCRIPTION: &str = "The read-only token gets 403 from routes that change anything. \
    While the shared store is down, the answer to a change has `X-Tollgate-Unshared: true`.";

pub fn document(admin_routes: &[Route], origin_routes: &[Route]) -> Map<String, Value> {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut generators = Generators {
        requests: settings.clone().for_deserialize().into_generator(),
        responses: settings.for_serialize().into_generator(),
    };
    let mut paths = json!({});
    for (token, routes) in [("token", admin_routes), ("siteToken", origin_routes)] {
        for route in routes {
            let mut operation = route.operation(&mut generators);
            operation["security"] = json!([{ token: [] }]);
            paths[route.template()][route.method.as_str().to_lowercase()] = operation;
        }
    }
    let mut schemas = generators.requests.take_definitions(true);
    for (name, schema) in generators.responses.take_definitions(true) {
        let in_requests = schemas.entry(&name).or_insert_with(|| schema.clone());
        assert_eq!(*in_requests, schema, "`{name}` must be the same in requests and responses");
    }
    let bearer = |about| json!({ "type": "http", "scheme": "bearer", "description": about });
    let tokens = json!({
        "token": bearer("The admin token, the read-only token or a session's token."),
        "siteToken": bearer("The origin's token, which opens `/v1/site` and nothing else."),
    });
    let info = json!({ "title": "Tollgate admin API", "version": "1", "description": DESCRIPTION });
    Map::from_iter([
        ("openapi".into(), "3.1.0".into()),
        ("info".into(), info),
        ("paths".into(), paths),
        ("components".into(), json!({ "securitySchemes": tokens, "schemas": schemas })),
    ])
}
