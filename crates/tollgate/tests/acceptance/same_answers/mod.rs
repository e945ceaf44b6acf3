//! One table of scenarios, which must get the same answers through every front end.

mod commands;
mod listeners;
mod table;
