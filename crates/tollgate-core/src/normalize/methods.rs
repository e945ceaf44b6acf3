//! The methods that an origin may take a request to have.

use http::Method;

use super::{FormGuard, Framework, MAX_VALUES, params};
use crate::{BadRequest, Request};

pub(super) const METHOD_FIELD: &str = "_method";

/// What Spring's `HiddenHttpMethodFilter` lets a POST become.
pub(crate) const SPRING_OVERRIDES: [Method; 3] = [Method::PUT, Method::PATCH, Method::DELETE];

/// WordPress honours only the first.
const OVERRIDE_HEADERS: [&str; 3] =
    ["x-http-method-override", "x-http-method", "x-method-override"];

/// The request line's method, in upper case.
pub(super) fn real(request: &Request) -> Method {
    match *request.method {
        Method::GET => Method::GET,
        Method::POST => Method::POST,
        _ => parse(request.method.as_str().as_bytes()).unwrap_or_else(|| request.method.clone()),
    }
}

/// The other methods that the request asks to be taken for.
pub(super) fn overrides(
    request: &Request,
    framework: Framework,
) -> Result<Vec<Method>, BadRequest> {
    let mut methods = Vec::new();
    if framework == Framework::Spring && real(request) != Method::POST {
        return Ok(methods);
    }
    let mut add = |name: &[u8]| {
        let is_honoured =
            |method: &Method| framework != Framework::Spring || SPRING_OVERRIDES.contains(method);
        let is_new = |method: &Method| *method != real(request) && !methods.contains(method);
        methods.extend(parse(name).filter(is_honoured).filter(is_new));
        if methods.len() < MAX_VALUES { Ok(()) } else { Err(BadRequest::TooManyInterpretations) }
    };
    // Without one of these letters there is no `_method`, however it is encoded.
    if memchr::memchr2(b'h', b'%', request.query()).is_some() {
        params::values(request.query(), METHOD_FIELD).try_for_each(|name| add(&name))?;
    }
    let honoured = match framework {
        Framework::Generic => &OVERRIDE_HEADERS[..],
        Framework::WordPress => &OVERRIDE_HEADERS[..1],
        Framework::Spring => {
            FormGuard::values(request, METHOD_FIELD)?.iter().try_for_each(|name| add(name))?;
            return Ok(methods);
        }
    };
    // One pass over the names is cheaper than hashing each of ours.
    let is_honoured = |name: &str| {
        name.starts_with('x') && honoured.iter().any(|wanted| is_same_to_cgi(name, wanted))
    };
    for name in request.headers.keys().filter(|name| is_honoured(name.as_str())) {
        let lines = request.headers.get_all(name).into_iter();
        lines
            .flat_map(|line| line.as_bytes().split(|byte| *byte == b','))
            .try_for_each(&mut add)?;
    }
    Ok(methods)
}

/// CGI gives a header one name whichever of its dashes are written as underscores.
pub(crate) fn is_same_to_cgi(name: &str, wanted: &str) -> bool {
    let dashed = |byte| if byte == b'_' { b'-' } else { byte };
    name.len() == wanted.len() && name.bytes().map(dashed).eq(wanted.bytes().map(dashed))
}

pub(super) fn parse(name: &[u8]) -> Option<Method> {
    Method::from_bytes(&name.trim_ascii().to_ascii_uppercase()).ok()
}
