//! A list of addresses and ranges, one on each line.

use std::{io::Read, path::Path};

use anyhow::{Context, anyhow, ensure};

use crate::{admin::Problem, cli::output::printable};

/// Far above the longest list with a comment on each line.
const MAX_BYTES: u64 = 64 * 1024 * 1024;
const LONGEST_QUOTE: usize = 200;

pub struct BanFile {
    name: String,
    pub addresses: Vec<String>,
    line_numbers: Vec<usize>,
}

impl BanFile {
    /// `-` is standard input.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let (name, bytes) = if path == Path::new("-") {
            ("standard input".to_owned(), read_capped(std::io::stdin()))
        } else {
            (path.display().to_string(), std::fs::File::open(path).and_then(read_capped))
        };
        let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "{name} is larger than 64 MiB");
        // Follows a byte order mark, which may say UTF-16.
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
        let entries = (1..).zip(text.split(['\n', '\r']).map(without_comment));
        let (line_numbers, addresses): (Vec<_>, Vec<_>) = entries
            .filter(|(_, entry)| !entry.is_empty())
            .map(|(number, entry)| (number, entry.to_owned()))
            .unzip();
        ensure!(!addresses.is_empty(), "{name} has no addresses");
        Ok(Self { name, addresses, line_numbers })
    }

    /// Names the line that the API found fault with.
    pub fn locate(&self, error: anyhow::Error) -> anyhow::Error {
        let Some(problem) = error.downcast_ref::<Problem>() else { return error };
        let line = problem.index.and_then(|index| self.line_numbers.get(index));
        let line = line.map(|number| format!(", line {number}")).unwrap_or_default();
        let shown = |text: &str| printable(&text[..text.floor_char_boundary(LONGEST_QUOTE)]);
        let detail: Vec<_> = problem.detail.lines().map(shown).collect();
        anyhow!("{}{line}: {}\nnothing was banned", self.name, detail.join("\n"))
    }
}

fn read_capped(source: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
}

/// Public block lists use `;` too. It must follow a space, so that `a;b` is not taken for `a`.
fn without_comment(line: &str) -> &str {
    let line = line.split('#').next().unwrap_or_default().trim();
    match line.split_once(';') {
        Some((entry, _)) if entry.is_empty() || entry.ends_with([' ', '\t']) => entry.trim_end(),
        _ => line,
    }
}
