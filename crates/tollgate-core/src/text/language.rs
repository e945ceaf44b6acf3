//! The languages of what an account is told.

use super::keyword_enum;

keyword_enum! {
    /// A language in which an account can be written to.
    Language {
        /// The default.
        English = "en",
        /// Written as `fr`.
        French = "fr",
    }
}
