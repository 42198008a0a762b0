//! Tests that need no cluster: they investigate the snapshots in `tests/snapshots`, and small ones built by hand.

/// For the scripted model and the assertions.
#[path = "../e2e/support/mod.rs"]
pub mod e2e;

mod budget;
mod cases;
mod catalogue;
mod checks;
mod exceptions;
mod files;
mod first_look;
mod gaps;
mod incident;
mod real_logs;
mod scene;
mod support;
mod survey;
mod timeline;
mod tools;
