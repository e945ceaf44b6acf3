//! The state folder of a policy that names none, which must not depend on where `serve` starts.

use std::{
    env,
    ffi::OsStr,
    fs::{self, DirBuilder},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, symlink},
    },
    path::{Path, PathBuf},
};

use anyhow::Context;
use tollgate_core::identity::digest;

pub const DEFAULT_STATE_DIR: &str = "tollgate-state";

/// In a state folder: the path of the folder of the policy that it was first used for.
const OWNER_FILE: &str = "policy-folder";

pub struct DefaultStateDir {
    policy_folder: PathBuf,
    /// The same with its links unresolved, which stays the same when a deployment moves one.
    named_folder: PathBuf,
    /// In the working directory.
    here: PathBuf,
    /// Beside the policy, and then among the user's own files, for a policy in a read-only folder.
    homes: Vec<PathBuf>,
}

impl DefaultStateDir {
    pub fn of(policy: &Path) -> anyhow::Result<Self> {
        let beside = policy.with_file_name(DEFAULT_STATE_DIR);
        let named_folder =
            std::path::absolute(Path::new(".").join(policy.parent().unwrap_or(policy)))?;
        let policy_folder = (named_folder.canonicalize())
            .with_context(|| format!("cannot find the folder of {}", policy.display()))?;
        let name = hex::encode(&digest(policy_folder.as_os_str().as_bytes())[..8]);
        let users_own = (env::var_os("XDG_STATE_HOME").map(PathBuf::from))
            .filter(|folder| folder.is_absolute())
            .or_else(|| Some(env::home_dir()?.join(".local/state")))
            .map(|folder| folder.join("tollgate").join(name));
        let homes = [beside].into_iter().chain(users_own).collect();
        Ok(Self { policy_folder, named_folder, here: DEFAULT_STATE_DIR.into(), homes })
    }

    /// A folder in the working directory comes first, since an instance may have all its bans
    /// there, unless it is known to be another policy's.
    pub fn find(&self) -> Option<&Path> {
        let home = self.homes.iter().find(|home| home.is_dir());
        let is_anothers = fs::read(self.here.join(OWNER_FILE))
            .map(|owner| fs::canonicalize(OsStr::from_bytes(&owner)).ok())
            .is_ok_and(|owner| owner.as_ref() != Some(&self.policy_folder));
        // A policy that has moved has no state of its own yet, and keeps the real folder here.
        let is_passed_over = is_anothers && (home.is_some() || self.here.is_symlink());
        Some(&self.here)
            .filter(|here| here.is_dir() && !is_passed_over)
            .or(home)
            .map(PathBuf::as_path)
    }

    /// Leaves the links by which a start from elsewhere, and a command from here, find the same
    /// folder. Serving does not need them, so it goes on if one cannot be made.
    pub fn find_or_create(&self) -> anyhow::Result<PathBuf> {
        let folder = match self.find() {
            Some(found) => found,
            None => self.create()?,
        };
        let real = folder.canonicalize()?;
        let owner = folder.join(OWNER_FILE);
        let is_claimed =
            !owner.exists() && fs::write(owner, self.named_folder.as_os_str().as_bytes()).is_ok();
        if is_claimed && !self.homes.iter().any(|home| home.is_dir()) {
            for home in &self.homes {
                let _ = home.parent().map(fs::create_dir_all);
                if symlink(&real, home).is_ok() {
                    break;
                }
            }
        }
        // Files are saved by their paths, and a link on the way may move meanwhile.
        Ok(real)
    }

    fn create(&self) -> anyhow::Result<&Path> {
        let is_made = |folder: &&PathBuf| {
            DirBuilder::new().mode(0o700).recursive(true).create(folder).is_ok()
        };
        let folder = self.homes.iter().chain([&self.here]).find(is_made).with_context(|| {
            format!(
                "cannot create the state folder {} (--state-dir sets another)",
                self.homes[0].display()
            )
        })?;
        let _ = symlink(folder.canonicalize()?, &self.here);
        Ok(folder)
    }
}
