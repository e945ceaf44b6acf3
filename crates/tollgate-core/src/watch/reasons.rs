//! The reasons that a watch gives when it suspends an account.

use super::{Measure, Watch};
use crate::text::Language;

impl Watch {
    /// The account's contact reads it, so it gives no threshold away.
    pub fn reason(&self, language: Language) -> &'static str {
        let (english, french) = match self.metrics[0].measure {
            Measure::Requests { .. } => (
                "A volume of requests out of proportion to the declared use",
                "Volume de requêtes disproportionné par rapport à l'usage déclaré",
            ),
            Measure::Ids | Measure::Pages { .. } => {
                ("A systematic walk through a collection", "Parcours systématique d'une collection")
            }
            Measure::ReadsAfterLogin { .. } => (
                "Sensitive data read at an abnormal rate after login",
                "Lecture de données sensibles à un rythme anormal après connexion",
            ),
        };
        match language {
            Language::English => english,
            Language::French => french,
        }
    }
}
