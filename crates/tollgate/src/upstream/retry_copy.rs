//! A request's head, kept in case it must be sent again.

use http::{HeaderName, HeaderValue, Method, Request, Uri, Version};

use crate::net::Upload;

/// Nearly every request has one and nearly none is used, so the headers are copied as plain text:
/// cloning their map costs several times as much.
pub struct RetryCopy {
    method: Method,
    uri: Uri,
    version: Version,
    /// Each name and each value, then a line feed, which neither can hold.
    headers: Vec<u8>,
}

impl RetryCopy {
    pub fn of(request: &Request<Upload>) -> Self {
        let mut headers = Vec::with_capacity(1024);
        for (name, value) in request.headers() {
            for text in [name.as_ref(), value.as_bytes()] {
                headers.extend_from_slice(text);
                headers.push(b'\n');
            }
        }
        Self {
            method: request.method().clone(),
            uri: request.uri().clone(),
            version: request.version(),
            headers,
        }
    }

    #[cold]
    pub fn into_request(self) -> Request<Upload> {
        let mut request = Request::new(Upload::default());
        (*request.method_mut(), *request.uri_mut()) = (self.method, self.uri);
        *request.version_mut() = self.version;
        let mut texts = self.headers.split(|byte| *byte == b'\n');
        while let (Some(name), Some(value)) = (texts.next(), texts.next()) {
            let name = HeaderName::from_bytes(name).expect("it was a name");
            request
                .headers_mut()
                .append(name, HeaderValue::from_bytes(value).expect("it was a value"));
        }
        request
    }
}
