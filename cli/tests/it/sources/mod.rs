//! What `sync` renders and where it pins.
