//! Checking `[ban]`.

use crate::config::{BanSettings, SettingError};

const MOST_STRIKES: u32 = 1_000_000;

pub(super) fn check(ban: &BanSettings) -> Result<(), SettingError> {
    if let Some(after) = ban.after.as_ref().filter(|after| after.get_ref().amount > MOST_STRIKES) {
        return Err(SettingError::at(after, "`after` can be at most 1_000_000 refusals"));
    }
    if ban.duration.get_ref().0.is_empty() {
        return Err(SettingError::at(&ban.duration, "`duration` is an empty list"));
    }
    Ok(())
}
