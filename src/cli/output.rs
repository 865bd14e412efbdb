//! All that reaches the terminal passes through here.

use std::io::{self, Write};
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;
use serde_json::json;
use tabwriter::TabWriter;

use crate::names::{clip, steers_a_terminal};

const MAX_TEXT: usize = 2000;
const WIDTH: usize = 100;

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WAITING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Wide,
}

/// Text from a manifest or from the cluster, without control characters.
pub fn safe(text: impl AsRef<str>) -> String {
    clip(text.as_ref(), MAX_TEXT)
}

pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", safe(text))
}

/// Colours are dropped unless standard output is a terminal that wants them.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    out.write_all(text.as_bytes())?;
    out.flush()
}

/// A line on standard error. There is nowhere to report that it could not be written.
pub fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{}", safe(text));
}

pub fn table(indent: &str, rows: &[Vec<String>]) -> io::Result<String> {
    let mut writer = TabWriter::new(Vec::new()).padding(3);
    for row in rows {
        let cells: Vec<String> = row.iter().map(safe).collect();
        writeln!(writer, "{indent}{}", cells.join("\t"))?;
    }
    let text = writer
        .into_inner()
        .map_err(|error| io::Error::other(error.to_string()))?;
    Ok(String::from_utf8_lossy(&text)
        .lines()
        .flat_map(|line| [line.trim_end(), "\n"])
        .collect())
}

pub fn or_dash(text: String) -> String {
    if text.is_empty() { "-".into() } else { text }
}

/// A paragraph, each of whose lines starts with `indent`.
pub fn wrap(indent: &str, text: &str) -> String {
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(indent)
        .subsequent_indent(indent);
    let whole_words = options
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&safe(text), whole_words) + "\n"
}

pub fn cells<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(String::from).into()
}

/// A `v1` List, in JSON unless `format` is YAML.
pub fn list(format: Format, items: &[impl Serialize]) -> anyhow::Result<String> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    // Both formats allow some of these in a string, and terminals obey them.
    let needs_escape = |c: char| steers_a_terminal(c) && c != '\n';
    if format == Format::Yaml {
        let text = serde_saphyr::to_string(&list)?;
        // An escape counts only between double quotes, which JSON has. JSON is YAML too.
        if !text.contains(needs_escape) {
            return Ok(text);
        }
    }
    let text = serde_json::to_string_pretty(&list)? + "\n";
    let escape = |c: char| {
        if needs_escape(c) {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.into()
        }
    };
    Ok(text.chars().map(escape).collect())
}

/// As kubectl prints an age.
pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..600 => format!("{}m{}s", seconds / 60, seconds % 60),
        seconds @ ..10_800 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h{}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_in_json_and_yaml_and_read_back_whole() {
        let items = [
            json!({"a\u{1b}": "\u{1b}[2J\u{9b}31m\u{7f}\u{7}\r\nyes", "b": "\u{9b}", "c": "0644", "d": "y"}),
        ];
        for format in [Format::Json, Format::Yaml] {
            let text = list(format, &items).unwrap();
            assert!(
                !text.contains(|c: char| c.is_control() && c != '\n'),
                "{text:?}"
            );
            assert_eq!(
                serde_saphyr::from_str::<serde_json::Value>(&text).unwrap()["items"],
                json!(items)
            );
        }
    }
}
