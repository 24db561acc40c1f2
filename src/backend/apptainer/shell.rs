//! Sets up the mounts of an Apptainer container on the user's own checkout, for `probegate shell`.

use std::path::Path;

use super::mounts::{Bind, View};
use crate::backend::checkout::{Checkout, additions};
use crate::backend::local::{self, Slot};
use crate::backend::{Say, Shared};
use crate::outcome::Fault;
use crate::suite::{Job, WORKSPACE};

/// Puts the checkout in place of the slot's workspace, and what `prepare` added on top of it.
pub fn show_checkout(
    checkout: &mut Checkout,
    shared: &Shared,
    setup: &Job,
    slot: &Slot,
    view: &mut View,
    say: Say,
) -> Result<(), Fault> {
    let prepared = slot.root.join(local::WORKSPACE);
    view.binds.retain(|bind| bind.source != prepared);
    view.binds.push(Bind::new(&checkout.root, WORKSPACE));
    let added = additions(shared, setup, &slot.start);
    for path in checkout.make_room(&added, &prepared, say)? {
        view.binds.push(Bind::new(prepared.join(&path), Path::new(WORKSPACE).join(&path)));
    }
    checkout.make_room_for_mounts(shared, setup)
}
