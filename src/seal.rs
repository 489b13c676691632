//! Sealing stored secrets under the key file, and making and hashing tokens.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit};
use parking_lot::RwLock;
use secrecy::SecretString;
use secrecy::zeroize::Zeroizing;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

const VERSION: &str = "v1.";
const NONCE_BYTES: usize = 24;

type Key = Zeroizing<[u8; 32]>;

/// 256 random bits as URL-safe base64.
pub fn random_token() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(random::<32>())
}

/// SHA-256. Enough for random tokens; a password needs a slow hash.
pub fn digest(text: &str) -> [u8; 32] {
    Sha256::digest(text).into()
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// The key file: one base64 key a line, newest first. The first key seals, and any of them unseals.
///
/// To rotate, call [`add_key`](Self::add_key), reseal what is stored, then [`drop_old_keys`](Self::drop_old_keys).
/// A crash between any two steps loses nothing.
pub struct Keyring {
    path: PathBuf,
    /// As last read. Never empty.
    keys: RwLock<Vec<Key>>,
}

impl Keyring {
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        Ok(Self { keys: RwLock::new(read_keys(&path)?), path })
    }

    /// Of several processes that find no file, one makes it and all use that one.
    pub fn open_or_create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        // A key made in a folder of that literal name would seal secrets that the service can't open.
        ensure!(
            !path.to_string_lossy().contains("${"),
            "the variable in the key file's path {} is not set",
            path.display()
        );
        if !path.exists() {
            create(path).with_context(|| format!("cannot create the key file {}", path.display()))?;
        }
        Self::open(path)
    }

    pub fn seal(&self, secret: &str) -> Result<String> {
        // Another process may have rotated, and be about to drop the key that was newest.
        self.reread()?;
        let nonce = random::<NONCE_BYTES>();
        let sealed = cipher(&self.keys.read()[0]).encrypt(&nonce.into(), secret.as_bytes());
        let sealed = sealed.map_err(|_| anyhow!("the secret is too long to seal"))?;
        Ok(format!("{VERSION}{}", BASE64_STANDARD.encode([&nonce[..], &sealed].concat())))
    }

    pub fn unseal(&self, sealed: &str) -> Result<SecretString> {
        let bytes = sealed.strip_prefix(VERSION).and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default();
        let (nonce, ciphertext) =
            bytes.split_first_chunk::<NONCE_BYTES>().context("a stored secret is damaged, or from a newer release")?;
        let attempt = || self.keys.read().iter().find_map(|key| cipher(key).decrypt(&(*nonce).into(), ciphertext).ok());
        let plain = match attempt() {
            Some(plain) => plain,
            None => {
                self.reread()?;
                attempt().with_context(|| {
                    format!(
                        "a stored secret was not sealed under the key file {}: \
                         restore the key file that belongs with this ledger",
                        self.path.display()
                    )
                })?
            }
        };
        Ok(std::str::from_utf8(&Zeroizing::new(plain))?.into())
    }

    /// Puts a new key first. What the old keys sealed still opens.
    pub fn add_key(&self) -> Result<()> {
        self.rewrite(|keys| keys.insert(0, Key::new(random())))
    }

    /// Drops the keys older than the one that this keyring last sealed with or added. Reseal every secret first.
    pub fn drop_old_keys(&self) -> Result<()> {
        let current = self.keys.read()[0].clone();
        // Not simply the first key: another rotation may have put one ahead, and have resealed nothing yet.
        self.rewrite(|keys| keys.truncate(keys.iter().position(|key| *key == current).map_or(keys.len(), |at| at + 1)))
    }

    fn reread(&self) -> Result<()> {
        // Locked while reading, so that a slow reader can't put back older keys.
        let mut keys = self.keys.write();
        *keys = read_keys(&self.path)?;
        Ok(())
    }

    fn rewrite(&self, change: impl FnOnce(&mut Vec<Key>)) -> Result<()> {
        let rewrite = || -> Result<()> {
            // Replacing a link would leave its target, which replicas may share, behind.
            let path = fs::canonicalize(&self.path)?;
            let folder = File::open(folder_of(&path))?;
            folder.lock()?;
            let mut keys = read_keys(&path)?;
            change(&mut keys);
            let staged = stage(&path, &keys)?;
            // Rotation by root must leave a file that the service's user can read.
            std::os::unix::fs::fchown(&staged, Some(fs::metadata(&path)?.uid()), None)?;
            staged.persist(&path)?;
            Ok(folder.sync_all()?)
        };
        rewrite().with_context(|| format!("cannot rewrite the key file {}", self.path.display()))?;
        self.reread()
    }
}

fn cipher(key: &Key) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new((&**key).into())
}

fn read_keys(path: &Path) -> Result<Vec<Key>> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read the key file {}", path.display()))?;
    let text = Zeroizing::new(text);
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let keys = lines.filter(|(line, _)| !line.is_empty()).map(|(line, number)| {
        let key = BASE64_STANDARD.decode(line).ok().and_then(|bytes| Zeroizing::new(bytes)[..].try_into().ok());
        key.map(Key::new).with_context(|| format!("{}:{number}: expected a key of 32 bytes in base64", path.display()))
    });
    let keys = keys.collect::<Result<Vec<_>>>()?;
    ensure!(!keys.is_empty(), "the key file {} holds no key", path.display());
    Ok(keys)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A complete, synced file of mode 0600 beside `path`, ready to take its name.
