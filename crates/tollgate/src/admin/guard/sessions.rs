//! Sessions, kept as the digests of their tokens. A restart ends them.

use std::collections::HashMap;

use tollgate_core::{
    identity::Digest,
    time::{HOUR, Millis},
};

use super::role::Role;

const LIFETIME: Millis = 12 * HOUR;
/// For each role, so that a reader cannot sign an admin out.
const MOST_SESSIONS: usize = 500;

#[derive(Default)]
pub struct Sessions(HashMap<Digest, (Role, Millis)>);

impl Sessions {
    pub fn role(&self, token: &Digest, now: Millis) -> Option<Role> {
        self.0.get(token).filter(|(_, until)| *until > now).map(|(role, _)| *role)
    }

    /// Returns when it expires. The oldest makes room.
    pub fn open(&mut self, token: Digest, role: Role, now: Millis) -> Millis {
        let alike = || self.0.iter().filter(|(_, (own, _))| *own == role);
        if alike().count() >= MOST_SESSIONS
            && let Some((&oldest, _)) = alike().min_by_key(|(_, (_, until))| *until)
        {
            self.close(&oldest);
        }
        self.0.insert(token, (role, now + LIFETIME));
        now + LIFETIME
    }

    pub fn close(&mut self, token: &Digest) {
        self.0.remove(token);
    }
}

#[cfg(test)]
mod tests {
    use tollgate_core::identity::digest;

    use super::*;

    #[test]
    fn sessions_expire_and_are_bounded_for_each_role() {
        let (mut sessions, token) = (Sessions::default(), |n: u64| digest(&n.to_le_bytes()));
        sessions.open(token(0), Role::Admin, 0);
        (1..=501).for_each(|n| _ = sessions.open(token(n), Role::ReadOnly, n));
        let roles = [0, 1, 2].map(|n| sessions.role(&token(n), LIFETIME - 1));
        assert_eq!(roles, [Some(Role::Admin), None, Some(Role::ReadOnly)]);
        assert_eq!(sessions.role(&token(0), LIFETIME), None);
    }
}
