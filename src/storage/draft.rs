//! Writing a file so that readers see either the old one or the whole new one.

use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

/// As many symbolic links as Linux follows.
const MAX_LINKS: usize = 40;

/// A place to write to, which takes the place of a path when it is committed and is otherwise
/// removed. An old file's permissions carry over, and a symbolic link keeps pointing at it.
pub(crate) struct Draft {
    path: PathBuf,
    /// None for a pipe or a device, which has no content to protect and must not be replaced.
    pending: Option<Pending>,
}

struct Pending {
    file: File,
    target: PathBuf,
    permissions: Option<Permissions>,
}

impl Draft {
    pub(crate) fn new(path: &Path) -> io::Result<Self> {
        let permissions = match fs::metadata(path) {
            Ok(old) if !old.is_file() => return Ok(Self { path: path.into(), pending: None }),
            Ok(old) => Some(old.permissions()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let mut target = std::path::absolute(path)?;
        for _ in 0..MAX_LINKS {
            let Ok(link) = fs::read_link(&target) else { break };
            target.pop();
            target.push(link);
        }
        let unique = RandomState::new().hash_one(std::process::id());
        let path = target.with_file_name(format!(".fast-cluster-{unique:016x}.tmp"));
        let mut options = File::options();
        #[cfg(unix)]
        if permissions.is_some() {
            // The old file may be private.
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        }
        let file = options.write(true).create_new(true).open(&path)?;
        Ok(Self { path, pending: Some(Pending { file, target, permissions }) })
    }

    /// Where to write.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn commit(mut self) -> io::Result<()> {
        if let Some(Pending { file, target, permissions }) = &self.pending {
            permissions.clone().map_or(Ok(()), |old| file.set_permissions(old))?;
            file.sync_all()?;
            fs::rename(&self.path, target)?;
        }
        self.pending = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.pending.take().is_some() {
            // The error that stopped the writing is the one to report.
            let _ = fs::remove_file(&self.path);
        }
    }
}