fn stage(path: &Path, keys: &[Key]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder_of(path))?;
    for key in keys {
        writeln!(file, "{}", *Zeroizing::new(BASE64_STANDARD.encode(key)))?;
    }
    file.as_file().sync_all()?;
    Ok(file)
}

fn create(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder_of(path))?;
    match stage(path, &[Key::new(random())])?.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => File::open(folder_of(path))?.sync_all(),
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;
    use tempfile::TempDir;

    use super::*;

    fn fresh() -> (TempDir, PathBuf, Keyring) {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("data/encryption.key");
        let keyring = Keyring::open_or_create(&path).unwrap();
        (folder, path, keyring)
    }

    fn opened(keyring: &Keyring, sealed: &str) -> String {
        keyring.unseal(sealed).map_or_else(|error| error.to_string(), |secret| secret.expose_secret().into())
    }

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().mode() & 0o777
    }

    #[test]
    fn a_secret_is_sealed_differently_each_time_under_a_private_file() {
        let (_folder, path, keyring) = fresh();
        let sealed = keyring.seal("fc-secret").unwrap();
        assert_ne!(sealed, keyring.seal("fc-secret").unwrap());
        assert_eq!(opened(&Keyring::open(&path).unwrap(), &sealed), "fc-secret");
        assert_eq!((mode(&path), mode(folder_of(&path))), (0o600, 0o700));
    }

    #[test]
    fn the_wrong_key_file_and_damaged_text_are_named() {
        let ((_a, _, ours), (_b, path, theirs)) = (fresh(), fresh());
        let sealed = ours.seal("fc-secret").unwrap();
        assert!(opened(&theirs, &sealed).contains(&format!("not sealed under the key file {}", path.display())));
        for damaged in ["", "v1.", "v1.AAAA", &sealed.replace("v1.", "v2.")] {
            assert!(opened(&ours, damaged).contains("damaged"), "{damaged}");
        }
    }

    #[test]
    fn those_who_start_at_once_share_one_key() {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("new/encryption.key");
        let start = std::sync::Barrier::new(8);
        let seal = || {
            start.wait();
            Keyring::open_or_create(&path).unwrap().seal("same").unwrap()
        };
        let sealed =
            std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(seal)).map(|thread| thread.join().unwrap()));
        let keyring = Keyring::open(&path).unwrap();
        assert_eq!(sealed.map(|sealed| opened(&keyring, &sealed)), ["same"; 8]);
        assert_eq!(fs::read_dir(folder_of(&path)).unwrap().count(), 1);
    }

    #[test]
    fn running_processes_follow_a_rotation() {
        let (_folder, path, rotating) = fresh();
        let (reader, writer) = (Keyring::open(&path).unwrap(), Keyring::open(&path).unwrap());
        let old = rotating.seal("old").unwrap();
        rotating.add_key().unwrap();
        assert_eq!(opened(&Keyring::open(&path).unwrap(), &old), "old");
        let (resealed, meanwhile) = (rotating.seal("old").unwrap(), writer.seal("meanwhile").unwrap());
        rotating.drop_old_keys().unwrap();

        assert_eq!([opened(&reader, &resealed), opened(&reader, &meanwhile)], ["old", "meanwhile"]);
        assert!(reader.unseal(&old).is_err());
        assert_eq!((fs::read_to_string(&path).unwrap().lines().count(), mode(&path)), (1, 0o600));
    }

    #[test]
    fn a_rotation_keeps_its_key_when_another_has_just_begun() {
        let (_folder, path, first) = fresh();
        first.add_key().unwrap();
        let resealed = first.seal("kept").unwrap();
        Keyring::open(&path).unwrap().add_key().unwrap();
        first.drop_old_keys().unwrap();
        assert_eq!(opened(&Keyring::open(&path).unwrap(), &resealed), "kept");
    }

    #[test]
    fn a_key_file_saved_on_windows_still_opens() {
        let (_folder, path, keyring) = fresh();
        let sealed = keyring.seal("fc-secret").unwrap();
        fs::write(&path, format!("\u{feff}\r\n{} \r\n\r\n", fs::read_to_string(&path).unwrap().trim())).unwrap();
        assert_eq!(opened(&Keyring::open(&path).unwrap(), &sealed), "fc-secret");
    }

    #[test]
    fn a_bad_key_file_is_reported_and_never_replaced() {
        let (folder, path, _) = fresh();
        for (text, expected) in [("\n", "holds no key"), ("\nhunter2\n", "encryption.key:2: expected a key")] {
            fs::write(&path, text).unwrap();
            let error = format!("{:#}", Keyring::open_or_create(&path).err().unwrap());
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
            assert_eq!(fs::read_to_string(&path).unwrap(), text);
        }
        assert!(Keyring::open(folder.path().join("absent")).is_err());
        assert!(Keyring::open_or_create(folder.path().join("${CREDENTIALS_DIRECTORY}/key")).is_err());
    }

    #[test]
    fn tokens_are_256_random_bits_and_digests_are_sha_256() {
        assert_eq!(BASE64_URL_SAFE_NO_PAD.decode(random_token()).unwrap().len(), 32);
        assert_ne!(random_token(), random_token());
        assert_eq!(hex::encode(digest("abc")), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    }
}
