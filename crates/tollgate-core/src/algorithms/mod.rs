//! The arithmetic of limits, shared by every store.

mod limit;
mod rate;
mod standing;

pub use limit::{Algorithm, Counter, Limit, NEVER};
pub use rate::Rate;
pub use standing::Standing;
