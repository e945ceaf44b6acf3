//! An engine as one thread holds it.

use std::{ops::Deref, rc::Rc, sync::Arc};

use tollgate_limiter::Engine;

#[derive(Clone)]
#[expect(clippy::redundant_allocation, reason = "a clone touches no memory that other cores use")]
pub struct LocalEngine(Rc<Arc<Engine>>);

pub type Admission = tollgate_limiter::Admission<LocalEngine>;

impl From<Arc<Engine>> for LocalEngine {
    fn from(engine: Arc<Engine>) -> Self {
        Self(Rc::new(engine))
    }
}

impl Deref for LocalEngine {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.0
    }
}
