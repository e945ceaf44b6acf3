//! One step of a scenario: its requests, and what can be wrong with it.

use http::{HeaderName, StatusCode, header::CONTENT_LENGTH};
use toml::Spanned;

use super::{Expect, Step};
use crate::{
    InvalidValue, OwnedRequest, Policy, config::SettingError, routing::Pattern, text::suggest,
};

const LARGEST_BODY: usize = 64 * 1024;
const MOST_TOGETHER: u32 = 10_000;

fn numbered(text: &str, number: u32) -> String {
    text.replace("{n}", &number.to_string())
}

impl Step {
    /// How many requests it sends.
    pub fn times(&self) -> u32 {
        self.times.map_or(self.send.is_some().into(), u32::from)
    }

    /// The request of this number, from 1.
    pub fn request(&self, number: u32) -> Result<OwnedRequest, InvalidValue> {
        Ok(self.describe(number)?)
    }

    /// The user that the request of this number is taken for.
    pub fn user(&self, number: u32) -> Option<String> {
        self.user.as_ref().map(|user| numbered(user.get_ref(), number))
    }

    /// The status that the origin answers with.
    pub fn origin_status(&self) -> StatusCode {
        let status = self.origin.as_ref().map_or(200, |status| *status.get_ref());
        StatusCode::from_u16(status).expect("checked when it was read")
    }

    fn describe(&self, number: u32) -> Result<OwnedRequest, SettingError> {
        let send =
            self.send.as_ref().ok_or_else(|| SettingError::nowhere("the step sends nothing"))?;
        let line = numbered(send.get_ref().trim(), number);
        let (method, target) = line.split_once(char::is_whitespace).ok_or_else(|| {
            SettingError::at(send, "`send` is a method and a path\nwrite send = \"GET /items\"")
        })?;
        let mut request =
            OwnedRequest::new(method, target).map_err(|why| SettingError::at(send, why))?;
        // A misspelt method would match no rule, and so pass.
        let as_pattern = format!("{} /", request.method).parse::<Pattern>();
        as_pattern.map_err(|why| SettingError::at(send, why))?;
        if let Some(from) = &self.from {
            let peer = numbered(from.get_ref(), number);
            request.set_peer(&peer).map_err(|why| SettingError::at(from, why))?;
        }
        if let Some(headers) = &self.headers {
            for (name, value) in headers.get_ref() {
                let value = numbered(value, number);
                request.add_header(name, &value).map_err(|why| SettingError::at(headers, why))?;
            }
        }
        if let Some(body) = &self.body {
            request.set_body(&numbered(body.get_ref(), number));
            if request.body.len() > LARGEST_BODY {
                return Err(SettingError::at(body, "a scenario's body can be at most 64 KiB"));
            }
            request.headers.insert(CONTENT_LENGTH, request.body.len().into());
        }
        Ok(request)
    }

    /// The bytes of text that its requests are made from, over all of them.
    pub(super) fn bytes(&self) -> u64 {
        let texts = [&self.send, &self.from, &self.user, &self.body].into_iter().flatten();
        let headers = self.headers.iter().flat_map(Spanned::get_ref);
        let each = texts.map(|text| text.get_ref().len()).sum::<usize>()
            + headers.map(|(name, value)| name.len() + value.len()).sum::<usize>();
        each as u64 * u64::from(self.times())
    }

    fn has_request_keys(&self) -> bool {
        let texts = [&self.from, &self.user, &self.body].into_iter().any(Option::is_some);
        let pace = self.times.is_some() || self.every.is_some() || self.together;
        texts || pace || self.headers.is_some() || self.origin.is_some() || self.expect.is_some()
    }
}

/// What is wrong whatever the variables and the policy hold.
pub(super) fn check_form(written: &Spanned<Step>) -> Result<(), SettingError> {
    let step = written.get_ref();
    if step.send.is_none() && (step.wait.is_none() || step.has_request_keys()) {
        let text = "this step has no `send`\nadd send = \"GET /items\", or keep only `wait`";
        return Err(SettingError::at(written, text));
    }
    if step.together && step.times() > MOST_TOGETHER {
        return Err(SettingError::at(written, "at most 10,000 requests can be sent `together`"));
    }
    if let Some(user) = step.user.as_ref().filter(|user| user.get_ref().trim().is_empty()) {
        return Err(SettingError::at(
            user,
            "`user` is empty\nleave it out for an anonymous request",
        ));
    }
    if let Some(status) = step.origin.as_ref().filter(|own| !(200..=599).contains(own.get_ref())) {
        return Err(SettingError::at(status, "`origin` is a status from 200 to 599"));
    }
    let Some(expect) = &step.expect else { return Ok(()) };
    let Expect { headers, body, .. } = expect.get_ref();
    if *expect.get_ref() == Expect::default() || body.0.iter().any(String::is_empty) {
        return Err(SettingError::at(
            expect,
            "this expects nothing\nwrite expect = { status = 200 }",
        ));
    }
    match headers.keys().find(|name| name.parse::<HeaderName>().is_err()) {
        Some(name) => Err(SettingError::at(expect, format!("{name:?} is not a header name"))),
        None => Ok(()),
    }
}

/// Whether its requests can be made, and the policy has the names that it expects.
pub(super) fn check_values(step: &Step, policy: &Policy) -> Result<(), SettingError> {
    if step.send.is_some() {
        step.describe(1)?;
        step.describe(step.times())?;
    }
    let Some(expect) = step.expect.as_ref().map(Spanned::get_ref) else { return Ok(()) };
    if let Some(tier) = &expect.tier {
        let tiers = policy.rules.iter().flat_map(|rule| {
            rule.tiers.iter().chain(rule.concurrency.iter().map(|concurrency| &concurrency.tier))
        });
        check_known(tier, "tier", tier.get_ref(), tiers)?;
    }
    if let Some(cases) = &expect.case {
        for name in &cases.get_ref().0 {
            check_known(cases, "watch", name, policy.watches().all().iter().map(|own| &own.name))?;
        }
    }
    Ok(())
}

fn check_known<'a, T>(
    location: &Spanned<T>,
    kind: &str,
    name: &str,
    known: impl Iterator<Item = &'a String>,
) -> Result<(), SettingError> {
    let known: Vec<_> = known.map(String::as_str).collect();
    if known.contains(&name) {
        return Ok(());
    }
    let text = format!("there is no {kind} `{}`\n{}", name.escape_debug(), suggest(name, &known));
    Err(SettingError::at(location, text))
}
