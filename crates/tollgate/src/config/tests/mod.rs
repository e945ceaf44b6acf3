mod decision;
mod listeners;
mod mail;

use std::{io, path::Path};

use tollgate_core::{PolicyError, config::Environment};

use super::{Config, FlagOverrides, ServerConfig};

const ANY_RULE: &str = "[[rule]]\nname = 'all'\nlimit = '5/min'\n";

/// It has no variables.
#[derive(Default)]
struct World {
    files: Vec<(&'static str, &'static str)>,
    profiles: Vec<String>,
    offline: bool,
}

impl World {
    fn parse(&self, text: &str) -> Result<ServerConfig, PolicyError> {
        Ok(Config::parse("test.toml", text, self, &FlagOverrides::default())?.server)
    }
}

impl Environment for World {
    fn variable(&self, _: &str) -> Option<String> {
        None
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let file = self.files.iter().find(|(name, _)| Path::new(name) == path);
        file.map(|(_, text)| (*text).into()).ok_or(io::ErrorKind::NotFound.into())
    }

    fn profiles(&self) -> &[String] {
        &self.profiles
    }

    fn is_offline(&self) -> bool {
        self.offline
    }
}

fn error(text: &str) -> PolicyError {
    World::default().parse(text).err().unwrap_or_else(|| panic!("accepted:\n{text}"))
}
