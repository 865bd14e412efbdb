//! Reads files as kubectl reads them.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Options};

const MAX_INPUT: u64 = 64 << 20;
const NO_BREAK_SPACE: char = '\u{a0}';
/// Enough for 500 worker groups that share a large template through aliases.
const MAX_ALIAS_EVENTS: usize = 300_000;

/// One object of the input.
pub struct Document {
    /// The file, the document's number among those that are not empty, and its place in a List.
    pub place: String,
    pub object: Value,
}

/// The files that `-f` names, and those in the directories that it names.
pub fn files(paths: &[PathBuf], recursive: bool) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in paths {
        if !path.is_dir() {
            found.push(path.clone());
            continue;
        }
        let entries = path
            .read_dir()
            .and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        let mut entries = entries.with_context(|| path.display().to_string())?;
        entries.sort_by_key(std::fs::DirEntry::path);
        for entry in entries {
            let is_manifest = entry
                .path()
                .extension()
                .is_some_and(|e| ["yaml", "yml", "json"].iter().any(|known| e == *known));
            // A link is not followed into a directory, where it could lead in a circle.
            if recursive && entry.file_type()?.is_dir() {
                found.extend(files(&[entry.path()], true)?);
            } else if is_manifest && !is_kustomization(&entry.path()) && !entry.path().is_dir() {
                found.push(entry.path());
            }
        }
    }
    Ok(found)
}

/// It need not have a kind, and is no object.
fn is_kustomization(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem == "kustomization")
}

/// Everything is read before anything is parsed, so that too much input is refused at once.
pub fn read(files: &[PathBuf]) -> Result<Vec<(String, Vec<u8>)>> {
    let (mut contents, mut room) = (Vec::new(), MAX_INPUT);
    for path in files {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin {
            "standard input".into()
        } else {
            path.display().to_string()
        };
        let source: Box<dyn Read> = if is_stdin {
            Box::new(std::io::stdin())
        } else {
            Box::new(File::open(path).context(name.clone())?)
        };
        // Untouched pages cost nothing, while growing would copy.
        let mut bytes = Vec::with_capacity(usize::try_from(room)? + 1);
        source
            .take(room + 1)
            .read_to_end(&mut bytes)
            .context(name.clone())?;
        ensure!(
            bytes.len() as u64 <= room,
            "{name}: plan reads at most 64 MiB in all. Pass fewer or smaller files"
        );
        room -= bytes.len() as u64;
        bytes.shrink_to_fit();
        contents.push((name, bytes));
    }
    Ok(contents)
}

fn options() -> Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
        emit_comments: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIAS_EVENTS },
        // The size of the input and the alias limit bound these.
        budget: serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_merge_keys: usize::MAX,
            max_depth: 128,
            max_recorded_anchor_events: 2 * MAX_ALIAS_EVENTS,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// Gives `each` the objects of one file, with Lists unpacked. Reading ends at a document that is not YAML.
pub fn objects(name: &str, mut bytes: &[u8], mut each: impl FnMut(Document)) -> Result<()> {
    refuse_no_break_spaces(name, bytes)?;
    // kubectl takes JSON objects one after another, which is not YAML.
    let json: Result<Vec<Value>, _> = serde_json::Deserializer::from_slice(bytes)
        .into_iter()
        .collect();
    let documents: Box<dyn Iterator<Item = Result<Value, serde_saphyr::Error>>> = match json {
        Ok(documents) => Box::new(
            documents
                .into_iter()
                .filter(|document| !document.is_null())
                .map(Ok),
        ),
        Err(_) => Box::new(serde_saphyr::read_with_options(&mut bytes, options())),
    };
    for (index, document) in documents.enumerate() {
        let place = format!("{name}: document {}", index + 1);
        let object = document.map_err(|error| {
            anyhow!(
                "{place}: {}",
                error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
            )
        })?;
        unpack(Document { place, object }, &mut each);
    }
    Ok(())
}

/// Text that is copied from a web page has them. They are harmless only inside a value.
fn refuse_no_break_spaces(name: &str, mut bytes: &[u8]) -> Result<()> {
    fn is_misread(value: &Value) -> bool {
        match value {
            Value::Object(fields) => fields
                .iter()
                .any(|(key, field)| key.contains(NO_BREAK_SPACE) || is_misread(field)),
            Value::Array(items) => items.iter().any(is_misread),
            _ => false,
        }
    }
    let text = String::from_utf8_lossy(bytes);
    let Some(index) = text.lines().position(|line| line.contains(NO_BREAK_SPACE)) else {
        return Ok(());
    };
    let mut documents = serde_saphyr::read_with_options::<_, Value>(&mut bytes, options());
    let is_whole = documents
        .all(|document| document.is_ok_and(|object| object.is_object() && !is_misread(&object)));
    ensure!(
        is_whole,
        "{name}: line {} has a no-break space (U+00A0), which YAML does not take for a space. Replace them all",
        index + 1
    );
    Ok(())
}

fn unpack(mut document: Document, each: &mut impl FnMut(Document)) {
    let is_list = document.object["kind"]
        .as_str()
        .is_some_and(|kind| kind.ends_with("List"));
    let Some(Value::Array(items)) = document.object.get_mut("items").filter(|_| is_list) else {
        as_stored(&mut document.object);
        return each(document);
    };
    for (index, object) in std::mem::take(items).into_iter().enumerate() {
        unpack(
            Document {
                place: format!("{}, items[{index}]", document.place),
                object,
            },
            each,
        );
    }
}

/// On its way into the API server a manifest loses its null fields, and `2.0` becomes `2`.
fn as_stored(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(as_stored),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(as_stored);
        }
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number
                .as_f64()
                .and_then(|float| float.to_string().parse::<i64>().ok())
            {
                *value = whole.into();
            }
        }
        _ => {}
    }
}
