//! Data files are made private, but a restore, a copy or an older umask can leave them open to others.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use crate::config::{Config, Database};

/// Files of another owner, such as a mounted secret, are that owner's affair.
pub fn tighten(config: &Config) {
    let mut files = vec![config.encryption_key_file().to_owned()];
    if let Database::Sqlite(path) = &config.settings.database {
        files.extend(["", "-wal", "-shm"].map(|suffix| PathBuf::from(format!("{}{suffix}", path.display()))));
    }
    for file in files {
        let Ok(found) = fs::metadata(&file) else { continue };
        if found.mode() & 0o077 != 0 && found.uid() == rustix::process::geteuid().as_raw() {
            match fs::set_permissions(&file, Permissions::from_mode(found.mode() & 0o700)) {
                Ok(()) => tracing::warn!(?file, "a data file was open to other users, and is now private"),
                Err(error) => tracing::warn!(?file, %error, "a data file is open to other users"),
            }
        }
    }
}
