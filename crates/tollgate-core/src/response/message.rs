//! The `response.message` template.

use core::fmt::NumBuffer;
use std::{io::Write, str::FromStr};

use crate::{
    InvalidValue,
    text::{TemplatePiece, deserialize_from_str, template},
    time::{Millis, Period},
};

/// What is known of a refusal. Rule and tier names need no escaping: the policy limits their letters.
#[derive(Clone, Copy)]
pub(super) struct ExceededLimit<'a> {
    pub retry_after: Option<u64>,
    pub limit: u32,
    pub window: Millis,
    pub tier: &'a str,
    pub rule: &'a str,
}

#[derive(Clone, Debug)]
enum Piece {
    /// Already escaped for a JSON string.
    Text(String),
    RetryAfter,
    Limit,
    Window,
    Tier,
    Rule,
}

#[derive(Clone, Debug)]
pub(crate) struct Message(Vec<Piece>);

pub(super) fn push_number(out: &mut Vec<u8>, number: impl Into<u64>) {
    out.extend_from_slice(number.into().format_into(&mut NumBuffer::new()).as_bytes());
}

impl Message {
    /// Writes the message as a JSON string.
    pub(super) fn write(&self, exceeded: ExceededLimit, out: &mut Vec<u8>) {
        out.push(b'"');
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => out.extend_from_slice(text.as_bytes()),
                Piece::RetryAfter => push_number(out, exceeded.retry_after.unwrap_or_default()),
                Piece::Limit => push_number(out, exceeded.limit),
                Piece::Window => {
                    write!(out, "{}", Period(exceeded.window)).expect("writing to memory")
                }
                Piece::Tier => out.extend_from_slice(exceeded.tier.as_bytes()),
                Piece::Rule => out.extend_from_slice(exceeded.rule.as_bytes()),
            }
        }
        out.push(b'"');
    }
}

impl Default for Message {
    fn default() -> Self {
        "Too many requests. Try again in {retry_after} s.".parse().expect("a valid template")
    }
}

impl FromStr for Message {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let names = ["retry_after", "limit", "window", "tier", "rule"];
        let pieces = [Piece::RetryAfter, Piece::Limit, Piece::Window, Piece::Tier, Piece::Rule];
        let own = |piece| match piece {
            TemplatePiece::Text(text) => {
                let quoted = serde_json::Value::from(text).to_string();
                Piece::Text(quoted[1..quoted.len() - 1].to_owned())
            }
            TemplatePiece::Placeholder(index) => pieces[index].clone(),
        };
        let found = template(text, &names).map_err(|why| why.prefixed("the message has"))?;
        Ok(Self(found.into_iter().map(own).collect()))
    }
}

deserialize_from_str!(Message => "a message in quotes");
