//! Paths in settings, and the text of the files that they name.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::faults::{Faults, Place};
use super::tree::{Node, Value};

/// Stands for the folder in which systemd puts a service's credentials.
pub(super) const CREDENTIALS: &str = "${CREDENTIALS_DIRECTORY}";

const MAX_FILE_BYTES: u64 = 8 << 20;

/// A file's text, without a byte-order mark.
pub(super) fn read_text(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Rewrites every path below `node` to start from the current directory.
///
/// Outside the service `credentials` is unknown. Such a path is left as it is, and fails only if it is read.
pub(super) fn resolve(node: &mut Node, name: &str, credentials: Option<&str>, faults: &mut Faults) {
    match &mut node.value {
        Value::Map(entries) => entries.iter_mut().for_each(|(name, node)| resolve(node, name, credentials, faults)),
        Value::List(items) => items.iter_mut().for_each(|item| resolve(item, "", credentials, faults)),
        Value::Text(text) if name.ends_with("_file") || (name == "database" && !text.contains("://")) => {
            if text.starts_with("~/") {
                faults.add(Faults::at(&node.place, "`~` differs from user to user; write the full path"));
            } else if text.starts_with(CREDENTIALS) && name != "database" {
                *text = text.replacen(CREDENTIALS, credentials.unwrap_or(CREDENTIALS), 1);
            } else if text.contains("${") {
                faults.add(Faults::at(&node.place, format_args!("only {CREDENTIALS} is expanded, leading a *_file")));
            } else if let Place::Line(file, _) = &node.place {
                let joined: PathBuf = Path::new(&**file).with_file_name("").join(&text).components().collect();
                *text = joined.to_string_lossy().into_owned();
            }
        }
        Value::Text(_) | Value::Unset => {}
    }
}
